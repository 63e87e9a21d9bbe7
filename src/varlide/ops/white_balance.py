"""The colour of a scene's light, and its removal."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import linear_to_srgb, peak, srgb_to_linear
from varlide.ops.curves import exposed, linear_step

NORM = 4
MOST_GAIN = 6.0
"""In linear light. Sodium light leaves little but noise in the blue channel."""
LUMINANCE = (0.2126, 0.7152, 0.0722)


def _clipped(values: Tensor) -> Tensor:
    return linear_step(values, 0.9, 0.98)


def illuminant(thumbnail: Tensor) -> Tensor:
    """N×3 in linear light, at a luminance of 1: the geometric mean of Shades of Grey and Grey-Edge."""
    linear = srgb_to_linear(thumbnail)
    usable = 1 - functional.max_pool2d(_clipped(peak(thumbnail)), 2, stride=1)
    linear = linear / (linear.mean((1, 2, 3), keepdim=True) + 1e-6)
    edges = (linear.diff(dim=2)[..., 1:].square() + linear.diff(dim=3)[..., 1:, :].square()).sqrt()
    shades, steps = (((part * usable) ** NORM).mean((2, 3)) for part in (linear[..., 1:, 1:], edges))
    # A plain wall has no edges to ask.
    light = (shades * (steps + 1e-6 * shades) + 1e-30) ** (0.5 / NORM)
    return light / (light @ light.new_tensor(LUMINANCE))[:, None]


def balance_matrix(light: Tensor, strength: float) -> Tensor:
    """N×3×3 for linear RGB. It keeps the luminance of what is lit, and at a strength of 1 makes it grey."""
    gains = (1 / light).clamp(max=MOST_GAIN)
    # What a channel still lacks at the largest gain is filled in from the luminance.
    full = torch.eye(3, device=light.device) * gains[:, None]
    full = full + (1 - gains * light)[..., None] * light.new_tensor(LUMINANCE)
    return torch.eye(3, device=light.device).lerp(full, strength)


def balanced(picture: Tensor, matrix: Tensor) -> Tensor:
    """An RGB picture through a `balance_matrix`. It clips no channel, and white stays white."""
    mixed = linear_to_srgb((matrix @ srgb_to_linear(picture).flatten(2)).reshape(picture.shape))
    before, after = peak(picture).clamp_(min=1e-6), peak(mixed).clamp_(min=1e-6)
    limit = exposed(before, after / before).minimum(after)
    mixed = mixed * (limit / after)
    # A clipped channel was brighter than it says, so lowering it would tint every lamp.
    return mixed + _clipped(picture) * (picture.minimum(limit) - mixed).clamp_(min=0)
