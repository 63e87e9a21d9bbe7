"""The deblurring stage, for the pictures that need it: the backbone, the fitted path, and the blend."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.engine.blending import Candidates, blend, deconvolved, stacked
from varlide.engine.coarse_to_fine import build_pyramid, sharpen
from varlide.engine.denoising import CONTEXT, Noisy, denoise
from varlide.engine.grid import UNIT, by_grid
from varlide.engine.motion import estimate_motion
from varlide.engine.shake import SOFT_EDGES, Shake
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.colour import luma
from varlide.ops.focus import sharpest_edge_width
from varlide.ops.nonblind import Deconvolved, without_psf
from varlide.ops.tiling import Box, enlarged, reduced
from varlide.ops.tracing import branch, known_true

SMALLEST_FIT = 64
LONG_SHAKE = 24.0
"""A shake of this length at the judged size may be beyond repair."""
MOVED_DETAIL = 0.03
"""Where deblurring changes the picture by more, the finer octaves hold the blur's trails, and are dropped."""


class Deblurred(NamedTuple):
    """A whole picture at its working size."""

    factor: int
    """How many times smaller that is."""
    denoised: Tensor
    change: Tensor
    """What deblurring adds to `denoised`."""
    beyond_repair: bool = False


def working_factor(shake: Shake) -> int:
    """A large photo is deblurred at twice its judged size. A shake that shows there left nothing finer."""
    return max(1, shake.factor // 2)


def deblur(chain: Chain, precision: Precision, noisy: Noisy, shake: Shake, blur_score: Tensor) -> Deblurred:
    """`noisy` is the picture at its working size."""
    factor, whole = working_factor(shake), noisy.toned.whole
    toned = by_grid(whole, 0, noisy.toned.read)
    denoised = by_grid(whole, CONTEXT, lambda box: denoise(chain, precision, noisy, box, box.cut(toned)))
    motion = shake.motion if shake.factor == factor else estimate_motion(chain.blur, precision, toned)
    sharp = sharpen(chain, precision, build_pyramid(chain.blur, precision, toned, motion), blur_score)
    candidates = Candidates(toned, denoised, sharp)
    result = blend(chain, precision, candidates, _deconvolved(candidates, shake, blur_score))

    failed = _still_shaken(denoised, result, shake)
    strength = shake.strength * ~failed[:, None, None, None]
    by_pixel = functional.interpolate(strength, scale_factor=UNIT * shake.factor // factor, mode="bilinear")
    change = (result - denoised).mul_(whole.cut(by_pixel))
    # An exported graph skips all that this takes for an unshaken batch.
    change = branch(shake.strength.any(), lambda: change, torch.zeros_like(denoised))
    return Deblurred(factor, denoised, change, known_true(failed[0]))


def _deconvolved(candidates: Candidates, shake: Shake, blur_score: Tensor) -> Deconvolved:
    """A path is fitted where the whole picture is blurred. An exported graph fits none."""
    everywhere = shake.shaken.maximum(shake.soft) > 0
    if not known_true(everywhere.any()) or min(candidates.toned.shape[2:]) < SMALLEST_FIT:
        return without_psf(candidates.sharp)
    lengths = shake.lengths / working_factor(shake)
    return stacked(
        deconvolved(one, lengths[index].item(), blur_score[index].item())
        if everywhere[index]
        else without_psf(one.sharp)
        for index, one in enumerate(candidates.each())
    )


def _still_shaken(denoised: Tensor, result: Tensor, shake: Shake) -> Tensor:
    """N: whether a long shake has left even the sharpest edges soft, and hardly narrower than they were."""
    long = (shake.lengths > LONG_SHAKE * shake.factor) & (shake.shaken > 0)
    if not known_true(long.any()):
        return torch.zeros_like(long)
    factor = shake.factor // working_factor(shake)
    before, after = (sharpest_edge_width(reduced(luma(picture), factor)) for picture in (denoised, result))
    return long & (after > SOFT_EDGES[1]) & (after > 0.85 * before)


def change_in(deblurred: Deblurred, tile: Box, denoised: Tensor) -> Tensor:
    """What deblurring adds to a `denoised` tile of the full-size picture."""
    factor = deblurred.factor
    if factor == 1:
        return tile.cut(deblurred.change)
    around = tile.shrunk(factor).grown(8) & Box.of(deblurred.change)
    change, inner = around.cut(deblurred.change), tile.within(around.enlarged(factor))
    moved = functional.avg_pool2d(luma(change.square()), 5, 1, 2, count_include_pad=False)
    dropped = moved / (moved + MOVED_DETAIL**2)
    # Only luma is swapped for the coarse one, whose colour has not been cleaned.
    grey = luma(around.cut(deblurred.denoised))
    coarse = enlarged(torch.cat([change + dropped * grey, dropped], dim=1), factor)
    return torch.addcmul(inner.cut(coarse[:, :3]), inner.cut(coarse[:, 3:]), luma(denoised), value=-1)
