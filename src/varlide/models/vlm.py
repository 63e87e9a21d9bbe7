"""A real vision-language model as the assessor: the logits of two opposite words, with nothing generated."""

import math
import threading
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from varlide.errors import VarlideError, import_extra
from varlide.models.assessor import VIEW
from varlide.models.hub import without_telemetry
from varlide.models.layers import quantise_linears
from varlide.models.precision import Precision
from varlide.ops.colour import as_bytes
from varlide.ops.curves import solve_trim, trim

PATCH = 8


class Question(NamedTuple):
    asked: str
    answer_begins: str
    high: str
    low: str
    side: int
    """The smallest view on which the default model still answers well."""


VISIBILITY = Question("", "The image is too", "bright", "dark", 256)
BLUR = Question("Describe the quality of this photo.", "The photo is", "blurry", "clear", 384)


class _Prompt(NamedTuple):
    text: str
    high: int
    low: int
    side: int


def shuffled_patches(view: Tensor) -> Tensor:
    """Patches of a view, shuffled into one of half its side: the same brightness with no content."""
    patches = view.unfold(1, PATCH, 2 * PATCH).unfold(2, PATCH, 2 * PATCH)
    count = patches.shape[1]
    order = torch.randperm(count * count, generator=torch.Generator().manual_seed(0))
    shuffled = patches.flatten(1, 2)[:, order].reshape(patches.shape)
    return shuffled.transpose(2, 3).reshape(3, count * PATCH, count * PATCH)


def brightened(view: Tensor) -> Tensor:
    """Darkness hides blur from a small model."""
    return trim(view, solve_trim(view[None, :, ::4, ::4], 0.4)[0].clamp(1, 30))


class VlmAssessor:
    """An assessor made of any image-text chat model in transformers. Threads take turns."""

    def __init__(self, name_or_folder: str | Path, device: torch.device | str = "cpu") -> None:
        self.name, self.device = str(name_or_folder), torch.device(device)
        self._lock, precision = threading.Lock(), Precision.best_for(self.device)
        try:
            self._processor, self._model = _load(self.name, precision)
            self._model.to(self.device)
            self._is_smol = self._model.config.model_type in ("idefics3", "smolvlm")
            self._visibility, self._blur = map(self._prompt, (VISIBILITY, BLUR))
            # Large language models have outliers that 8 bits cannot hold.
            if self._is_smol and precision.numbers == "int8" and self._model.num_parameters() < 1e9:
                quantise_linears(self._model)
            self._centre, self._unit = self._calibrate()
        except Exception as error:  # each model family fails in its own way
            cause = " ".join(str(error).strip().splitlines()[:1])
            raise VarlideError(f"{self.name}: cannot be used as a vision-language model: {cause}") from error

    def __call__(self, views: Tensor, subjects: Tensor | None = None) -> Tensor:
        pairs = torch.stack([views, views if subjects is None else subjects], dim=1)
        with self._lock:
            margins = [
                [self._visibility_margin(subject), self._blur_margin(view)]
                for view, subject in pairs.detach().float().cpu()
            ]
        return ((torch.tensor(margins) - self._centre) / self._unit).sigmoid().to(views.device)

    def _calibrate(self) -> tuple[Tensor, Tensor]:
        """Each model has its own bias between two words. Measure it on a drawn scene, clean and degraded."""
        scene = _drawn_scene()
        shaken = functional.avg_pool2d(scene, (3, 31), 1, (1, 15), count_include_pad=False)
        low = torch.tensor([self._visibility_margin(scene / 6), self._blur_margin(scene)])
        high = torch.tensor([self._visibility_margin(scene), self._blur_margin(shaken)])
        unit = ((high - low) / 4).clamp(min=0.75)
        # A small model hardly sees the shake in a drawing, so only the sharp scene anchors its blur.
        return torch.stack([(low + high)[0] / 2, low[1] + 2 * unit[1]]), unit

    def _prompt(self, question: Question) -> _Prompt:
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question.asked}]}
        opening = self._processor.apply_chat_template([turn], add_generation_prompt=True)
        text = _continued(opening, question.answer_begins)
        # A word's token depends on what precedes it.
        answers = [
            self._processor.tokenizer.encode(_continued(text, word)) for word in (question.high, question.low)
        ]
        high, low = next(pair for pair in zip(*answers, strict=False) if pair[0] != pair[1])
        return _Prompt(text, high, low, question.side)

    def _visibility_margin(self, view: Tensor) -> float:
        # The model errs on the two in unrelated ways.
        views = view, shuffled_patches(view)
        if self._is_smol:
            return self._margin(self._visibility, *views)
        # Some models give views of two sizes prompts of two lengths, which make no batch.
        return fmean(self._margin(self._visibility, one) for one in views)

    def _blur_margin(self, view: Tensor) -> float:
        return self._margin(self._blur, brightened(view))

    @torch.inference_mode()
    def _margin(self, prompt: _Prompt, *views: Tensor) -> float:
        """How far the high word's logit is above the low word's, on average."""
        pictures = [Image.fromarray(as_bytes(view).permute(1, 2, 0).numpy()) for view in views]
        if self._is_smol:
            self._take_views_of(prompt.side)
        start = self._processor.tokenizer.bos_token
        inputs = self._processor(
            text=[prompt.text] * len(views),
            images=[[picture] for picture in pictures],
            add_special_tokens=not (start and prompt.text.startswith(start)),
            return_tensors="pt",
        ).to(self.device, self._model.dtype)
        logits = self._model(**inputs, use_cache=False, logits_to_keep=1).logits[:, -1].float()
        return (logits[:, prompt.high] - logits[:, prompt.low]).mean().item()

    def _take_views_of(self, side: int) -> None:
        """Left alone, SmolVLM would enlarge a view and cut it into 17."""
        config, pictures = self._model.config, self._processor.image_processor
        token_side = config.vision_config.patch_size * config.scale_factor
        tokens = math.ceil(side / token_side)
        pictures.do_image_splitting, pictures.do_resize = False, False
        pictures.max_image_size = {"longest_edge": tokens * token_side}
        self._processor.image_seq_len = tokens**2


def _load(name: str, precision: Precision) -> tuple[Any, Any]:
    transformers = import_extra("transformers", "vlm")
    dtype = torch.bfloat16 if precision.numbers == "bfloat16" else torch.float32

    def load(offline: bool) -> tuple[Any, Any]:
        source = {"local_files_only": offline, "trust_remote_code": False}
        return (
            transformers.AutoProcessor.from_pretrained(name, **source),
            transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype, **source),
        )

    with without_telemetry("vlm"):
        try:
            return load(offline=True)
        except OSError:
            return load(offline=False)


def _continued(text: str, words: str) -> str:
    return text + words if not words or text[-1].isspace() else f"{text} {words}"


def _drawn_scene() -> Tensor:
    """Houses with windows under a blue sky, 3×VIEW×VIEW."""
    generator = torch.Generator().manual_seed(0)
    height = torch.linspace(0, 1, VIEW)[:, None]
    sky = torch.tensor([0.35, 0.6, 0.95])[:, None, None].lerp(torch.ones(1), height)
    scene = sky.expand(3, VIEW, VIEW).clone()
    ground = VIEW * 7 // 8
    for left in range(0, VIEW, 64):
        top = int(torch.randint(VIEW // 5, VIEW * 3 // 5, (), generator=generator))
        house = scene[:, top:ground, left : left + 60]
        house[:] = 0.4 + 0.5 * torch.rand(3, 1, 1, generator=generator)
        rows, columns = torch.arange(ground - top)[:, None], torch.arange(60)
        house[:, (rows % 28 > 12) & (columns % 18 > 7)] = 0.15
    scene[:, ground:] = torch.tensor([0.3, 0.55, 0.2])[:, None, None]
    # Without uneven light and grain a model takes it for a diagram, which it never calls blurry.
    light = sum(
        0.7**octave
        * functional.interpolate(
            torch.randn(1, 1, 2**octave, 2**octave, generator=generator), VIEW, mode="bicubic"
        )[0]
        for octave in range(1, 10)
    )
    return (scene * (0.8 + 0.2 * light) + 0.02 * torch.randn(VIEW, VIEW, generator=generator)).clamp(0, 1)
