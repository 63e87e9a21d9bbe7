"""A real vision-language model as the assessor: the logits of two opposite words, with nothing generated."""

import copy
import inspect
import threading
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from varlide.errors import VarlideError, import_extra
from varlide.hub import without_telemetry
from varlide.models.assessor import VIEW
from varlide.models.precision import Precision


class Question(NamedTuple):
    asked: str
    answer_begins: str
    high: str
    low: str


VISIBILITY = (Question("Describe the lighting of this photo.", "The photo is very", "bright", "dark"),)
BLUR = (
    Question("Is this photo blurry?", "", "Yes", "No"),
    Question("Describe the quality of this photo.", "The photo is", "blurry", "clear"),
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
            self._visibility, self._blur = (list(map(self._prompt, asked)) for asked in (VISIBILITY, BLUR))
            self._centre, self._unit = self._calibrate()
        except Exception as error:  # each model family fails in its own way
            cause = " ".join(str(error).strip().splitlines()[:1])
            raise VarlideError(f"{self.name}: cannot be used as a vision-language model: {cause}") from error

    def __call__(self, views: Tensor) -> Tensor:
        with self._lock:
            margins = [
                (self._margin(view, self._visibility), self._margin(_brightened(view), self._blur))
                for view in views.detach().float().cpu()
            ]
        return ((torch.tensor(margins) - self._centre) / self._unit).sigmoid().to(views.device)

    def _calibrate(self) -> tuple[Tensor, Tensor]:
        """Each model has its own bias between two words. Measure it on a drawn scene, good and spoiled."""
        scene = _drawn_scene()
        shaken = functional.avg_pool2d(scene, (3, 31), 1, (1, 15), count_include_pad=False)
        low = torch.tensor([self._margin(scene / 6, self._visibility), self._margin(scene, self._blur)])
        high = torch.tensor([self._margin(scene, self._visibility), self._margin(shaken, self._blur)])
        return (low + high) / 2, ((high - low) / 4).clamp(min=0.75)

    def _prompt(self, question: Question) -> _Prompt:
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question.asked}]}
        opening = self._processor.apply_chat_template([turn], add_generation_prompt=True)
        text = _continued(opening, question.answer_begins)
        # A word's token depends on what precedes it.
        answers = [self._processor.tokenizer.encode(_continued(text, word)) for word in question[2:]]
        high, low = next(pair for pair in zip(*answers, strict=False) if pair[0] != pair[1])
        return _Prompt(text, high, low)

    @torch.inference_mode()
    def _margin(self, view: Tensor, prompts: list[_Prompt]) -> float:
        """How far the high word's logit is above the low word's, on average over the prompts."""
        picture = Image.fromarray((view.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy())
        inputs = [self._inputs(picture, prompt.text) for prompt in prompts]
        # The picture comes before the question, so it is encoded once for all of them.
        first = inputs[0]["input_ids"]
        common = zip(*(each["input_ids"][0, :-1].tolist() for each in inputs), strict=False)
        shared = next((at for at, tokens in enumerate(common) if len(set(tokens)) > 1), first.shape[1] - 1)
        opening = {
            name: value[:, :shared] if value.shape == first.shape else value
            for name, value in inputs[0].items()
        }
        cache = getattr(self._model(**opening, use_cache=True, logits_to_keep=1), self._cache_name)
        total = 0.0
        for prompt, each in zip(prompts, inputs, strict=True):
            rest = {"input_ids": each["input_ids"][:, shared:], self._cache_name: copy.deepcopy(cache)}
            logits = self._model(**rest, logits_to_keep=1).logits[0, -1].float()
            total += (logits[prompt.high] - logits[prompt.low]).item()
        return total / len(prompts)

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


def _brightened(view: Tensor) -> Tensor:
    """In the dark a small model cannot tell sharp from blurred."""
    return view * (0.42 / view.mean()).clamp(1, 30)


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
