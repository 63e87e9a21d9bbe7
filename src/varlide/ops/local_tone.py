"""The local stage round VICM's curves: shadows are lifted before them, and highlights held back after.

A pixel's level is its brightest channel. Both corrections are gains that follow the level of its
surroundings rather than its own, so texture keeps its contrast.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.bilateral import grid_levels, look_up, with_least_slope
from varlide.ops.colour import linear_to_srgb, peak, srgb_to_linear
from varlide.ops.curves import linear_step
from varlide.ops.tiling import Box
from varlide.ops.tone import Tone, apply_shared_gain, apply_tone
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

    def lerp(self, other: "Grading", share: float) -> "Grading":
        curves = (ours.lerp(theirs, share) for ours, theirs in zip(self.curves, other.curves, strict=True))
        figures = (ours.lerp(theirs, share) for ours, theirs in zip(self[1:], other[1:], strict=True))
        return Grading(Tone(*curves), *figures)


class LocalTone(NamedTuple):
    """All that is done to a picture's tones, in tables that serve any part of it at any size."""

    grading: Grading
    grid: Tensor
    """For `look_up`: the gain on shadows, and the room in which the curves may then raise a level."""
    mean: Tensor
    """N×1×1×1: the result's mean, before `ev`."""
    balance: Tensor | None = None
    """From `balance_matrix`."""
    ev: float = 0.0

    @property
    def shadows(self) -> Tensor:
        return self.grading.shadows

    def changes_nothing(self) -> Tensor:
        curves = self.grading.curves
        changes = curves.lift.any() | (curves.saturation != 1).any() | self.shadows.any()
        return ~changes & (self.balance is None and not self.ev)

    def apply(self, picture: Tensor, box: Box, whole: Box) -> Tensor:
        if self.balance is not None:
            picture = balanced(picture, self.balance)
        level = peak(picture).clamp_(min=1e-6)
        gain, room = look_up(self.grid, level, box, whole).split(1, dim=1)
        lifted = level * gain
        curved = self.grading.curves.apply(picture * gain, box, whole)
        reached = peak(curved).clamp_(min=1e-6)

        # The curves' rise, limited to the room by a soft minimum.
        rise = reached - lifted
        used = rise.clamp(min=0).div_(room).clamp_(1e-2, 1e4).square_().square_().square_()
        result = lifted.addcmul_(rise, used.add_(1).log_().div_(-8).exp_())
        if self.ev:
            result = _with_ev(result, self.ev)
        own = linear_step(level, *KEPT_COLOUR).mul_(result)
        return curved.mul_(result.sub_(own).div_(reached)).addcmul_(picture, own.div_(level)).clamp_(0, 1)


def _with_ev(level: Tensor, ev: float) -> Tensor:
    """Multiply the light by 2 ** ev, easing off towards white."""
    light, gain = srgb_to_linear(level.clamp(max=1)), 2**ev
    # A sharp shoulder would, in darkening, be a cliff below white.
    power = 2 if ev > 0 else 1
    return linear_to_srgb(gain * light / (1 + (gain**power - 1) * light**power) ** (1 / power))


def _through(curves: Tone, levels: Tensor) -> Tensor:
    """Roughly what the curves make of greys, N×…"""
    across = 2 * levels.flatten(1).sqrt() - 1
    places = torch.stack([across, torch.zeros_like(across)], dim=-1)[:, None]
    lift = functional.grid_sample(curves.lift.mean(1, keepdim=True), places, align_corners=True)
    return levels + lift.reshape(levels.shape)


def black_point(levels: Tensor) -> Tensor:
    return 0.7 * levels.amin((2, 3), keepdim=True).clamp(max=MILKIEST_BLACK)


def local_tone(grading: Grading, around: Tensor, sample: Tensor) -> LocalTone:
    """A grading laid over a picture, given its `surroundings` and a small `sample` of its pixels."""
    tone = LocalTone(grading, _grid(grading, around), grading.black)
    return tone._replace(mean=apply_tone(sample, tone).mean((1, 2, 3), keepdim=True))


def _grid(grading: Grading, around: Tensor) -> Tensor:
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
    return torch.stack([lifted / levels, room], dim=1).permute(0, 3, 1, 2, 4).contiguous()
