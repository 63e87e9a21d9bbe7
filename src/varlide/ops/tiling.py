"""Rectangles, the fixed tile grid, and padding."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Box(NamedTuple):
    """A rectangle of pixels; `right` and `bottom` lie outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @staticmethod
    def of(picture: Tensor) -> Box:
        return Box(0, 0, picture.shape[-1], picture.shape[-2])

    @staticmethod
    def at(left: int, top: int, width: int, height: int) -> Box:
        return Box(left, top, left + width, top + height)

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def cut(self, picture: Tensor) -> Tensor:
        return picture[..., self.top : self.bottom, self.left : self.right]

    def grown(self, margin: int) -> Box:
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def shrunk(self, factor: int) -> Box:
        """The box that covers this one in a picture `factor` times smaller."""
        return Box(
            self.left // factor, self.top // factor, -(-self.right // factor), -(-self.bottom // factor)
        )

    def enlarged(self, factor: int) -> Box:
        return Box(*(edge * factor for edge in self))

    def within(self, outer: Box) -> Box:
        """This box, measured from the corner of `outer`."""
        return Box(
            self.left - outer.left, self.top - outer.top, self.right - outer.left, self.bottom - outer.top
        )

    def __and__(self, other: Box) -> Box:
        return Box(*map(max, self[:2], other[:2], strict=True), *map(min, self[2:], other[2:], strict=True))


def tiles(whole: Box, side: int, unit: int) -> list[Box]:
    """Cut a picture into nearly equal boxes of about `side` at most, at multiples of `unit`."""

    def cuts(length: int) -> list[int]:
        units, count = math.ceil(length / unit), math.ceil(length / side)
        return [min(length, units * index // count * unit) for index in range(count + 1)]

    return [
        Box(left, top, right, bottom)
        for top, bottom in pairwise(cuts(whole.height))
        for left, right in pairwise(cuts(whole.width))
    ]


def assemble(whole: Box, parts: Iterable[tuple[Box, list[Tensor]]]) -> list[Tensor]:
    """Join maps from their parts as these arrive. A map may have k×k values to a unit of the boxes."""
    maps: list[Tensor] = []
    for box, pieces in parts:
        if (box.width, box.height) == (whole.width, whole.height):
            return pieces
        factors = [piece.shape[-1] // box.width for piece in pieces]
        maps = maps or [
            piece.new_empty(*piece.shape[:2], whole.height * factor, whole.width * factor)
            for piece, factor in zip(pieces, factors, strict=True)
        ]
        for joined, piece, factor in zip(maps, pieces, factors, strict=True):
            box.enlarged(factor).cut(joined).copy_(piece)
    return maps


def by_tiles(whole: Box, side: int, make: Callable[[Box], list[Tensor]]) -> list[Tensor]:
    return assemble(whole, ((box, make(box)) for box in tiles(whole, side, 1)))


def pad_to_multiple(picture: Tensor, unit: int) -> Tensor:
    """Repeat the last row and column. Mirroring would turn the direction of a blur."""
    right, bottom = -picture.shape[-1] % unit, -picture.shape[-2] % unit
    return functional.pad(picture, (0, right, 0, bottom), mode="replicate") if right or bottom else picture


def halve(picture: Tensor) -> Tensor:
    """The mean of each 2×2 pixels. On planes, `avg_pool2d` takes ten times as long."""
    even = pad_to_multiple(picture, 2)
    rows = even[..., ::2, :] + even[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def block_means(picture: Tensor, side: int) -> Tensor:
    """The same for larger blocks, whose `side` divides the picture's."""
    return picture.unflatten(2, (-1, side)).mean(3).unflatten(3, (-1, side)).mean(4)


def running_mean(picture: Tensor, taps: int, axis: int) -> Tensor:
    """The mean of each `taps` neighbours along an axis, which gets `taps - 1` shorter."""
    length = picture.shape[axis] - taps + 1
    return reduce(torch.add, (picture.narrow(axis, start, length) for start in range(taps))) / taps


def double(picture: Tensor) -> Tensor:
    """Bicubic enlargement, written out: onnxruntime's own takes ten times as long."""
    taps = (-0.03515625, 0.26171875, 0.87890625, -0.10546875)
    picture = functional.pad(picture, (2, 2, 2, 2), mode="replicate")
    for axis in (3, 2):
        shifted = [picture.narrow(axis, start, picture.shape[axis] - 4) for start in range(5)]
        phases = [
            reduce(torch.add, map(torch.mul, nearby, taps, strict=True))
            for nearby in (shifted[:4], shifted[:0:-1])
        ]
        picture = torch.stack(phases, axis + 1).flatten(axis, axis + 1)
    return picture


def reduced(picture: Tensor, factor: int) -> Tensor:
    """Smaller by a power of two."""
    return picture if factor == 1 else reduced(halve(picture), factor // 2)


def enlarged(picture: Tensor, factor: int) -> Tensor:
    return picture if factor == 1 else enlarged(double(picture), factor // 2)


def to_windows(features: Tensor, side: int) -> Tensor:
    """N×C×H×W → (N·windows)×side²×C, for sizes that are multiples of `side`."""
    count, channels, height, width = features.shape
    split = features.reshape(count, channels, height // side, side, width // side, side)
    return split.permute(0, 2, 4, 3, 5, 1).reshape(-1, side * side, channels)


def from_windows(tokens: Tensor, height: int, width: int) -> Tensor:
    """The inverse of `to_windows`, channels-last in memory."""
    side, channels = math.isqrt(tokens.shape[1]), tokens.shape[2]
    split = tokens.reshape(-1, height // side, width // side, side, side, channels)
    return split.transpose(2, 3).reshape(-1, height, width, channels).permute(0, 3, 1, 2)
