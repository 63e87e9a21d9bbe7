"""Pictures as they are scored: H×W×3 arrays of levels from 0 to 255, bytes unless they were resampled."""

import numpy as np
import torch
from torch import Tensor

from varlide.evaluation.filters import TILE
from varlide.ops.colour import luma
from varlide.ops.tiling import Box, by_tiles


def channels_first(pixels: np.ndarray) -> Tensor:
    """A 1×3×H×W view."""
    return torch.from_numpy(pixels).permute(2, 0, 1)[None]


def unit_planes(levels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """A copy in 0..1."""
    return levels.to(dtype, memory_format=torch.contiguous_format, copy=True).div_(255)


def grey(pixels: np.ndarray) -> Tensor:
    """The luma, H×W in 0..1."""
    levels = channels_first(pixels)
    return by_tiles(Box.of(levels), TILE, lambda box: [luma(unit_planes(box.cut(levels)))])[0][0, 0]
