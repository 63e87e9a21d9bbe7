"""The fixed grid of tiles, on which a region gets exactly the pixels of the whole."""

from typing import NamedTuple

from torch import Tensor

from varlide.ops.deconvolution import CELL
from varlide.ops.tiling import Box, tiles

UNIT = 2 * CELL
"""Tiles start and end on the cells of the blur field."""
TILE = 1152
CONTEXT = UNIT
"""How far beyond its tile a network sees."""


class Layers(NamedTuple):
    """A tile's results. Every strength of denoising and deblurring is a mix of these."""

    toned: Tensor
    denoised: Tensor
    sharp: Tensor


def tiles_over(region: Box, whole: Box) -> list[Box]:
    return [tile for tile in tiles(whole, TILE, UNIT) if not (tile & region).empty]


def with_context(tile: Box, whole: Box) -> Box:
    """The pixels that a network reads for a tile. Padded to whole cells, they are its input."""
    return tile.grown(CONTEXT) & whole
