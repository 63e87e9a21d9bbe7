"""The paths that a point takes during an exposure."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from varlide.ops.psf import normalised, offsets, principal_axis
from varlide.training.chance import BatchRng

MOMENTS = 64
FINE_MOMENTS = 256
TREMOR_RATES = (0.35, 0.7, 1.2, 2.0, 3.2)
"""Cycles in one exposure."""
FURTHEST = 0.62


class Path(NamedTuple):
    """About one unit long, and centred on zero."""

    points: Tensor
    """N×MOMENTS×2, along the motion and beside it."""
    weights: Tensor
    """N×MOMENTS: the share of the exposure spent at each point."""

    def axis(self) -> Tensor:
        """N×2: the nearest straight motion."""
        return principal_axis(self.points[..., 1], self.points[..., 0], self.weights)

    def psf(self, motion: Tensor) -> Tensor:
        """The kernel of this path, turned and scaled by N×2 motions in pixels."""
        (along, beside), (x, y) = self.points.unbind(2), motion.split(1, dim=1)
        across, down = (
            (1 - (offsets(motion.device) + place[..., None]).abs()).clamp(min=0)
            for place in (along * x - beside * y, along * y + beside * x)
        )
        return normalised(((down * self.weights[..., None]).mT @ across)[:, None])


def _waves(rng: BatchRng, time: Tensor, rate: Tensor | float, channels: int) -> Tensor:
    return (2 * math.pi * (rate * time + rng.uniform(channels=channels))).sin() * rng.normal(1, channels)


def _pans(rng: BatchRng) -> Path:
    """Nearly straight and even, as in a short exposure."""
    time = (torch.arange(MOMENTS, device=rng.device) + 0.5) / MOMENTS
    # Footage averaged from a few frames shows separate ghosts.
    frames = torch.where(rng.chance(0.1), rng.uniform(7, 13).floor(), MOMENTS)
    time = ((time * frames).floor() + 0.5) / frames - 0.5
    bend = torch.where(rng.chance(0.35), rng.uniform(0.05, 0.3), rng.uniform(0, 0.04))
    path = torch.cat([time, 0 * time], dim=1)
    for rate in (0.5, 1.0, 2.0):
        path = path + _waves(rng, time, rate, 2) * bend * 0.5 / rate**1.3
    points = (path - path.mean(-1, keepdim=True))[:, :, 0].mT
    return Path(points, torch.full_like(points[..., 0], 1 / MOMENTS))


def _hands(rng: BatchRng) -> Path:
    """Drift and tremor, which draw hooks and loops, at an uneven speed and with pauses."""
    time = (torch.arange(FINE_MOMENTS, device=rng.device) + 0.5) / FINE_MOMENTS
    pace, smoothness = rng.log_uniform(0.5, 1.4), rng.uniform(1.3, 2.4)
    path = time * rng.normal(1, 2) * rng.uniform(0, 6)
    for rate in TREMOR_RATES:
        path = path + _waves(rng, time, rate * pace, 2) * (smoothness * -math.log(rate + 0.4)).exp()
    dwell = (rng.uniform(0, 0.7) * (_waves(rng, time, 0.8, 1) + _waves(rng, time, 2.3, 1))).exp()
    pause = (-((time - rng.uniform(-0.3, 1.3).clamp(0, 1)) / 0.025).square()).clamp(min=-30).exp()
    dwell = dwell * (1 + pause * rng.log_uniform(2, 25) * rng.chance(0.4))

    # Moments are spread evenly along the path, or its fast parts would come out dotted.
    fine, dwell = path[:, :, 0].mT, (dwell / dwell.sum(-1, keepdim=True))[:, 0]
    travelled = fine.diff(dim=1, prepend=fine[:, :1]).norm(dim=2).cumsum(1)
    place = (travelled / travelled[:, -1:] * (MOMENTS - 1))[:, None]
    shares = (1 - (place - torch.arange(MOMENTS, device=rng.device)[:, None]).abs()).clamp(min=0) * dwell
    weights = shares.sum(2)
    points = shares @ (fine - dwell @ fine) / (weights[..., None] + 1e-9)
    length = Path(points, weights).axis().norm(dim=1).maximum(points.norm(dim=2).amax(1) / FURTHEST)
    return Path(points / length[:, None, None], weights)


def draw_paths(rng: BatchRng, hand_share: float) -> Path:
    by_hand, hands, pans = rng.chance(hand_share)[..., 0], _hands(rng), _pans(rng)
    points = torch.where(by_hand, hands.points, pans.points)
    return Path(points, torch.where(by_hand[..., 0], hands.weights, pans.weights))
