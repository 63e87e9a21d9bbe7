"""Measuring noise in a picture's flattest blocks."""

import torch
from torch import Tensor

from varlide.ops.colour import luma
from varlide.ops.tiling import block_means, halve

BLOCK = 16
BANDS = 5
"""Three octaves of luma, and the two coarser ones of chroma."""
ZONES = 11
"""Ranges of brightness, since noise depends on it."""
FLAT_SHARE = 0.25
NOISE_FLOOR = (0.1 / 255) ** 2


def _detail_variance(planes: Tensor, side: int) -> Tensor:
    """The variance of the Haar details in each block of `side` pixels. A smooth ramp has none."""
    top, bottom = planes[..., ::2, :], planes[..., 1::2, :]
    sums, steps = top + bottom, top - bottom
    left, right = (..., slice(0, None, 2)), (..., slice(1, None, 2))
    details = torch.cat([sums[left] - sums[right], steps[left] + steps[right], steps[left] - steps[right]], 1)
    variance = block_means(details.square(), side // 2) - block_means(details, side // 2).square()
    return variance.clamp(min=0).mean(1, keepdim=True) / 4


def _zone_weights(grey: Tensor) -> Tensor:
    """N×ZONES×H×W. The zones crowd towards black, where noise changes fastest."""
    place = (grey.clamp(0.02, 0.8).sqrt() - 0.02**0.5) * ((ZONES - 1) / (0.8**0.5 - 0.02**0.5))
    return (1 - (place - torch.arange(ZONES, device=grey.device)[:, None, None]).abs()).clamp(min=0)


def noise_profile(picture: Tensor) -> Tensor:
    """N×BANDS×ZONES log variances, from RGB whose sides are multiples of BLOCK.

    They are an upper bound: in a picture with no flat part, texture counts too.
    """
    grey = luma(picture)
    half, half_chroma = halve(grey), halve(picture[:, ::2] - grey)
    octaves = [(grey, 1), (half, 2), (halve(half), 4), (half_chroma, 2), (halve(half_chroma), 4)]
    variances = [_detail_variance(planes, BLOCK // step) * step**2 for planes, step in octaves]
    ordered, order = (torch.cat(variances, dim=1).flatten(2) + NOISE_FLOOR).log().sort()
    level = block_means(half, BLOCK // 2)
    # Clipped blocks have lost their noise. A zone with few blocks borrows from the others.
    weights = ((_zone_weights(level) + 0.004) * ((level > 0.003) & (level < 0.97)) + 1e-6).flatten(2)
    shape = (-1, BANDS, ZONES, -1)
    ranks = weights[:, None].expand(shape).gather(3, order[:, :, None].expand(shape)).cumsum(3)
    flattest = (ranks / (FLAT_SHARE * ranks[..., -1:])).clamp(max=1)
    shares = torch.cat([flattest[..., :1], flattest[..., 1:] - flattest[..., :-1]], dim=3)
    return (shares * ordered[:, :, None]).sum(3)


def noise_map(profile: Tensor, grey: Tensor) -> Tensor:
    """N×BANDS×H×W: the profile at each pixel's brightness."""
    return (profile @ _zone_weights(grey).flatten(2)).unflatten(2, grey.shape[2:])


def noise_deviation(grey: Tensor) -> Tensor:
    """N×1×1×1: the finest octave's noise, in a plane whose sides are multiples of BLOCK."""
    variances = _detail_variance(grey, BLOCK).flatten(1).sort().values
    return (variances[:, int(FLAT_SHARE * variances.shape[1]), None, None, None] + NOISE_FLOOR).sqrt()
