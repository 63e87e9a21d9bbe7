"""A real vision-language model as the assessor: the logits of two opposite words, with nothing generated."""

import inspect
import threading
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from varlide.errors import VarlideError, import_extra
from varlide.hub import without_telemetry
from varlide.models.assessor import VIEW
from varlide.models.precision import Precision
from varlide.ops.colour import as_bytes


class Question(NamedTuple):
    asked: str
    answer_begins: str
    high: str
    low: str


VISIBILITY = (
    Question("Describe the lighting of this photo.", "The photo is very", "bright", "dark"),
    Question("", "The image is too", "bright", "dark"),
)
BLUR = (
    Question("Describe the quality of this photo.", "The photo is", "blurry", "clear"),
    Question("Is there motion blur?", "", "Yes", "No"),
    Question("", "The image is", "blurred", "clear"),
)


class _Prompt(NamedTuple):
    text: str
    high: int
    low: int


class VlmAssessor:
    """An assessor made of any image-text chat model in transformers. Threads take turns."""

    def __init__(self, name_or_folder: str | Path, device: torch.device | str = "cpu") -> None:
        self.name, self.device = str(name_or_folder), torch.device(device)
        self._lock = threading.Lock()
        try:
            self._processor, self._model = _load(self.name, self.device)
            # transformers renamed this argument within version 5.
            named = inspect.signature(self._model.forward).parameters
            self._cache_name = "cache" if "cache" in named else "past_key_values"
            self._prompts = [self._prompt(question) for question in VISIBILITY + BLUR]
            self._endings = self._own_tokens()
            self._centre, self._unit = self._calibrate()
        except Exception as error:  # each model family fails in its own way
            cause = " ".join(str(error).strip().splitlines()[:1])
            raise VarlideError(f"{self.name}: cannot be used as a vision-language model: {cause}") from error

    def __call__(self, views: Tensor) -> Tensor:
        with self._lock:
            margins = torch.stack([self._margins(view) for view in views.detach().float().cpu()])
        return ((margins - self._centre) / self._unit).sigmoid().to(views.device)

    def _calibrate(self) -> tuple[Tensor, Tensor]:
        """Each model has its own bias between two words. Measure it on a drawn scene, good and spoiled."""
        scene = _drawn_scene()
        shaken = functional.avg_pool2d(scene, (3, 31), 1, (1, 15), count_include_pad=False)
        good, dark, blurred = map(self._margins, (scene, scene / 6, shaken))
        low, high = torch.stack([dark[0], good[1]]), torch.stack([good[0], blurred[1]])
        return (low + high) / 2, ((high - low) / 4).clamp(min=0.75)

    def _prompt(self, question: Question) -> _Prompt:
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question.asked}]}
        opening = self._processor.apply_chat_template([turn], add_generation_prompt=True)
        text = _continued(opening, question.answer_begins)
        # A word's token depends on what precedes it.
        answers = [self._processor.tokenizer.encode(_continued(text, word)) for word in question[2:]]
        high, low = next(pair for pair in zip(*answers, strict=False) if pair[0] != pair[1])
        return _Prompt(text, high, low)

    @torch.no_grad()
    def _margins(self, view: Tensor) -> Tensor:
        """For each score, how far the high word's logit is above the low word's, on average."""
        picture = Image.fromarray(as_bytes(view).permute(1, 2, 0).numpy())
        # The picture comes before the questions, so it is encoded once for all of them.
        inputs = self._inputs(picture, self._prompts[0].text)
        tokens, shared = inputs["input_ids"], -len(self._endings[0])
        opening = {
            name: value[:, :shared] if value.shape == tokens.shape else value
            for name, value in inputs.items()
        }
        cache = getattr(self._model(**opening, use_cache=True, logits_to_keep=1), self._cache_name)
        cache.batch_repeat_interleave(len(self._prompts))
        # Padding follows each prompt's last token, which cannot see it.
        endings = pad_sequence(self._endings, batch_first=True, padding_value=self._prompts[0].high)
        logits = self._model(input_ids=endings.to(self.device), **{self._cache_name: cache}).logits
        gaps = [
            row[len(ending) - 1, prompt.high].item() - row[len(ending) - 1, prompt.low].item()
            for row, ending, prompt in zip(logits, self._endings, self._prompts, strict=True)
        ]
        return torch.tensor([fmean(gaps[: len(VISIBILITY)]), fmean(gaps[len(VISIBILITY) :])])

    def _own_tokens(self) -> list[Tensor]:
        """Each prompt's tokens from where the prompts part."""
        rows = [
            self._processor.tokenizer.encode(prompt.text, add_special_tokens=False)
            for prompt in self._prompts
        ]
        shared = next(at for at, tokens in enumerate(zip(*rows, strict=False)) if len(set(tokens)) > 1)
        return [torch.tensor(row[shared:]) for row in rows]

    def _inputs(self, picture: Image.Image, text: str) -> Any:
        start = self._processor.tokenizer.bos_token
        started = bool(start) and text.startswith(start)
        inputs = self._processor(
            text=[text], images=[[picture]], add_special_tokens=not started, return_tensors="pt"
        )
        return inputs.to(self.device, self._model.dtype)


def _load(name: str, device: torch.device) -> tuple[Any, Any]:
    transformers = import_extra("transformers", "vlm")
    dtype = torch.bfloat16 if Precision.best_for(device).numbers == "bfloat16" else torch.float32

    def load(offline: bool) -> tuple[Any, Any]:
        source = {"local_files_only": offline, "trust_remote_code": False}
        return (
            transformers.AutoProcessor.from_pretrained(name, **source),
            transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype, **source),
        )

    with without_telemetry("vlm"):
        try:
            processor, model = load(offline=True)
        except OSError:
            processor, model = load(offline=False)
    pictures = processor.image_processor
    if hasattr(pictures, "max_image_size"):  # SmolVLM and Idefics would enlarge a view and cut it into 17
        pictures.do_image_splitting, pictures.do_resize = False, False
    return processor, model.to(device)


def _continued(text: str, words: str) -> str:
    return text + words if not words or text[-1].isspace() else f"{text} {words}"


def _drawn_scene() -> Tensor:
    """Houses with windows under a blue sky, 3×VIEW×VIEW."""
    chance = torch.Generator().manual_seed(0)
    height = torch.linspace(0, 1, VIEW)[:, None]
    sky = torch.tensor([0.35, 0.6, 0.95])[:, None, None].lerp(torch.ones(1), height)
    scene = sky.expand(3, VIEW, VIEW).clone()
    ground = VIEW * 7 // 8
    for left in range(0, VIEW, 64):
        top = int(torch.randint(VIEW // 5, VIEW * 3 // 5, (), generator=chance))
        house = scene[:, top:ground, left : left + 60]
        house[:] = 0.4 + 0.5 * torch.rand(3, 1, 1, generator=chance)
        rows, columns = torch.arange(ground - top)[:, None], torch.arange(60)
        house[:, (rows % 28 > 12) & (columns % 18 > 7)] = 0.15
    scene[:, ground:] = torch.tensor([0.3, 0.55, 0.2])[:, None, None]
    # Without uneven light and grain a model takes it for a diagram, which it never calls blurry.
    light = sum(
        0.7**octave
        * functional.interpolate(
            torch.randn(1, 1, 2**octave, 2**octave, generator=chance), VIEW, mode="bicubic"
        )[0]
        for octave in range(1, 10)
    )
    return (scene * (0.8 + 0.2 * light) + 0.02 * torch.randn(VIEW, VIEW, generator=chance)).clamp(0, 1)
