"""PSNR and SSIM of a whole photo in float64, a tile at a time."""

import numpy as np
import torch

from varlide.evaluation import metrics
from varlide.evaluation.filters import TILE
from varlide.evaluation.levels import channels_first, unit_planes
from varlide.ops.tiling import Box, tiles


def likeness(image: np.ndarray, reference: np.ndarray, match_exposure: bool) -> tuple[float, float]:
    """What `metrics.psnr` and `metrics.ssim` give, optionally after `metrics.match_exposure`."""
    gain = reference.mean() / max(image.mean(dtype=np.float64), 255e-6) if match_exposure else 1.0
    shown, wanted = channels_first(image), channels_first(reference)
    whole, radius = Box.of(shown), metrics.SSIM_WINDOW // 2
    centres = whole.grown(-radius)
    squared_error, similarity = torch.zeros(2, dtype=torch.float64)
    for box in tiles(whole, TILE, 1):
        around = box.grown(radius) & whole
        first, second = (unit_planes(around.cut(levels), torch.float64) for levels in (shown, wanted))
        first.mul_(gain).clamp_(0, 1)
        squared_error += box.within(around).cut(first - second).square().sum()
        similarity += metrics.ssim(first, second)[0] * _area(box & centres)
    return metrics.decibels(squared_error / image.size).item(), similarity.item() / _area(centres)


def _area(box: Box) -> int:
    return box.width * box.height
