"""A picture that the engine reads piece by piece, so that it is never whole in float32."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from varlide.media.depth import full_scale
from varlide.ops.colour import luma
from varlide.ops.tiling import Box


class Source(NamedTuple):
    whole: Box
    read: Callable[[Box], Tensor]
    """N×3×h×w RGB in 0..1."""
    alpha: np.ndarray | None = None
    """H×W, if any pixel is wholly transparent."""

    @staticmethod
    def of_tensor(picture: Tensor) -> Source:
        return Source(Box.of(picture), lambda box: box.cut(picture))

    @staticmethod
    def of_pixels(pixels: np.ndarray, device: torch.device) -> Source:
        def read(box: Box) -> Tensor:
            planes = np.array(colour_of(pixels[box.slices]).transpose(2, 0, 1), order="C")
            rgb = torch.from_numpy(planes).to(device).float().div_(full_scale(pixels.dtype))
            return rgb.clamp_(0, 1).expand(1, 3, -1, -1)

        has_holes = pixels.shape[2] in (2, 4) and not pixels[..., -1].all()
        return Source(
            Box(0, 0, pixels.shape[1], pixels.shape[0]), read, pixels[..., -1] if has_holes else None
        )


def colour_of(pixels: np.ndarray) -> np.ndarray:
    """A view of H×W×C pixels without their alpha."""
    return pixels[..., : 1 if pixels.shape[2] < 3 else 3]


def store(rgb: Tensor, pixels: np.ndarray) -> None:
    """Write 1×3×H×W into H×W×C pixels, at their depth, and leave their alpha."""
    colour = colour_of(pixels)
    planes = (luma(rgb) if colour.shape[2] == 1 else rgb)[0].clamp(0, 1)
    if pixels.dtype.kind == "u":
        planes = planes.mul_(full_scale(pixels.dtype)).round_().to(getattr(torch, pixels.dtype.name))
    for channel, plane in enumerate(planes.cpu().numpy()):
        colour[..., channel] = plane
