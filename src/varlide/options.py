"""What a user can choose. Free of torch, so that the command line starts at once."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from varlide.errors import VarlideError
from varlide.models.backbones import SPECS

Exposure = Literal["auto", "off"] | float
Shadows = Literal["auto"] | float
Backbone = Literal["compact", "varsr"]


class Range(NamedTuple):
    """The values that a control takes. As text, it says so to a user."""

    low: float
    high: float
    words: tuple[str, ...] = ()
    with_ends: bool = True

    def allows(self, value: Any) -> bool:
        if value is None or isinstance(value, str):
            return value in self.words
        return self.low <= value <= self.high if self.with_ends else self.low < value < self.high

    def __str__(self) -> str:
        span = f"from {self.low} to {self.high}" if self.with_ends else f"between {self.low} and {self.high}"
        return f"{', '.join(self.words)} or {span}" if self.words else span


RANGES = {
    "exposure": Range(0, 1, ("auto", "off"), with_ends=False),
    "denoise": Range(0, 1),
    "deblur": Range(0, 1),
    "ev": Range(-3, 3),
    "shadows": Range(0, 1, ("auto",)),
    "white_balance": Range(0, 1),
}


@dataclass(frozen=True)
class Options:
    """The controls of a restoration."""

    exposure: Exposure = "auto"
    """auto, off, or the result's mean brightness, between 0 and 1."""
    denoise: float = 1.0
    """How much noise to remove, from 0 to 1."""
    deblur: float = 1.0
    """How much blur to remove, from 0 to 1."""
    ev: float = 0.0
    """Stops brighter or darker than the exposure gives, from -3 to 3."""
    shadows: Shadows = "auto"
    """How far dark parts are lifted against bright ones: auto, or from 0 to 1."""
    white_balance: float = 0.0
    """How much of the light's colour to take out, from 0 to 1."""

    def __post_init__(self) -> None:
        for name, allowed in RANGES.items():
            if not allowed.allows(value := getattr(self, name)):
                raise ValueError(f"{name.replace('_', ' ')} must be {allowed}, not {value!r}")

    def tone_only(self) -> Options:
        """The controls that an analysis depends on, with no denoising or deblurring."""
        return replace(self, denoise=0.0, deblur=0.0)


UNCHANGED = Options("off", 0, 0)


@dataclass(frozen=True)
class ModelChoice:
    """Which model runs, and where. The fields are the arguments of `Restorer.load`."""

    weights: Path | None = None
    """A safetensors file from `varlide train` or `varlide adapt`, instead of the shipped one."""
    device: str | None = None
    """cpu, cuda, cuda:1, mps, xpu and so on. By default a GPU, if one passes a self-test."""
    assessor: Literal["student", "vlm"] = "student"
    """Who scores visibility and blur: the shipped student, or a real vision-language model."""
    vlm: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """The Hugging Face name or the folder of the model for --assessor vlm."""
    backbone: Backbone = "compact"
    """The shipped backbone, or the paper's VARSR: a download of gigabytes that can invent detail."""
    varsr_folder: Path | None = None
    """A folder with VQVAE.pth and VARSR.pth. By default they come from Hugging Face."""

    def __post_init__(self) -> None:
        if self.backbone not in get_args(Backbone):
            raise ValueError(f"backbone must be compact or varsr, not {self.backbone!r}")
        if self.varsr_folder and self.backbone != "varsr":
            raise ValueError("--varsr-folder needs --backbone varsr")


def check_strengths(options: Options, backbone: Backbone) -> None:
    if not SPECS[backbone].separate_strengths and options.denoise != options.deblur:
        raise VarlideError(
            "VARSR denoises and deblurs in one step: give denoise and deblur the same strength"
        )
