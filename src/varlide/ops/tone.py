"""A picture's curves as a small table, and their application at any size."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from varlide.ops.bilateral import interpolation_matrix, place_of, read_tables
from varlide.ops.colour import lightness, luma
from varlide.ops.curves import trim
from varlide.ops.tiling import Box

LEVELS = 129
STRIP_PIXELS = 72_000
"""So many at a time stay in a CPU's cache."""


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

    def trimmed(self, gain: Tensor) -> Tone:
        levels = ramp(self.lift.device)
        return self._replace(lift=trim(levels + self.lift, gain) - levels)

    def faded(self, strength: Tensor | float) -> Tone:
        """These curves at a strength from 0 (the identity) to 1."""
        return self._replace(lift=self.lift * strength, saturation=1 + (self.saturation - 1) * strength)

    def changes_nothing(self) -> Tensor:
        return ~(self.lift.any() | (self.saturation != 1).any())

    def apply(self, picture: Tensor, box: Box, whole: Box) -> Tensor:
        down = interpolation_matrix(box.top, box.bottom, whole.height, self.rows.shape[2], picture.device)
        across = interpolation_matrix(box.left, box.right, whole.width, self.rows.shape[3], picture.device)
        rows = down @ self.rows @ across.T
        level = picture.lerp(lightness(picture), self.coupling).clamp_(min=1e-6)
        parts = self.lift[:, :, None], place_of(level), rows.expand_as(picture)
        lift = read_tables(*(part.flatten(0, 1) for part in parts))
        lifted = apply_shared_gain(picture, level, lift.reshape(picture.shape))
        return luma(lifted).lerp(lifted, self.saturation).clamp_(0, 1)


def apply_shared_gain(values: Tensor, level: Tensor, lift: Tensor) -> Tensor:
    """Scale `values` by the gain (level + lift) / level, with a soft roll-off so that they do not clip."""
    gap, headroom = values - level, 1 + 1e-4 - level
    grown = torch.addcmul(gap, gap, lift / level)
    # The gap as a fraction of the headroom, before and after the gain.
    before, after = gap / headroom, grown / (headroom - lift).clamp_(min=1e-5)
    roll_off = (after - before).mul_(before.add(after).relu_()).add_(1).rsqrt_()
    return (grown * roll_off).sub_(gap).add_(lift).add_(values)


class Toning(Protocol):
    def apply(self, picture: Tensor, box: Box, whole: Box) -> Tensor: ...


def apply_tone(picture: Tensor, tone: Toning, box: Box | None = None, whole: Box | None = None) -> Tensor:
    """Put an RGB picture through a `Tone` or a `LocalTone`. It may be just the part `box` of `whole`."""
    if box is None or whole is None:
        box = whole = Box.of(picture)
    if picture.device.type != "cpu" or torch.compiler.is_exporting():
        return tone.apply(picture, box, whole)
    height = max(1, STRIP_PIXELS // box.width)
    strips = (box & Box.at(box.left, top, box.width, height) for top in range(box.top, box.bottom, height))
    return torch.cat([tone.apply(strip.within(box).cut(picture), strip, whole) for strip in strips], dim=2)
