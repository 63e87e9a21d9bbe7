"""VICM: the curves of Eq. 1, cut by Eq. 2 after as many steps as the picture needs."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.layers import MapEstimator, near_zero_init
from varlide.ops.colour import luma
from varlide.ops.curves import STEPS, iterate
from varlide.ops.statistics import BLACK, RANKS, STATISTICS, log_level, quantiles, tone_statistics
from varlide.ops.tiling import halve
from varlide.ops.tone import Tone, ramp

OVERVIEW = 128
"""The side of the square to which VICM sees a picture squashed."""

KNOTS = 12
ROWS = 5
LOCAL_RANGE = 0.4
CAMERA_SCALE = 10
"""Makes the camera's curves learn faster than the other parameters."""
SHAPE_PARTS = [3 * KNOTS, STEPS, 1, 1]


def overview_of(picture: Tensor) -> Tensor:
    if picture.shape[2:] == (4 * OVERVIEW, 4 * OVERVIEW):
        return halve(halve(picture))  # the same, in a fifth of the time
    return functional.interpolate(picture, (OVERVIEW, OVERVIEW), mode="area")


class Curves(NamedTuple):
    tone: Tone
    steps: Tensor
    """n_v before it is clamped to 0..STEPS."""
    exposure_offset: Tensor
    """E_d of Eq. 8."""


class CurveParameters(NamedTuple):
    """The networks' outputs, from which the curves are computed."""

    shape: Tensor
    """Knots by level and cast, a bias for each step and the saturation; last, the coupling."""
    casts: Tensor
    rows: Tensor
    steps: Tensor
    exposure_offset: Tensor

    def averaged_with(self, shape: Tensor) -> CurveParameters:
        return self._replace(shape=(self.shape + shape) / 2)


def overview_features(overview: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """An exposure-invariant view, brightness quantiles, and each channel's colour cast."""
    small = functional.avg_pool2d(overview, 2)
    peaks = functional.max_pool2d(overview.amax(1, keepdim=True), 2)
    logs = log_level(torch.cat([small, luma(small), small.amin(1, keepdim=True), peaks], dim=1))
    means = log_level(small.mean((2, 3)))
    level = means.mean(1, keepdim=True)
    relative = logs - level[..., None, None]
    view = torch.cat([relative, 2 * (logs[:, :3] - logs[:, 3:4]), 2 * peaks], dim=1)
    ranked = quantiles(relative[:, 3:])
    scalars = torch.cat([ranked.flatten(1), ranked[:, 2] + level + 1, level + 2], dim=1)
    casts = torch.stack([means, logs[:, :3].mean((2, 3))], dim=-1)
    return view, scalars, casts - casts.mean(1, keepdim=True)


def statistics_of(overview: Tensor) -> Tensor:
    return tone_statistics(functional.avg_pool2d(overview, 4))


def _knot_weights(levels: Tensor) -> Tensor:
    """KNOTS×levels: smooth bumps, evenly spaced in stops."""
    places = (1 + levels / (4 * BLACK)).log()
    gaps = places / places[-1] * (KNOTS - 1) - torch.arange(KNOTS, device=levels.device)[:, None]
    return (-gaps.square()).softmax(0)


def _monotonic(curves: Tensor) -> Tensor:
    """Flatten the parts that fall, so that tones are never reversed."""
    rises = (curves[..., 1:] - curves[..., :-1]).clamp(min=0).cumsum(-1)
    return functional.pad(rises / rises[..., -1:], (1, 0))


class StatisticsHead(nn.Module):
    """The second member of VICM's ensemble: it predicts the curves' shape from global statistics alone.

    The convolutions overfit details of the synthetic scenes. The two err on different real photos,
    so their mean is better than either.
    """

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        hidden = [(nn.Linear(inputs, width), nn.SiLU()) for inputs in (STATISTICS + 1, width, width)]
        self.layers = nn.Sequential(*chain(*hidden), near_zero_init(nn.Linear(width, outputs)))

    def forward(self, statistics: Tensor, steps: Tensor) -> Tensor:
        return self.layers(torch.cat([statistics, steps.clamp(0, STEPS)[:, None] / 2 - 2], dim=1))


class Vicm(nn.Module):
    """A pixel's curve parameters follow from its level and from a smooth map.

    So Eq. 1 is evaluated once, on a table, and an edge cannot get a halo. The channels' curves
    differ only in proportion to the picture's cast, so a grey picture stays grey.
    """

    def __init__(self, width: int, statistics_width: int) -> None:
        super().__init__()
        self.estimator = MapEstimator(10, 4 * RANKS + 1, width, 1)
        summary = self.estimator.summary_size
        self.shape = near_zero_init(nn.Linear(summary, sum(SHAPE_PARTS)))
        # One camera's own cast and tone curve. Only `varlide adapt` moves it from zero.
        self.camera = nn.Parameter(torch.zeros(3, KNOTS))
        self.theta = nn.Sequential(nn.Linear(summary + 1, 32), nn.SiLU(), nn.Linear(32, 2))
        self.second = StatisticsHead(statistics_width, sum(SHAPE_PARTS))

    def forward(self, overview: Tensor, visibility: Tensor, steps: Tensor | None = None) -> Curves:
        """`steps` replaces n_v, for ablations."""
        predicted = self.predict(overview_features(overview), visibility)
        predicted = predicted.averaged_with(self.second(statistics_of(overview), predicted.steps))
        return self.curves(predicted if steps is None else predicted._replace(steps=steps))

    def predict(self, features: Sequence[Tensor], visibility: Tensor) -> CurveParameters:
        view, scalars, casts = features
        summary, rows = self.estimator(view, scalars)
        steps, offset = self.theta(torch.cat([summary, 4 * visibility[:, None] - 2], dim=1)).unbind(1)
        rows = functional.avg_pool2d(rows, 2).tanh()
        return CurveParameters(self.shape(summary), casts, rows, 2 + 2 * steps, 0.1 * offset.tanh())

    def curves(self, predicted: CurveParameters) -> Curves:
        knots, by_step, saturation, coupling = predicted.shape.split(SHAPE_PARTS, dim=1)
        knots, count = knots.unflatten(1, (3, KNOTS)), predicted.steps.clamp(0, STEPS)
        levels = ramp(knots.device)
        by_channel = knots[:, :1] + predicted.casts @ knots[:, 1:] + CAMERA_SCALE * self.camera
        by_level = by_channel @ _knot_weights(levels)
        by_row = torch.linspace(-LOCAL_RANGE, LOCAL_RANGE, ROWS, device=knots.device)[:, None]
        maps = (0.5 + by_step[..., None, None, None] + by_level[:, None, :, None] + by_row).tanh()
        curves = _monotonic(iterate(levels, maps, count))

        active = count.clamp(max=1)[:, None, None, None]
        saturation = (0.7 * active * saturation.tanh()[..., None, None]).exp()
        lift = torch.where(active > 0, curves - levels, 0)
        coupling = (3 * coupling[..., None, None]).sigmoid()
        tone = Tone(lift, predicted.rows, saturation, coupling)
        return Curves(tone, predicted.steps, predicted.exposure_offset)
