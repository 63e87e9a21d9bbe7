"""The colour of a scene's light, and its removal."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import linear_to_srgb, luma, peak, srgb_to_linear
from varlide.ops.curves import exposed, linear_step

NORM = 1.25
"""Minkowski's. The usual 4 to 6 would leave the choice to a night's few lamps."""
DAMPING = 0.02
"""Sodium light leaves little but noise in the blue channel, which a plain inverse would amplify."""
HIGHLIGHTS = (0.6, 0.95)
"""Across these levels a camera fades colours to white, so that they no longer show the light's."""
LUMINANCE = (0.2126, 0.7152, 0.0722)


def illuminant(thumbnail: Tensor) -> Tensor:
    """N×3 in linear light, at a luminance of 1: the geometric mean of Shades of Grey and Grey-Edge."""
    linear = srgb_to_linear(thumbnail)
    usable = 1.001 - functional.max_pool2d(linear_step(peak(thumbnail), *HIGHLIGHTS), 2, stride=1)
    linear = linear / (linear.mean((1, 2, 3), keepdim=True) + 1e-6)
    edges = (linear.diff(dim=2)[..., 1:].square() + linear.diff(dim=3)[..., 1:, :].square()).sqrt()
    shades, steps = ((part**NORM * usable).mean((2, 3)) for part in (linear[..., 1:, 1:], edges))
    # A plain wall has no edges to ask.
    light = (shades * (steps + 1e-3 * shades) + 1e-30) ** (0.5 / NORM)
    return light / (light @ light.new_tensor(LUMINANCE))[:, None]


def balance_matrix(light: Tensor, strength: float) -> Tensor:
    """N×3×3 for linear RGB. It keeps the luminance of what is lit, and at a strength of 1 makes it grey."""
    gains = (1 + DAMPING) * light / (light.square() + DAMPING)
    # What a channel still lacks is filled in from the luminance.
    full = torch.eye(3, device=light.device) * gains[:, None]
    full = full + (1 - gains * light)[..., None] * light.new_tensor(LUMINANCE)
    return torch.eye(3, device=light.device).lerp(full, strength)


def balanced(picture: Tensor, matrix: Tensor) -> Tensor:
    """An RGB picture through a `balance_matrix`. It clips no channel, and white stays white."""
    linear = (matrix @ srgb_to_linear(picture).flatten(2)).reshape(picture.shape)
    mixed = linear_to_srgb(linear.clamp_(min=0))
    before, after = peak(picture).clamp_(min=1e-6), peak(mixed).clamp_(min=1e-6)
    mixed = mixed * exposed(before, after / before).div_(after).clamp_(max=1)
    # A highlight may lose its colour, but not take on the opposite one: every lamp would turn blue.
    grey = luma(picture)
    faded = (mixed - luma(mixed)).add_(grey).clamp(picture.minimum(grey), picture.maximum(grey))
    return mixed.lerp(faded, linear_step(before, *HIGHLIGHTS))
