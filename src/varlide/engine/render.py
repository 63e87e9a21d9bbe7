"""From an analysis to restored tiles: denoising, deblurring where it is needed, then the user's strengths."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlide.engine import crossfade
from varlide.engine.analysis import Analysis, toned_smaller
from varlide.engine.deblurring import Deblurred, change_in, deblur, working_factor
from varlide.engine.denoising import CONTEXT, CleanColour, Noisy, clean_colour, denoise, with_clean_colour
from varlide.engine.grid import Layers, by_grid, tiles_over
from varlide.errors import VarlideError
from varlide.models.chain import Chain
from varlide.models.denoiser import COARSE
from varlide.models.precision import Precision
from varlide.ops.colour import luma
from varlide.ops.tiling import Box, assemble, reduced
from varlide.ops.tracing import known_true
from varlide.options import Options

MAX_DRIFT = 0.2
"""Denoising and deblurring keep brightness. A result that moves it this far has blown up."""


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
    one_step = not chain.backbone.spec.separate_strengths
    deblurs = options.deblur > 0 and not one_step and not known_true(~analysis.shake.strength.any())
    if deblurs and analysis.deblurred is None:
        analysis.deblurred = _deblur(chain, precision, analysis)

    cached = {tile: kept[tile] for tile in tiles if kept and tile in kept}
    missing = [tile for tile in tiles if tile not in cached]
    if one_step:
        made = crossfade.restore_tiles(chain, precision, analysis, missing)
    else:
        made = (_denoise_tile(chain, precision, analysis, tile) for tile in missing)
    for tile in tiles:
        layers = cached.pop(tile, None) or next(made)
        if kept is not None:
            kept[tile] = layers
        result = (
            torch.lerp(*layers, options.denoise) if one_step else _partly_denoised(layers, options.denoise)
        )
        if deblurs and analysis.deblurred:
            result = result.add(change_in(analysis.deblurred, tile, layers.denoised), alpha=options.deblur)
        yield tile, _checked(result, layers.toned)


def _deblur(chain: Chain, precision: Precision, analysis: Analysis) -> Deblurred:
    noisy, factor = analysis.noisy, working_factor(analysis.shake)
    if factor > 1:
        noisy = Noisy.of(
            toned_smaller(analysis.half, analysis.tone, factor), reduced(noisy.coarse_original, factor)
        )
    return deblur(chain, precision, noisy, analysis.shake, analysis.score_table[:, 1])


def _colour(chain: Chain, precision: Precision, analysis: Analysis) -> CleanColour:
    if analysis.colour is None:
        small = toned_smaller(analysis.half, analysis.tone, COARSE)
        toned = by_grid(small.whole, 0, small.read)
        # Smeared colours look like blotches, and the backbone takes out a part of the real ones.
        strength = 1 - 0.7 * analysis.shake.shaken[:, None, None, None]
        analysis.colour = clean_colour(chain, precision, toned, analysis.noisy.coarse_original, strength)
    return analysis.colour


def _denoise_tile(chain: Chain, precision: Precision, analysis: Analysis, tile: Box) -> Layers:
    around = tile.grown(CONTEXT) & analysis.toned.whole
    toned, deblurred = analysis.toned.read(around), analysis.deblurred
    if deblurred and deblurred.factor == 1:
        denoised = around.cut(deblurred.denoised)
    else:
        denoised = denoise(chain, precision, analysis.noisy, around, toned)
    denoised = with_clean_colour(denoised, around, _colour(chain, precision, analysis))
    return Layers(*map(tile.within(around).cut, (toned, denoised)))


def _partly_denoised(layers: Layers, strength: float) -> Tensor:
    """Colour noise goes twice as fast, so that half the strength leaves a colourless grain."""
    if strength == 1:
        return layers.denoised
    noise, colour = layers.toned - layers.denoised, min(1, 2 * strength)
    return layers.toned.sub(noise, alpha=colour).add_(luma(noise), alpha=colour - strength)


def _checked(result: Tensor, toned: Tensor) -> Tensor:
    sample = result[..., ::4, :]
    drift = (sample - toned[..., ::4, :]).mean((2, 3)).abs().amax(1)
    overshoot = sample.clamp(0, 1).sub_(sample).abs_().mean((1, 2, 3))
    if known_true((drift + overshoot).max() > MAX_DRIFT):
        raise VarlideError("the result blew up; the weights or the device are at fault")
    return _finite(result)


def _finite(picture: Tensor) -> Tensor:
    if known_true(~picture.sum().isfinite()):
        raise VarlideError("the result is not finite; the weights or the device are at fault")
    return picture
