"""A guard against motion that is not there.

Equal tiles of random colour have the spectrum of a motion blur, and the backbone then smears them.
Neither denoising nor deblurring should lose a long, strong edge, so a result that has is not trusted.
"""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import luma
from varlide.ops.tiling import block_means, halve, running_mean

WEAKEST_EDGE = 0.05
FAINT = 1.5e-4
SMEARED, KEPT = 0.25, 0.45
"""The shares of edge energy at which a result is wholly rejected, and wholly trusted."""


def _steepness(picture: Tensor) -> Tensor:
    """Steps of luma at half size, averaged along the edge so that specks of noise fade."""
    padded = functional.pad(halve(luma(picture)), (2, 2, 2, 2), mode="replicate")
    tall, wide = running_mean(padded, 5, axis=2), running_mean(padded, 5, axis=3)
    across, down = tall[..., 3:-1] - tall[..., 2:-2], wide[..., 3:-1, :] - wide[..., 2:-2, :]
    return torch.maximum(across.abs(), down.abs())


def _nearby(values: Tensor) -> Tensor:
    return functional.avg_pool2d(block_means(values, 16), 5, 1, 2, count_include_pad=False)


def smear(picture: Tensor, denoised: Tensor) -> Tensor:
    """N×1×H×W: 1 where `denoised` has lost the picture's edges, else 0. Sides are multiples of 32."""
    steepness = torch.cat([_steepness(picture), _steepness(denoised)], dim=1)
    typical = functional.interpolate(_nearby(steepness[:, :1]), scale_factor=16)
    before, after = _nearby((steepness - 2 * typical - WEAKEST_EDGE).relu().square()).split(1, dim=1)
    rejection = ((KEPT - (after + FAINT) / (before + FAINT)) / (KEPT - SMEARED)).clamp(0, 1)
    return functional.interpolate(
        functional.max_pool2d(rejection, 5, 1, 2), picture.shape[2:], mode="bilinear"
    )
