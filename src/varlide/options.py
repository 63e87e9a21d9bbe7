"""What a user can choose. Free of torch, so that the command line starts at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from varlide.errors import VarlideError

Exposure = Literal["auto", "off"] | float
Backbone = Literal["compact", "varsr"]


@dataclass(frozen=True)
class Options:
    """The three controls of a restoration."""

    exposure: Exposure = "auto"
    """auto, off, or the result's mean brightness, between 0 and 1."""
    denoise: float = 1.0
    """How much noise to remove, from 0 to 1."""
    deblur: float = 1.0
    """How much blur to remove, from 0 to 1."""

    def __post_init__(self) -> None:
        if self.exposure not in ("auto", "off") and (
            isinstance(self.exposure, str) or not 0 < self.exposure < 1
        ):
            raise ValueError(f"exposure must be auto, off or a mean between 0 and 1, not {self.exposure!r}")
        for name, strength in (("denoise", self.denoise), ("deblur", self.deblur)):
            if not 0 <= strength <= 1:
                raise ValueError(f"{name} must be from 0 to 1, not {strength!r}")


UNCHANGED = Options("off", 0, 0)


@dataclass(frozen=True)
class ModelChoice:
    """Which model runs, and where. The fields are the arguments of `Restorer.load`."""

    weights: Path | None = None
    """A safetensors file from `varlide train` or `varlide adapt`, instead of the shipped one."""
    device: str | None = None
    """cpu, cuda, cuda:1 and so on. By default a CUDA GPU if there is one."""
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
    if backbone == "varsr" and options.denoise != options.deblur:
        raise VarlideError(
            "VARSR denoises and deblurs in one step: give denoise and deblur the same strength"
        )
