"""The backbone stage: each level of the pyramid is restored, and corrects the next finer one."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from varlide.engine.grid import UNIT, Layers, tiles_over, with_context
from varlide.engine.pyramid import Level
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.deconvolution import CELL
from varlide.ops.edges import smear
from varlide.ops.tiling import Box, assemble, double, halve, pad_to_multiple
from varlide.ops.tracing import branch, known_true


class Coarser(NamedTuple):
    """A restored level, as the next finer one reads it."""

    sharp: Tensor
    """Only the tiles that the finer level needs are filled in."""
    weight: Tensor


def restore_tiles(
    chain: Chain, precision: Precision, levels: list[Level], tiles: list[Box]
) -> Iterator[Layers]:
    """The layers of each of these full-size tiles, with its context."""
    coarser = None
    for level, needed in reversed(_coarse_tiles(levels, tiles)):
        coarser = _restore_level(chain, precision, level, needed, coarser)
    for tile in tiles:
        yield _restore_tile(chain, precision, levels[0], tile, coarser)


def _coarse_tiles(levels: list[Level], tiles: list[Box]) -> list[tuple[Level, list[Box]]]:
    """From fine to coarse, each further level with those of its tiles that have a weight in `tiles`."""
    plan, finer = [], levels[0].picture.whole
    for level in levels[1:]:
        whole = level.picture.whole
        cells = [with_context(tile, finer).shrunk(UNIT) for tile in tiles]
        weighted = [box for box in cells if not known_true(~_weight_in(box, level.weight).any())]
        tiles = sorted({tile for box in weighted for tile in tiles_over(box.enlarged(CELL), whole)})
        if not tiles:
            break
        plan.append((level, tiles))
        finer = whole
    return plan


def _restore_level(
    chain: Chain, precision: Precision, level: Level, tiles: list[Box], coarser: Coarser | None
) -> Coarser:
    whole = level.picture.whole

    def sharp(tile: Box) -> Tensor:
        layers = _restore_tile(chain, precision, level, tile, coarser)
        return tile.within(with_context(tile, whole)).cut(layers.sharp)

    return Coarser(assemble(whole, ((tile, [sharp(tile)]) for tile in tiles))[0], level.weight)


def _restore_tile(
    chain: Chain, precision: Precision, level: Level, tile: Box, coarser: Coarser | None
) -> Layers:
    around = with_context(tile, level.picture.whole)
    toned, cells = pad_to_multiple(level.picture.read(around), UNIT), around.shrunk(UNIT)
    with precision.fast():
        restored = chain.backbone(toned, level.blur.cut(cells))
    sharp = restored.sharp if coarser is None else _blend_coarser(restored.sharp, cells, coarser)
    smeared = smear(toned, restored.denoised)
    return Layers(toned, restored.denoised.lerp(toned, smeared), sharp.lerp(toned, smeared))


def _blend_coarser(sharp: Tensor, cells: Box, coarser: Coarser) -> Tensor:
    """Where the blur is long, take all but the finest octave from the coarser level."""
    weight = _weight_in(cells, coarser.weight)

    def blended() -> Tensor:
        coarse = pad_to_multiple(cells.enlarged(CELL).cut(coarser.sharp), CELL)
        by_pixel = functional.interpolate(weight, coarse.shape[2:], mode="bilinear")
        return sharp + double((coarse - halve(sharp)) * by_pixel)

    return branch(weight.any(), blended, sharp)


def _weight_in(cells: Box, coarser_weight: Tensor) -> Tensor:
    return cells.cut(functional.interpolate(coarser_weight, scale_factor=2, mode="bilinear"))
