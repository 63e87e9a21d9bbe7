"""From an analysis to restored tiles: the blur pyramid, the backbone, VGPM, then the user's strengths."""

from collections.abc import Iterator

from torch import Tensor

from varlide.engine import coarse_to_fine, crossfade
from varlide.engine.analysis import Analysis
from varlide.engine.grid import UNIT, Layers, tiles_over, with_context
from varlide.engine.pyramid import build_pyramid
from varlide.errors import VarlideError
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.tiling import Box, assemble, block_means
from varlide.ops.tracing import known_true
from varlide.options import Options

MAX_DRIFT = 0.2
"""Denoising and deblurring keep local brightness. A result that moves it this far has blown up."""


def render_whole(chain: Chain, precision: Precision, analysis: Analysis, options: Options) -> Tensor:
    whole = analysis.toned.whole
    results = render_tiles(chain, precision, analysis, options, tiles_over(whole, whole))
    return assemble(whole, ((tile, [result]) for tile, result in results))[0].clamp(0, 1)


def render_tiles(
    chain: Chain,
    precision: Precision,
    analysis: Analysis,
    options: Options,
    tiles: list[Box],
    kept: dict[Box, Layers] | None = None,
) -> Iterator[tuple[Box, Tensor]]:
    """Each tile with its result. `kept` is a cache of this analysis's layers, and may evict."""
    if not options.denoise and not options.deblur:
        yield from ((tile, _finite(analysis.toned.read(tile))) for tile in tiles)
        return
    cached = {tile: kept[tile] for tile in tiles if kept and tile in kept}
    restored = _run_backbone(chain, precision, analysis, [tile for tile in tiles if tile not in cached])
    for tile in tiles:
        layers = cached.pop(tile, None) or _finish(chain, analysis, tile, next(restored))
        if kept is not None:
            kept[tile] = layers
        yield tile, _finite(_mix(layers, options))


def _run_backbone(
    chain: Chain, precision: Precision, analysis: Analysis, tiles: list[Box]
) -> Iterator[Layers]:
    if not chain.backbone.spec.reads_blur_field:
        return crossfade.restore_tiles(chain, precision, analysis.toned, tiles)
    if analysis.levels is None:
        analysis.levels = build_pyramid(chain.blur, precision, analysis.toned, analysis.toned_half)
    return coarse_to_fine.restore_tiles(chain, precision, analysis.levels, tiles)


def _finish(chain: Chain, analysis: Analysis, tile: Box, layers: Layers) -> Layers:
    """Run VGPM, and cut the tile out of its context."""
    sharp, _ = chain.vgpm(layers.sharp, analysis.score_table[:, 1])
    _check_drift(layers.toned, sharp)
    inner = tile.within(with_context(tile, analysis.toned.whole))
    return Layers(*map(inner.cut, layers._replace(sharp=sharp)))


def _mix(layers: Layers, options: Options) -> Tensor:
    toned, denoised, sharp = layers
    return toned.lerp(denoised, options.denoise).add(sharp - denoised, alpha=options.deblur)


def _check_drift(toned: Tensor, sharp: Tensor) -> None:
    drift = block_means(sharp - toned, UNIT).abs().mean((1, 2, 3))
    overshoot = sharp.clamp(0, 1).sub_(sharp).abs_().mean((1, 2, 3))
    if known_true((drift + overshoot).max() > MAX_DRIFT):
        raise VarlideError("the result blew up; the weights or the device are at fault")


def _finite(picture: Tensor) -> Tensor:
    if known_true(~picture.sum().isfinite()):
        raise VarlideError("the result is not finite; the weights or the device are at fault")
    return picture
