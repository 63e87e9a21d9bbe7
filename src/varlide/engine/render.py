"""Restoring tiles on a fixed grid, so that a region equals the same part of the whole."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.engine.analysis import Analysis
from varlide.errors import VarlideError
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.deconvolution import CELL
from varlide.ops.edges import smear
from varlide.ops.tiling import Box, assemble, block_means, double, halve, pad_to_multiple, tiles
from varlide.options import Options

UNIT = 2 * CELL
"""Tiles start and end on the cells of the blur field."""
MARGIN = UNIT
TILE = 1152
MOST_DRIFT = 0.2
"""Denoising and deblurring keep local brightness. A result that moves it this far has blown up."""


class Layers(NamedTuple):
    """Every strength of denoising and deblurring is a mix of these."""

    toned: Tensor
    denoised: Tensor
    sharp: Tensor


class Renderer:
    """Lives for one render, since it keeps the coarse tiles that several fine ones need."""

    def __init__(self, chain: Chain, precision: Precision, analysis: Analysis, tile: int = TILE) -> None:
        self.chain, self.precision, self.analysis, self.side = chain, precision, analysis, tile
        self.coarse_tiles: dict[tuple[int, Box], Tensor] = {}

    def tiles_over(self, region: Box, whole: Box) -> list[Box]:
        return [tile for tile in tiles(whole, self.side, UNIT) if not (tile & region).empty]

    def render(self, tile: Box, options: Options, kept: dict[Box, Layers] | None = None) -> Tensor:
        if not options.denoise and not options.deblur:
            return _finite(self.analysis.toned.read(tile))
        layers = (kept or {}).get(tile) or self._layers(tile)
        if kept is not None:
            kept[tile] = layers
        toned, denoised, sharp = layers
        return _finite(toned.lerp(denoised, options.denoise).add(sharp - denoised, alpha=options.deblur))

    def render_whole(self, options: Options) -> Tensor:
        whole = self.analysis.toned.whole
        parts = ((tile, [self.render(tile, options)]) for tile in self.tiles_over(whole, whole))
        return assemble(whole, parts)[0].clamp(0, 1)

    def _layers(self, tile: Box) -> Layers:
        around, layers = self._restore(0, tile)
        sharp, _ = self.chain.vgpm(layers.sharp, self.analysis.score_table[:, 1])
        _check_drift(layers.toned, sharp)
        return Layers(*map(tile.within(around).cut, layers._replace(sharp=sharp)))

    def _restore(self, index: int, tile: Box) -> tuple[Box, Layers]:
        """The padded box around a tile of a level, and its layers."""
        level = self.analysis.levels()[index]
        inside = tile.grown(MARGIN) & level.source.whole
        cells = inside.shrunk(UNIT)
        toned, blur = pad_to_multiple(level.source.read(inside), UNIT), level.blur().cut(cells)
        with self.precision.fast():
            restored = self.chain.backbone(toned, blur)
        sharp = self._overrule(index + 1, cells, restored.sharp)
        doubt = smear(toned, restored.denoised)
        return cells.enlarged(UNIT), Layers(
            toned, restored.denoised.lerp(toned, doubt), sharp.lerp(toned, doubt)
        )

    def _overrule(self, index: int, cells: Box, sharp: Tensor) -> Tensor:
        """Where the blur is long, take all but the finest octave from the coarser level `index`."""
        levels = self.analysis.levels()
        if index == len(levels):
            return sharp
        level = levels[index]
        say = cells.cut(functional.interpolate(level.say, scale_factor=2, mode="bilinear"))
        if not torch.compiler.is_exporting() and not say.any():
            return sharp
        region = cells.enlarged(CELL) & level.source.whole
        parts = (
            ((tile & region).within(region), [(tile & region).within(tile).cut(self._coarse(index, tile))])
            for tile in self.tiles_over(region, level.source.whole)
        )
        coarse = pad_to_multiple(assemble(region, parts)[0], CELL)
        change = (coarse - halve(sharp)) * functional.interpolate(say, coarse.shape[2:], mode="bilinear")
        overruled = sharp + double(change)
        # The exporter turns this choice into a branch.
        return overruled.where(say.any(), sharp) if torch.compiler.is_exporting() else overruled

    def _coarse(self, index: int, tile: Box) -> Tensor:
        if (index, tile) not in self.coarse_tiles:
            around, layers = self._restore(index, tile)
            self.coarse_tiles[index, tile] = tile.within(around).cut(layers.sharp)
        return self.coarse_tiles[index, tile]


def _finite(picture: Tensor) -> Tensor:
    if not torch.compiler.is_exporting() and not picture.sum().isfinite():
        raise VarlideError("the result is not finite; the weights or the device are at fault")
    return picture


def _check_drift(toned: Tensor, sharp: Tensor) -> None:
    if torch.compiler.is_exporting():
        return
    drift = block_means(sharp - toned, UNIT).abs().mean((1, 2, 3))
    overshoot = sharp.clamp(0, 1).sub_(sharp).abs_().mean((1, 2, 3))
    if (drift + overshoot).max() > MOST_DRIFT:
        raise VarlideError("the result blew up; the weights or the device are at fault")
