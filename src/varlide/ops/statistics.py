"""Global tone and colour statistics, which carry nothing of a picture's content."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import luma

BLACK = 1 / 1024
RANKS = 13
ZONES = 4
STATISTICS = 3 * RANKS + 6 * ZONES + 11


def log_level(values: Tensor) -> Tensor:
    """A logarithm that stays finite at black."""
    return (values + BLACK).log()


def quantiles(planes: Tensor) -> Tensor:
    """N×C×RANKS. The ranks are denser at both ends, where the black point and the highlights show."""
    fractions = (1 - torch.linspace(0, torch.pi, RANKS, device=planes.device).cos()) / 2
    ordered = planes.flatten(2).sort().values
    return ordered[..., (fractions * (ordered.shape[2] - 1)).round().long()]


def _colour_by_zone(colour: Tensor, grey: Tensor) -> Tensor:
    """Each channel's mean and spread, from the shadows to the highlights."""
    centred = grey.flatten(1) - grey.mean((1, 2, 3))[:, None]
    place = centred / (centred.square().mean(1, keepdim=True) + 1e-3).sqrt()
    middles = torch.linspace(-1.2, 1.2, ZONES, device=grey.device)
    weights = (-2 * (place[..., None] - middles).square()).softmax(1)
    mean, square = colour.flatten(2) @ weights, colour.square().flatten(2) @ weights
    return torch.cat([3 * mean, 6 * ((square - mean.square()).abs() + 1e-5).sqrt()], dim=1).flatten(1)


def tone_statistics(thumbnail: Tensor) -> Tensor:
    """N×STATISTICS, of about unit size, from small RGB pictures."""
    grey, level = log_level(luma(thumbnail)), log_level(thumbnail.mean((2, 3))).mean(1, keepdim=True)
    extremes = log_level(torch.stack([thumbnail.amin(1), thumbnail.amax(1)], dim=1))
    ranked = quantiles(torch.cat([grey, extremes], dim=1)).flatten(1)
    contrasts = [
        3 * functional.avg_pool2d(grey, side).diff(dim=axis).abs().mean((2, 3))
        for side in (1, 4)
        for axis in (2, 3)
    ]
    bands = torch.cat([band.mean((2, 3)) for band in grey.chunk(3, dim=2)], dim=1)
    colour = _colour_by_zone(log_level(thumbnail) - grey, grey)
    return torch.cat(
        [ranked - level, ranked[:, -3:] + 1, level + 2, colour, *contrasts, bands - level], dim=1
    )
