"""Where a picture's subject is: wherever there is detail, and not in a plain sky, black or white."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import lightness
from varlide.ops.curves import linear_step

VISIBLE_CONTRAST = 0.06
"""Between neighbouring pixels of the overview, relative to their level."""


def detail_weights(overview: Tensor) -> Tensor:
    """N×1×H/2×W/2, from near 0 where the picture is plain to 1 where it has texture, at any exposure."""
    level = lightness(overview)
    # Without the offset, the noise of a black sky would count as texture.
    logs = (level + 0.25 * level.mean((2, 3), keepdim=True) + 0.02).log()
    around = functional.pad(logs, (1, 1, 1, 1), mode="replicate")
    across, down = around[..., 1:-1, :].diff(dim=3).abs(), around[..., 1:-1].diff(dim=2).abs()
    # The smaller of a pixel's two steps, so that the plain side of a skyline stays plain.
    steps = across[..., 1:].minimum(across[..., :-1]) + down[..., 1:, :].minimum(down[..., :-1, :])
    textured = (steps / VISIBLE_CONTRAST).square().clamp(max=1)
    share = functional.avg_pool2d(textured, 6, stride=2, padding=2, count_include_pad=False)
    return (share / 0.6).square().clamp(0.005, 1.0)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((2, 3), keepdim=True) / (weights.sum((2, 3), keepdim=True) + 1e-6)


def subject_of(view: Tensor, weights: Tensor) -> Tensor:
    """The view with its plain parts, by its `detail_weights`, painted in the average colour of the rest."""
    weights = functional.interpolate(weights, view.shape[2:], mode="bilinear")
    return weighted_mean(view, weights).lerp(view, weights)


def backlight(before: Tensor, after: Tensor, subject: Tensor) -> Tensor:
    """From 0 to 1: how clearly a bright background leaves the subject dark, even `after` the curves.

    All three are N×1×S×S: the levels before and after, and the `detail_weights`.
    """
    across = torch.linspace(-1, 1, before.shape[3], device=before.device)
    middle = (1 - 0.7 * across.square()) * (1 - 0.7 * across.square())[:, None]
    # A thin dark line between bright things is black paint, not shade.
    nearby = functional.avg_pool2d(after, 5, stride=1, padding=2, count_include_pad=False)
    shade = linear_step(after, 0.3, 0.14) * linear_step(nearby, 0.4, 0.25)
    of_subject = linear_step(weighted_mean(shade, subject * middle), 0.25, 0.41)
    of_frame = linear_step(weighted_mean(shade * subject, middle[None, None]), 0.03, 0.12)
    # Light comes mostly from above. A night has too little of it.
    bright = (linear_step(before, 0.45, 0.65) * (1 - across[:, None] / 2)).mean((2, 3), keepdim=True)
    return of_subject * of_frame * linear_step(bright, 0.11, 0.22)
