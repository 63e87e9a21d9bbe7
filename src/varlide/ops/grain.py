"""Sparing strong, grey grain, which is as likely a look or a texture as noise."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import luma
from varlide.ops.curves import linear_step
from varlide.ops.tiling import Box, block_means, halve, pad_to_multiple, running_mean

BLOCK = 32
KEPT = 0.5
STRONG = (1.1 / 255, 1.6 / 255)
"""The deviation of medium detail, in the original's levels."""
MOSTLY_REMOVED = (0.1, 0.22)
"""The share of that detail's energy which denoising takes."""
COLOURLESS = (2.5, 1.0)
"""Red less blue against luma, in energy. Grain is grey, and noise that is each channel's own has 4.5."""


def _medium_energy(grey: Tensor) -> Tensor:
    """Round each block, of detail from about 4 to 16 px."""
    padded = functional.pad(halve(pad_to_multiple(grey, BLOCK)), (4, 4, 4, 4), mode="replicate")
    fine = running_mean(running_mean(padded, 2, axis=2), 2, axis=3)
    broad = running_mean(running_mean(fine[..., ::2, ::2], 4, axis=2), 4, axis=3)
    detail = fine[..., 3:-4:2, 3:-4:2] - broad[..., :-1, :-1]
    return functional.avg_pool2d(block_means(detail.square_(), BLOCK // 4), 3, 1, 1, count_include_pad=False)


def with_grain(toned: Tensor, denoised: Tensor, gain: Tensor) -> Tensor:
    """`denoised` with a part of the removed luma back, where it was most of a strong detail."""
    grey = luma(toned)
    removed = grey - luma(denoised)
    tint = (toned[:, :1] - toned[:, 2:]).sub_(denoised[:, :1]).add_(denoised[:, 2:])
    before, lost, colour = (_medium_energy(plane) for plane in (grey, removed, tint))
    kept = (
        KEPT
        * linear_step(before.sqrt() / gain, *STRONG)
        * linear_step(lost / (before + 1e-10), *MOSTLY_REMOVED)
        * linear_step(colour / (lost + 1e-10), *COLOURLESS)
    )
    return torch.addcmul(
        denoised, removed, Box.of(grey).cut(functional.interpolate(kept, scale_factor=BLOCK, mode="bilinear"))
    )
