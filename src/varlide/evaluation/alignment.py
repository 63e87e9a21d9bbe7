"""Shift a result onto its reference. A shake has no true centre, so a good result may sit to one side."""

import math

import numpy as np
import torch
from torch import Tensor

from varlide.evaluation.filters import filtered_by_tiles
from varlide.evaluation.levels import channels_first, grey
from varlide.evaluation.metrics import SSIM_WINDOW
from varlide.ops.tiling import Box

SPLINE_RADIUS = 7
"""Beyond it, the interpolating cubic spline is under 2e-4."""


def aligned(image: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both without a border of 1/16 of the shorter side, 12 px at least, which also bounds the shift."""
    side = min(image.shape[:2])
    border = min(max(12, side // 16), (side - SSIM_WINDOW) // 2)
    if not border:
        return image, reference
    down, across = displacement(image, reference, border)
    rows, columns = round(down), round(across)
    padded = channels_first(np.pad(image, [(SPLINE_RADIUS,) * 2] * 2 + [(0, 0)], mode="edge"))
    height, width = (length - 2 * border for length in image.shape[:2])
    source = Box.at(border + columns, border + rows, width + 2 * SPLINE_RADIUS, height + 2 * SPLINE_RADIUS)
    moved = filtered_by_tiles(source.cut(padded), _spline(down - rows), _spline(across - columns))
    return moved[0].permute(1, 2, 0).numpy(), reference[border:-border, border:-border]


def displacement(image: np.ndarray, reference: np.ndarray, reach: int) -> tuple[float, float]:
    """How far down and right the image's content lies, under `reach`: the peak of the cross-correlation."""
    height, width = image.shape[:2]
    correlation = torch.fft.irfft2(_spectrum(image).mul_(_spectrum(reference).conj()), (height, width))
    lags = torch.arange(-reach, reach + 1)
    near = correlation[lags][:, lags]
    row, column = divmod(int(near[1:-1, 1:-1].argmax()), 2 * reach - 1)
    peak = near[row : row + 3, column : column + 3]
    return row + 1 - reach + _vertex(peak[:, 1]), column + 1 - reach + _vertex(peak[1])


def _spectrum(pixels: np.ndarray) -> Tensor:
    """Faded out, so that the frame's own edges do not match each other."""
    plane = grey(pixels)
    down, across = (torch.hann_window(length, periodic=False).sqrt() for length in plane.shape)
    return torch.fft.rfft2(plane.sub_(plane.mean()).mul_(down[:, None]).mul_(across))


def _vertex(samples: Tensor) -> float:
    """Where the parabola through three samples peaks, from the middle one."""
    before, middle, after = samples.tolist()
    bend = 2 * middle - before - after
    return max(-0.5, min(0.5, (after - before) / (2 * bend))) if bend > 0 else 0.0


def _spline(offset: float) -> list[float]:
    """The weights that read a line `offset` beyond its middle sample.

    A shorter kernel would smooth the noise away, and flatter a result for lying between two pixels.
    """
    knots = torch.arange(-2, 3, dtype=torch.float64)
    gaps = (knots - offset).abs()
    basis = ((2 - gaps).relu() ** 3 - 4 * (1 - gaps).relu() ** 3) / 6
    # The inverse of the B-spline's own smoothing, (1, 4, 1) / 6.
    distances = (torch.arange(-SPLINE_RADIUS, SPLINE_RADIUS + 1)[:, None] - knots).abs()
    return (math.sqrt(3) * (math.sqrt(3) - 2) ** distances @ basis).tolist()
