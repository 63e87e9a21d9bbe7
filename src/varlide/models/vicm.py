"""VICM: the curves of Eq. 1, cut by Eq. 2 after as many steps as the picture needs."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.layers import MapEstimator, silent
from varlide.ops.colour import luma
from varlide.ops.curves import STEPS, iterate
from varlide.ops.statistics import BLACK, RANKS, STATISTICS, log_level, quantiles, tone_statistics
from varlide.ops.tone import Tone, ramp

OVERVIEW = 128
"""The side of the square to which VICM sees a picture squashed."""

KNOTS = 12
ROWS = 5
LOCAL_RANGE = 0.4
CAMERA_PACE = 10
SHAPE = 3 * KNOTS + STEPS + 1


def overview_of(picture: Tensor) -> Tensor:
    return functional.interpolate(picture, (OVERVIEW, OVERVIEW), mode="area")


class Curves(NamedTuple):
    tone: Tone
    steps: Tensor
    """n_v before it is clamped to 0..STEPS."""
    exposure_offset: Tensor
    """E_d of Eq. 8."""


class Judgement(NamedTuple):
    """All that the networks say of a picture. The curves follow from it."""

    shape: Tensor
    """Knots by level and cast, a bias for each step and the saturation; after those SHAPE, the coupling."""
    casts: Tensor
    rows: Tensor
    steps: Tensor
    exposure_offset: Tensor

    def seconded(self, shape: Tensor) -> "Judgement":
        return self._replace(shape=(self.shape + shape) / 2)


def describe(overview: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A view that ignores exposure, brightness quantiles, and each channel's departure from grey."""
    small = functional.avg_pool2d(overview, 2)
    peaks = functional.max_pool2d(overview.amax(1, keepdim=True), 2)
    logs = log_level(torch.cat([small, luma(small), small.amin(1, keepdim=True), peaks], dim=1))
    means = log_level(small.mean((2, 3)))
    level = means.mean(1, keepdim=True)
    relative = logs - level[..., None, None]
    view = torch.cat([relative, 2 * (logs[:, :3] - logs[:, 3:4]), 2 * peaks], dim=1)
    ranked = quantiles(relative[:, 3:])
    facts = torch.cat([ranked.flatten(1), ranked[:, 2] + level + 1, level + 2], dim=1)
    casts = torch.stack([means, logs[:, :3].mean((2, 3))], dim=-1)
    return view, facts, casts - casts.mean(1, keepdim=True)


def statistics_of(overview: Tensor) -> Tensor:
    return tone_statistics(functional.avg_pool2d(overview, 4))


def _knot_weights(levels: Tensor) -> Tensor:
    """KNOTS×levels: smooth bumps, evenly spaced in stops."""
    places = (1 + levels / (4 * BLACK)).log()
    gaps = places / places[-1] * (KNOTS - 1) - torch.arange(KNOTS, device=levels.device)[:, None]
    return (-gaps.square()).softmax(0)


def _rising(curves: Tensor) -> Tensor:
    """The same curves wherever they rise; tones are never reversed."""
    rises = (curves[..., 1:] - curves[..., :-1]).clamp(min=0).cumsum(-1)
    return functional.pad(rises / rises[..., -1:], (1, 0))


class SecondOpinion(nn.Module):
    """Shapes the curves from statistics alone.

    The convolutions lean on details of the synthetic scenes. This errs on other real photos than they
    do, so the mean of the two is better than either.
    """

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        hidden = [(nn.Linear(inputs, width), nn.SiLU()) for inputs in (STATISTICS + 1, width, width)]
        self.layers = nn.Sequential(*chain(*hidden), silent(nn.Linear(width, outputs)))

    def forward(self, statistics: Tensor, steps: Tensor) -> Tensor:
        return self.layers(torch.cat([statistics, steps.clamp(0, STEPS)[:, None] / 2 - 2], dim=1))


class Vicm(nn.Module):
    """A pixel's curve parameters follow from its level and from a smooth map.

    So Eq. 1 is evaluated once, on a table, and an edge cannot get a halo. The channels' curves
    differ only in proportion to the picture's cast, so a grey picture stays grey.
    """

    def __init__(self, width: int, second_width: int, coupled: bool = True) -> None:
        super().__init__()
        self.coupled = coupled
        self.estimator = MapEstimator(10, 4 * RANKS + 1, width, 1)
        summary = self.estimator.summary_size
        self.shape = silent(nn.Linear(summary, SHAPE + coupled))
        # One camera's own cast and tone curve. Only `varlide adapt` moves it from zero.
        self.camera = nn.Parameter(torch.zeros(3, KNOTS))
        self.theta = nn.Sequential(nn.Linear(summary + 1, 32), nn.SiLU(), nn.Linear(32, 2))
        self.second = SecondOpinion(second_width, SHAPE + coupled) if second_width else None

    def forward(self, overview: Tensor, visibility: Tensor, steps: Tensor | None = None) -> Curves:
        """`steps` replaces n_v, for ablations."""
        judged = self.first_opinion(describe(overview), visibility)
        if self.second is not None:
            judged = judged.seconded(self.second(statistics_of(overview), judged.steps))
        return self.curves(judged if steps is None else judged._replace(steps=steps))

    def first_opinion(self, described: Sequence[Tensor], visibility: Tensor) -> Judgement:
        view, facts, casts = described
        summary, rows = self.estimator(view, facts)
        steps, offset = self.theta(torch.cat([summary, 4 * visibility[:, None] - 2], dim=1)).unbind(1)
        rows = functional.avg_pool2d(rows, 2).tanh()
        return Judgement(self.shape(summary), casts, rows, 2 + 2 * steps, 0.1 * offset.tanh())

    def curves(self, judged: Judgement) -> Curves:
        knots, by_step, saturation = judged.shape[:, :SHAPE].split([3 * KNOTS, STEPS, 1], dim=1)
        knots, count = knots.unflatten(1, (3, KNOTS)), judged.steps.clamp(0, STEPS)
        levels = ramp(knots.device)
        by_channel = knots[:, :1] + judged.casts @ knots[:, 1:] + CAMERA_PACE * self.camera
        by_level = by_channel @ _knot_weights(levels)
        by_row = torch.linspace(-LOCAL_RANGE, LOCAL_RANGE, ROWS, device=knots.device)[:, None]
        maps = (0.5 + by_step[..., None, None, None] + by_level[:, None, :, None] + by_row).tanh()
        curves = _rising(iterate(levels, maps, count))

        active = count.clamp(max=1)[:, None, None, None]
        saturation = (0.7 * active * saturation.tanh()[..., None, None]).exp()
        lift = torch.where(active > 0, curves - levels, 0)
        coupling = (3 * judged.shape[:, SHAPE:, None, None]).sigmoid() if self.coupled else 0 * saturation
        return Curves(Tone(lift, judged.rows, saturation, coupling), judged.steps, judged.exposure_offset)
