"""Eq. 7: bounded steps on the Fourier phase."""

import math

import torch
from torch import Tensor

from varlide.ops.curves import iterate


def phase_change(phase: Tensor, maps: Tensor, count: Tensor) -> Tensor:
    """What `count` steps of Eq. 7 add to the phase of a half spectrum, in radians.

    The other half follows by conjugate symmetry. The first and last columns are their own
    mirror images and hold the mean, so they stay as they are.
    """
    normalised = (phase + math.pi) / (2 * math.pi)
    change = (iterate(normalised, maps, count) - normalised) * (2 * math.pi)
    columns = phase.shape[-1]
    return change * (torch.arange(columns, device=phase.device) % (columns - 1) > 0)


def turn(real: Tensor, imaginary: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Add `angle` to the phase and keep the amplitude."""
    cos, sin = angle.cos(), angle.sin()
    return real * cos - imaginary * sin, real * sin + imaginary * cos
