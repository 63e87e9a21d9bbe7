"""The backbone stage: a picture at halving sizes, each correcting the next finer where blur is long."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from varlide.engine.grid import UNIT, by_grid
from varlide.engine.motion import Motion, blur_field, estimate_motion
from varlide.models.blur import BlurEstimator
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.tiling import Box, double, halve, pad_to_multiple
from varlide.ops.tracing import branch, known_true

MIN_LEVEL_SIDE = 256
MAX_LEVELS = 4
LONG_MOTION = 16.0
"""A motion longer than this, in a level's own pixels, is too long for the next finer level."""


class Level(NamedTuple):
    picture: Tensor
    motion: Motion
    weight: Tensor
    """N×1×rows×columns, by cell: the blend weight of this level's result in the next finer level's."""


def build_pyramid(
    estimator: BlurEstimator, precision: Precision, picture: Tensor, motion: Motion
) -> list[Level]:
    """The picture's own level, then each coarser one that a long motion calls for."""
    weight = _long_motion_weight(estimator, motion.logits)
    levels = [Level(picture, motion, weight)]
    while len(levels) < MAX_LEVELS and min(picture.shape[2:]) >= 2 * MIN_LEVEL_SIDE and not _all_zero(weight):
        picture = Box.of(picture).shrunk(2).cut(motion.half)
        motion = estimate_motion(estimator, precision, picture)
        # A motion that is long at one level looks long at each finer one. A repeating pattern need not.
        weight = halve(weight) * _long_motion_weight(estimator, motion.logits)
        if not _all_zero(weight):
            levels.append(Level(picture, motion, weight))
    return levels


def sharpen(chain: Chain, precision: Precision, levels: list[Level], blur_score: Tensor) -> Tensor:
    """The backbone's result for the first level, and VGPM's after it."""
    sharp, weight = _restore_level(chain, precision, levels[-1]), levels[-1].weight
    for level in reversed(levels[:-1]):
        sharp, weight = _blend(_restore_level(chain, precision, level), sharp, weight), level.weight
    return by_grid(
        Box.of(sharp), UNIT, lambda box: chain.vgpm(pad_to_multiple(box.cut(sharp), UNIT), blur_score)[0]
    )


def _restore_level(chain: Chain, precision: Precision, level: Level) -> Tensor:
    field = blur_field(chain.blur, precision, level.motion)

    def restore(box: Box) -> Tensor:
        with precision.fast():
            return chain.backbone(
                pad_to_multiple(box.cut(level.picture), UNIT), field.cut(box.shrunk(UNIT))
            ).sharp

    return by_grid(Box.of(level.picture), UNIT, restore)


def _blend(sharp: Tensor, coarser: Tensor, weight: Tensor) -> Tensor:
    """Where the blur is long, take all but the finest octave from the coarser level."""

    def blended() -> Tensor:
        by_pixel = Box.of(coarser).cut(functional.interpolate(weight, scale_factor=UNIT, mode="bilinear"))
        return sharp + Box.of(sharp).cut(double((coarser - halve(sharp)) * by_pixel))

    return branch(weight.any(), blended, sharp)


def _long_motion_weight(estimator: BlurEstimator, logits: Tensor) -> Tensor:
    """1 where a cell and its neighbours agree on a long motion, and 0 where they do not."""
    long = estimator.probability_longer(logits, [LONG_MOTION])
    agreed = functional.avg_pool2d(functional.pad(long, (1, 1, 1, 1), mode="replicate"), 3, stride=1)
    return ((agreed - 0.4) / 0.3).clamp(0, 1)


def _all_zero(weight: Tensor) -> bool:
    return known_true(~weight.any())
