"""The path of the shake: one PSF from coarse to fine, and at the end one for each region."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.psf import RADIUS, box_sum, identity_psf, made_periodic, normalised, psf_reach, rescaled
from varlide.ops.psf_step import GAP, Windows, correlations, fitted_psf, step_edges
from varlide.ops.regions import Regions
from varlide.ops.tiling import reduced

RATIO = math.sqrt(2)
"""Between levels. From twice as coarse, a PSF often settles in the wrong shape."""
FIRST_LENGTH = 4
"""The fit starts at the level where the shake is about this long."""
SMALLEST_SIDE = 64
CONTRAST = 0.2
COARSE_WEIGHT, FINE_WEIGHT = 6e-3, 2e-3
"""Of the L0 prior, for pictures scaled to CONTRAST. A stronger one loses the faint parts of a path."""
REGION_STEPS = 2
PIXELS_PER_LEVEL = 600_000
"""The most that a level's steps pass over. A large level has so many edges that one step settles it."""


class HandPath(NamedTuple):
    psfs: Tensor
    """One for each of the `Regions` of the picture `factor` times smaller."""
    factor: int
    """1, unless the path is too long for a PSF."""


def steps_for(blur_score: float) -> int:
    """The recursive steps at each level."""
    return 2 + round(2 * blur_score)


def fit_path(blurred: Tensor, guess: Tensor, trust: Tensor, length: float, blur_score: float) -> HandPath:
    """From one picture's luma and a `guess` of its sharp luma. `trust` is 0 near clipped lamps."""
    scale = CONTRAST / (blurred.std() + 0.01)
    planes = torch.cat([blurred * scale, guess * scale, trust], dim=1)
    wanted, possible = math.log(max(length, 1) / FIRST_LENGTH, RATIO), min(planes.shape[2:]) / SMALLEST_SIDE
    level = max(1, min(round(wanted), int(math.log(possible, RATIO))))
    psf = None
    while level > 0:
        shrunk, shake = _shrunk(planes, level), length / RATIO**level
        windows = _windows(shrunk, shake)
        psf = _first_psf(windows, shrunk[:, 1:2], shake) if psf is None else psf
        for _ in range(_affordable(steps_for(blur_score), shrunk)):
            psf = fitted_psf(correlations(windows, step_edges(windows, psf, COARSE_WEIGHT)), psf)
        # An even level is the last if the path would outgrow a PSF at the next even one.
        if level % 2 == 0 and psf_reach(psf) > RADIUS / 2 + 2:
            break
        psf, level = rescaled(psf, RATIO), level - 1
    assert psf is not None
    return HandPath(_by_region(_shrunk(planes, level), psf), 2 ** (level // 2))


def _affordable(steps: int, planes: Tensor) -> int:
    return max(1, min(steps, PIXELS_PER_LEVEL // planes[0, 0].numel()))


def _shrunk(planes: Tensor, level: int) -> Tensor:
    planes = reduced(planes, 2 ** (level // 2))
    if level % 2:
        size = [max(1, round(side / RATIO)) for side in planes.shape[2:]]
        planes = functional.interpolate(planes, size, mode="bilinear", antialias=True)
    return planes


def _windows(planes: Tensor, length: float) -> Windows:
    return Windows.of(planes[:, :1], planes[:, 2:], max(4, int(min(length / 2, min(planes.shape[2:]) / 4))))


def _first_psf(windows: Windows, guess: Tensor, length: float) -> Tensor:
    lagged = correlations(windows, made_periodic(guess, GAP))
    psf = fitted_psf(lagged, identity_psf(1, guess.device), growth=6 + int(length))
    # A point would be a fixed point of the steps.
    return psf.lerp(normalised(box_sum(psf, 1)), 0.5)


def _by_region(planes: Tensor, psf: Tensor) -> Tensor:
    regions = Regions.of(planes)
    windows = [_windows(box.cut(planes), 2 * psf_reach(psf).item()) for box in regions.boxes]
    # Its neighbours' edges count too, so that a plain region can lean on them.
    nearness = regions.nearness().to(planes.device)
    psfs = psf.expand(len(windows), -1, -1, -1)
    for _ in range(_affordable(REGION_STEPS, planes)):
        pairs = zip(windows, psfs.split(1), strict=True)
        lagged = torch.cat(
            [correlations(window, step_edges(window, own, FINE_WEIGHT)) for window, own in pairs]
        )
        psfs = fitted_psf(torch.tensordot(nearness, lagged, 1), psfs)
    return psfs
