"""The bounded quadratic steps of Eq. 1 and 7, and their truncation by Eq. 2."""

import torch
from torch import Tensor

STEPS = 8


def step_gates(count: Tensor) -> Tensor:
    """Eq. 2 for a continuous count: N → N×STEPS, 1 up to the count and 0 after it."""
    return (count[:, None] - torch.arange(STEPS, device=count.device)).clamp(0, 1)


def iterate(values: Tensor, maps: Tensor, count: Tensor) -> Tensor:
    """Take `count` steps of E ← E + A·E·(1 − E).

    `maps` is N×STEPS×…, and each of its steps broadcasts against `values`. Maps within ±1 keep
    values within 0..1.
    """
    gates = step_gates(count).reshape(-1, STEPS, *[1] * (maps.dim() - 2))
    for step in (maps * gates).unbind(1):
        values = torch.addcmul(values, step, values - values * values)
    return values


def linear_step(values: Tensor, start: float, stop: float) -> Tensor:
    """0 at `start`, 1 at `stop`, and linear between."""
    return ((values - start) / (stop - start)).clamp_(0, 1)


def trim(values: Tensor, gain: Tensor) -> Tensor:
    """Scale the shadows by `gain` and leave white white: the limit of many small, equal steps."""
    return gain * values / (1 + (gain - 1) * values)


def exposed(values: Tensor, gain: Tensor) -> Tensor:
    """Like `trim`, but the gain holds well into the midtones before it eases off towards white."""
    scaled, own = (gain * values).square().square(), values.square().square()
    return gain * values * (1 - own + scaled).rsqrt().sqrt()


def solve_trim(picture: Tensor, mean: Tensor | float) -> Tensor:
    """The gain, N×1×1×1, with which `trim` brings each picture to `mean`, as far as 64 times can."""
    gain = torch.ones_like(picture[:, :1, :1, :1])
    for _ in range(8):
        trimmed = trim(picture, gain)
        now = trimmed.mean((1, 2, 3), keepdim=True) + 1e-6
        slope = (trimmed * (1 - trimmed)).mean((1, 2, 3), keepdim=True) / now
        newton = (mean / now).log() / slope.clamp(min=0.05)
        gain = (gain * newton.clamp(-1.5, 1.5).exp()).clamp(1 / 64, 64)
    return gain
