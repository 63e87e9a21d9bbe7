"""How sharp the sharpest part of a picture is."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.tiling import pad_to_multiple

BLOCK = 32
WIDEST = 8
STRONG_EDGE = 0.12
FEWEST_BLOCKS = 4


def _largest_steps(padded: Tensor, lag: int) -> Tensor:
    """N×blocks: the largest difference between pixels `lag` apart, down or across."""
    height, width = (side - WIDEST for side in padded.shape[2:])
    start = padded[..., :height:2, :width]
    down, across = padded[..., lag : lag + height : 2, :width], padded[..., :height:2, lag : lag + width]
    steps = torch.maximum((down - start).abs_(), (across - start).abs_())
    return steps.unflatten(2, (-1, BLOCK // 2)).amax(3).unflatten(3, (-1, BLOCK)).amax(4).flatten(1)


def sharpest_edge_width(grey: Tensor) -> Tensor:
    """N, in pixels: about 1.5 in a sharp photo, and 0 with too few strong edges to tell."""
    padded = functional.pad(pad_to_multiple(grey, BLOCK), (0, WIDEST + 1, 0, WIDEST + 1), mode="replicate")
    # Averaged over 2×2 pixels, so that noise does not pass for a sharp edge.
    rows = padded[..., 1:, :] + padded[..., :-1, :]
    smooth = (rows[..., 1:] + rows[..., :-1]).mul_(0.25)
    height, slope = _largest_steps(smooth, WIDEST), _largest_steps(smooth, 1)
    widths = torch.where(height > STRONG_EDGE, height / (slope + 1e-4), torch.inf)
    narrow = functional.pad(widths, (0, FEWEST_BLOCKS), value=torch.inf).topk(FEWEST_BLOCKS, largest=False)[
        0
    ][:, -1]
    return torch.where(narrow < 1e4, narrow, 0)
