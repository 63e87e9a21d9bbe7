"""VICM: the curves of Eq. 1, cut by Eq. 2 after as many steps as the picture needs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.layers import MapEstimator, silent
from varlide.ops.colour import luma
from varlide.ops.curves import STEPS, iterate
from varlide.ops.tone import Tone, ramp

OVERVIEW = 128
"""The side of the square to which VICM sees a picture squashed."""

KNOTS = 12
ROWS = 5
LOCAL_RANGE = 0.4
CAMERA_PACE = 10
RANKS = 13
BLACK = 1 / 1024


def overview_of(picture: Tensor) -> Tensor:
    return functional.interpolate(picture, (OVERVIEW, OVERVIEW), mode="area")


class Curves(NamedTuple):
    tone: Tone
    steps: Tensor
    """n_v before it is clamped to 0..STEPS."""
    exposure_offset: Tensor
    """E_d of Eq. 8."""


def _describe(overview: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A view that ignores exposure, brightness quantiles, and each channel's departure from grey."""
    small = functional.avg_pool2d(overview, 2)
    peaks = functional.max_pool2d(overview.amax(1, keepdim=True), 2)
    logs = (torch.cat([small, luma(small), small.amin(1, keepdim=True), peaks], dim=1) + BLACK).log()
    means = (small.mean((2, 3)) + BLACK).log()
    level = means.mean(1, keepdim=True)
    relative = logs - level[..., None, None]
    view = torch.cat([relative, 2 * (logs[:, :3] - logs[:, 3:4]), 2 * peaks], dim=1)
    # The ranks crowd towards both ends, where the black point and the highlights show.
    shares = (1 - torch.linspace(0, torch.pi, RANKS, device=overview.device).cos()) / 2
    ordered = relative[:, 3:].flatten(2).sort().values
    quantiles = ordered[..., (shares * (ordered.shape[2] - 1)).round().long()]
    facts = torch.cat([quantiles.flatten(1), quantiles[:, 2] + level + 1, level + 2], dim=1)
    casts = torch.stack([means, logs[:, :3].mean((2, 3))], dim=-1)
    return view, facts, casts - casts.mean(1, keepdim=True)


def _knot_weights(levels: Tensor) -> Tensor:
    """KNOTS×levels: smooth bumps, evenly spaced in stops."""
    places = (1 + levels / (4 * BLACK)).log()
    gaps = places / places[-1] * (KNOTS - 1) - torch.arange(KNOTS, device=levels.device)[:, None]
    return (-gaps.square()).softmax(0)


def _rising(curves: Tensor) -> Tensor:
    """The same curves wherever they rise; tones are never reversed."""
    rises = (curves[..., 1:] - curves[..., :-1]).clamp(min=0).cumsum(-1)
    return functional.pad(rises / rises[..., -1:], (1, 0))


class Vicm(nn.Module):
    """A pixel's curve parameters follow from its own level and from a smooth map.

    So Eq. 1 is evaluated once, on a table, and an edge cannot get a halo. The channels' curves
    differ only in proportion to the picture's cast, so a grey picture stays grey.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.estimator = MapEstimator(10, 4 * RANKS + 1, width, 1)
        summary = self.estimator.summary_size
        self.shape = silent(nn.Linear(summary, 3 * KNOTS + STEPS + 1))
        # One camera's own cast and tone curve. Only `varlide adapt` moves it from zero.
        self.camera = nn.Parameter(torch.zeros(3, KNOTS))
        self.theta = nn.Sequential(nn.Linear(summary + 1, 32), nn.SiLU(), nn.Linear(32, 2))

    def forward(self, overview: Tensor, visibility: Tensor, steps: Tensor | None = None) -> Curves:
        """`steps` replaces n_v, for training and ablations."""
        view, facts, casts = _describe(overview)
        summary, rows = self.estimator(view, facts)
        wanted, offset = self.theta(torch.cat([summary, 4 * visibility[:, None] - 2], dim=1)).unbind(1)
        wanted = 2 + 2 * wanted
        count = wanted.clamp(0, STEPS) if steps is None else steps

        knots, by_step, saturation = self.shape(summary).split([3 * KNOTS, STEPS, 1], dim=1)
        knots = knots.unflatten(1, (3, KNOTS))
        levels = ramp(overview.device)
        by_level = (knots[:, :1] + casts @ knots[:, 1:] + CAMERA_PACE * self.camera) @ _knot_weights(levels)
        by_row = torch.linspace(-LOCAL_RANGE, LOCAL_RANGE, ROWS, device=overview.device)[:, None]
        maps = (0.5 + by_step[..., None, None, None] + by_level[:, None, :, None] + by_row).tanh()
        curves = _rising(iterate(levels, maps, count))

        active = count.clamp(max=1)[:, None, None, None]
        saturation = (0.7 * active * saturation.tanh()[..., None, None]).exp()
        lift = torch.where(active > 0, curves - levels, 0)
        return Curves(
            Tone(lift, functional.avg_pool2d(rows, 2).tanh(), saturation), wanted, 0.1 * offset.tanh()
        )
