"""The blur stage: the toned picture at halving sizes, each with its estimated motion."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from varlide.engine.source import Source
from varlide.engine.view import PIECE
from varlide.models.blur import ESTIMATE_CONTEXT, FILTER_CONTEXT, BlurEstimator, BlurField
from varlide.models.precision import Precision
from varlide.ops.deconvolution import CELL
from varlide.ops.tiling import Box, by_tiles, halve, pad_to_multiple
from varlide.ops.tracing import known_true

MIN_LEVEL_SIDE = 256
MAX_LEVELS = 4
LONG_MOTION = 16.0
"""A motion longer than this, in a level's own pixels, is too long for the next finer level."""


class Level(NamedTuple):
    picture: Source
    blur: BlurField
    weight: Tensor
    """N×1×rows×columns, by cell: the blend weight of this level's result in the next finer level's."""


def build_pyramid(
    estimator: BlurEstimator, precision: Precision, picture: Source, half_size: Source
) -> list[Level]:
    """The full-size level, then each coarser one that a long motion calls for."""
    half = by_tiles(half_size.whole, PIECE, lambda box: [half_size.read(box)])[0]
    embedding, logits = estimate_motion(estimator, precision, half)
    weight = _long_motion_weight(estimator, logits)
    levels = [Level(picture, deconvolve(estimator, precision, half, embedding, logits), weight)]
    while len(levels) < MAX_LEVELS and min(half.shape[2:]) >= MIN_LEVEL_SIDE and not _all_zero(weight):
        picture, half = Source.of_tensor(half), halve(half)
        embedding, logits = estimate_motion(estimator, precision, half)
        # A motion that is long at one level looks long at each finer one. A repeating pattern need not.
        weight = halve(weight) * _long_motion_weight(estimator, logits)
        if not _all_zero(weight):
            levels.append(Level(picture, deconvolve(estimator, precision, half, embedding, logits), weight))
    return levels


def estimate_motion(estimator: BlurEstimator, precision: Precision, half: Tensor) -> list[Tensor]:
    """`BlurEstimator.estimate` in pieces, which bound its memory."""
    cells = Box.of(half).shrunk(CELL)

    def piece(box: Box) -> list[Tensor]:
        around = box.grown(ESTIMATE_CONTEXT) & cells
        return [box.within(around).cut(part) for part in estimator.estimate(_pixels(half, around), precision)]

    return by_tiles(cells, PIECE // CELL, piece)


def deconvolve(
    estimator: BlurEstimator, precision: Precision, half: Tensor, embedding: Tensor, logits: Tensor
) -> BlurField:
    """`BlurEstimator.deconvolve` in pieces."""
    cells = Box.of(logits)

    def piece(box: Box) -> list[Tensor]:
        around = box.grown(FILTER_CONTEXT) & cells
        field = estimator.deconvolve(
            _pixels(half, around), around.cut(embedding), around.cut(logits), precision
        )
        return list(field.cut(box.within(around)))

    return BlurField(*by_tiles(cells, PIECE // CELL, piece))


def _pixels(half: Tensor, cells: Box) -> Tensor:
    return pad_to_multiple(cells.enlarged(CELL).cut(half), CELL)


def _long_motion_weight(estimator: BlurEstimator, logits: Tensor) -> Tensor:
    """1 where a cell and its neighbours agree on a long motion, and 0 where they do not."""
    long = estimator.probability_longer(logits, LONG_MOTION)
    agreed = functional.avg_pool2d(functional.pad(long, (1, 1, 1, 1), mode="replicate"), 3, stride=1)
    return ((agreed - 0.4) / 0.3).clamp(0, 1)


def _all_zero(weight: Tensor) -> bool:
    return known_true(~weight.any())
