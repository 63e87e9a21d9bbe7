"""The local stage round VICM's curves: shadows are lifted before them, and highlights held back after.

A pixel's level is its brightest channel. Both corrections are gains that follow the level of its
surroundings rather than its own, so texture keeps its contrast.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from varlide.ops.bilateral import grid_levels, look_up, place_of, read_tables, with_least_slope
from varlide.ops.colour import linear_to_srgb, peak, srgb_to_linear
from varlide.ops.curves import linear_step
from varlide.ops.tiling import Box
from varlide.ops.tone import Tone, apply_shared_gain, apply_tone
from varlide.ops.tracing import known_true
from varlide.ops.white_balance import balanced

MOST_SHADOW_GAIN = 6.0
LIGHTEST_SHADOW = 0.7
LEAST_HEADROOM = 0.25
"""Every pixel keeps this share of its distance from white."""
MILKIEST_BLACK = 0.04
KEPT_COLOUR = (0.1, 0.5)
"""Across these levels, a pixel goes from the curves' colour to its own."""


class Grading(NamedTuple):
    """What is chosen for a picture, wherever things are in it. Single figures are N×1×1×1."""

    curves: Tone
    shadows: Tensor
    """How far dark parts are lifted, from 0 to 1."""
    protection: Tensor
    """Surroundings at the level b are raised to b ** protection at most."""
    black: Tensor
    """The level that lifting the shadows leaves where it is."""

    def lerp(self, other: Grading, share: float) -> Grading:
        curves = (ours.lerp(theirs, share) for ours, theirs in zip(self.curves, other.curves, strict=True))
        figures = (ours.lerp(theirs, share) for ours, theirs in zip(self[1:], other[1:], strict=True))
        return Grading(Tone(*curves), *figures)


class LocalTone(NamedTuple):
    """All that is done to a picture's tones, in tables that serve any part of it at any size."""

    grading: Grading
    grid: Tensor
    """For `look_up`: the gain on shadows, and the room in which the curves may then raise a level."""
    sample: Tensor
    """Some of the picture's pixels, white-balanced."""
    balance: Tensor | None = None
    """From `balance_matrix`."""
    ev: float = 0.0

    @property
    def shadows(self) -> Tensor:
        return self.grading.shadows

    @property
    def mean(self) -> Tensor:
        """N×1×1×1: the result's mean, before `ev`."""
        return self.toned_sample().mean((1, 2, 3), keepdim=True)

    def toned_sample(self) -> Tensor:
        return apply_tone(self.sample, self._replace(balance=None, ev=0.0))

    def changes_nothing(self) -> Tensor:
        untouched = self.balance is None and not self.ev
        return self.grading.curves.changes_nothing() & ~self.shadows.any() & untouched

    def apply(self, picture: Tensor, box: Box, whole: Box) -> Tensor:
        if self.balance is not None:
            picture = balanced(picture, self.balance)
        level, curves = peak(picture).clamp_(min=1e-6), self.grading.curves
        # Most pictures need either the curves or a lift of their shadows, and are spared the other.
        if known_true(curves.changes_nothing()):
            gain = look_up(self.grid[:, :, :1], level, box, whole)
            return (picture * _with_ev(level * gain, self.ev).div_(level)).clamp_(0, 1)
        if known_true(~self.shadows.any()):
            room = look_up(self.grid[:, :, 1:], level, box, whole)
            lifted, curved = level, curves.apply(picture, box, whole)
        else:
            gain, room = look_up(self.grid, level, box, whole).split(1, dim=1)
            lifted, curved = level * gain, curves.apply(picture * gain, box, whole)

        reached = peak(curved).clamp_(min=1e-6)
        result = _with_ev(_within(room, reached - lifted).add_(lifted), self.ev)
        own = linear_step(level, *KEPT_COLOUR).mul_(result)
        return curved.mul_(result.sub_(own).div_(reached)).addcmul_(picture, own.div_(level)).clamp_(0, 1)


def _within(room: Tensor, rise: Tensor) -> Tensor:
    """A soft minimum of the two. The clamp keeps the eighth power finite and free of slow denormals."""
    used = (rise / room).clamp_(1e-2, 1e4).square_().square_().square_()
    return used.add_(1).log2_().div_(-8).exp2_().mul_(rise)


def _with_ev(level: Tensor, ev: float) -> Tensor:
    """Multiply the light by 2 ** ev, easing off towards white."""
    if not ev:
        return level
    light, gain = srgb_to_linear(level.clamp(max=1)), 2**ev
    # A sharp shoulder would, in darkening, be a cliff below white.
    power = 2 if ev > 0 else 1
    return linear_to_srgb(gain * light / (1 + (gain**power - 1) * light**power) ** (1 / power))


def _through(curves: Tone, levels: Tensor) -> Tensor:
    """Roughly what the curves make of greys, N×…"""
    across = place_of(levels.flatten(2))
    lift = read_tables(curves.lift.mean(1, keepdim=True), across, torch.zeros_like(across))
    return levels + lift.reshape(levels.shape)


def black_point(levels: Tensor) -> Tensor:
    return 0.7 * levels.amin((2, 3), keepdim=True).clamp(max=MILKIEST_BLACK)


def local_tone(grading: Grading, around: Tensor, sample: Tensor) -> LocalTone:
    """A grading laid over a picture, given its `surroundings` and a small `sample` of its pixels."""
    curves, shadows, protection, black = grading
    levels = grid_levels(around.device).clamp(min=1e-6)
    depth = linear_step(_through(curves, around).maximum(around), LIGHTEST_SHADOW, 0).square()
    extra = (math.log(MOST_SHADOW_GAIN) * shadows * depth).exp() - 1
    lifted = apply_shared_gain(levels, around, around * extra)
    # The lift fades out towards the picture's own black, which so stays as it is.
    above = (levels - black).clamp(min=0)
    lifted = with_least_slope(levels + (lifted - levels) * above / levels, 0.4).maximum(levels)

    around = around * (1 + extra)
    ceiling = apply_shared_gain(lifted, around, around**protection - around)
    room = (with_least_slope(ceiling, LEAST_HEADROOM) - lifted).clamp(min=1e-6)
    grid = torch.stack([lifted / levels, room], dim=1).permute(0, 3, 1, 2, 4).contiguous()
    return LocalTone(grading, grid, sample)
