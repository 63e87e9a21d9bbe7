"""A picture's curves as a small table, and their application at any size."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import lightness, luma
from varlide.ops.curves import solve_trim, trim
from varlide.ops.tiling import Box

LEVELS = 129


def ramp(device: torch.device) -> Tensor:
    """The input levels of a table. They are denser towards black, where the curves are steepest."""
    return torch.linspace(0, 1, LEVELS, device=device) ** 2


class Tone(NamedTuple):
    """Per-pixel curves, tabulated by level and by a smooth map that picks the table's row."""

    lift: Tensor
    """N×3×rows×LEVELS: what the curves add to each level of `ramp`."""
    rows: Tensor
    """N×1×h×w over the whole picture, from −1 (first row) to 1 (last row)."""
    saturation: Tensor
    """N×1×1×1: the factor on colour after the curves."""
    coupling: Tensor
    """N×1×1×1: at 0 a channel's gain follows its own level, and at 1 its pixel's lightness."""

    def trimmed(self, gain: Tensor) -> "Tone":
        levels = ramp(self.lift.device)
        return self._replace(lift=trim(levels + self.lift, gain) - levels)

    def aimed(self, overview: Tensor, mean: float) -> "Tone":
        """These curves, trimmed until `overview` comes out at `mean`."""
        gain = solve_trim(apply_tone(overview, self), mean)
        # Reduce the coupling at extreme gains: it caps saturated colours, and darkens them with a step.
        rise = mean / (overview.mean((1, 2, 3), keepdim=True) + 1e-4) - 1
        eased = self._replace(coupling=self.coupling * rise.minimum(1.5 - gain / 2).clamp(0, 1))
        for _ in range(2):
            gain = (gain * solve_trim(apply_tone(overview, eased.trimmed(gain)), mean)).clamp(1 / 64, 64)
        return eased.trimmed(gain)

    def faded(self, strength: Tensor | float) -> "Tone":
        """These curves at a strength from 0 (the identity) to 1."""
        return self._replace(lift=self.lift * strength, saturation=1 + (self.saturation - 1) * strength)


def _interpolation_matrix(start: int, stop: int, whole: int, knots: int, device: torch.device) -> Tensor:
    """Linear interpolation weights from `knots` across `whole` pixels to the pixels start..stop."""
    places = (torch.arange(start, stop, device=device) + 0.5) * (knots / whole) - 0.5
    gaps = places.clamp(0, knots - 1)[:, None] - torch.arange(knots, device=device)
    return (1 - gaps.abs()).clamp(min=0)


def apply_shared_gain(values: Tensor, level: Tensor, lift: Tensor) -> Tensor:
    """Scale `values` by the gain (level + lift) / level, with a soft roll-off so that they do not clip."""
    gap, headroom = values - level, 1 + 1e-4 - level
    grown = torch.addcmul(gap, gap, lift / level)
    # The gap as a fraction of the headroom, before and after the gain.
    before, after = gap / headroom, grown / (headroom - lift).clamp_(min=1e-5)
    roll_off = (after - before).mul_(before.add(after).relu_()).add_(1).rsqrt_()
    return (grown * roll_off).sub_(gap).add_(lift).add_(values)


def apply_tone(picture: Tensor, tone: Tone, box: Box | None = None, whole: Box | None = None) -> Tensor:
    """Put an RGB picture through its curves. It may be just the part `box` of `whole`."""
    if box is None or whole is None:
        box = whole = Box.of(picture)
    down = _interpolation_matrix(box.top, box.bottom, whole.height, tone.rows.shape[2], picture.device)
    across = _interpolation_matrix(box.left, box.right, whole.width, tone.rows.shape[3], picture.device)
    rows = down @ tone.rows @ across.T
    level = picture.lerp(lightness(picture), tone.coupling).clamp_(min=1e-6)
    places = torch.stack([(2 * level.sqrt()).sub_(1), rows.expand_as(picture)], dim=-1).flatten(0, 1)
    tables = tone.lift.flatten(0, 1)[:, None]
    lift = functional.grid_sample(tables, places, padding_mode="border", align_corners=True)
    lifted = apply_shared_gain(picture, level, lift.reshape(picture.shape))
    return torch.addcmul(lifted, lifted - luma(lifted), tone.saturation - 1).clamp_(0, 1)
