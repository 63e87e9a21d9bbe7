"""What each backbone needs from the code around it. Free of torch, so that a command can check it at once."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class BackboneSpec:
    name: Literal["compact", "varsr"]
    reads_blur_field: bool = True
    """It runs on the blur pyramid. Otherwise it invents detail at one size, and its tiles are cross-faded."""
    separate_strengths: bool = True
    """It runs beside the denoiser, where the judge finds blur. Otherwise it does both jobs everywhere."""
    batches: bool = True
    """Several pictures in one pass are faster on a GPU."""
    external_weights: bool = False
    """Its tensors come from its authors' checkpoints, and no weights file holds them."""
    crop_side: int | None = None
    """The side to which it pads a smaller training crop."""


COMPACT = BackboneSpec("compact")
VARSR = BackboneSpec(
    "varsr",
    reads_blur_field=False,
    separate_strengths=False,
    batches=False,
    external_weights=True,
    crop_side=512,
)
SPECS = {spec.name: spec for spec in (COMPACT, VARSR)}
