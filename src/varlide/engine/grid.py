"""The fixed grid of tiles, on which a region gets exactly the pixels of the whole."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from varlide.ops.deconvolution import CELL
from varlide.ops.tiling import Box, assemble, tiles

UNIT = 2 * CELL
"""Tiles start and end on the cells of the blur field."""
TILE = 1152


class Layers(NamedTuple):
    """A tile before and after denoising. Every strength of it is a mix of these."""

    toned: Tensor
    denoised: Tensor


def tiles_over(region: Box, whole: Box) -> list[Box]:
    return [tile for tile in tiles(whole, TILE, UNIT) if not (tile & region).empty]


def by_grid(whole: Box, context: int, make: Callable[[Box], Tensor]) -> Tensor:
    """A whole picture from what `make` gives for each tile with its `context`."""

    def part(tile: Box) -> tuple[Box, list[Tensor]]:
        around = tile.grown(context) & whole
        return tile, [tile.within(around).cut(make(around))]

    return assemble(whole, map(part, tiles_over(whole, whole)))[0]
