"""The blur estimator on a whole picture, in pieces that bound its memory."""

from typing import NamedTuple

from torch import Tensor

from varlide.engine.view import PIECE
from varlide.models.blur import ESTIMATE_CONTEXT, FILTER_CONTEXT, BlurEstimator, BlurField
from varlide.models.precision import Precision
from varlide.ops.deconvolution import CELL
from varlide.ops.tiling import Box, by_tiles, halve, pad_to_multiple


class Motion(NamedTuple):
    half: Tensor
    """The picture as the estimator reads it: half as large, and padded to whole cells."""
    embedding: Tensor
    logits: Tensor


def estimate_motion(estimator: BlurEstimator, precision: Precision, picture: Tensor) -> Motion:
    half = pad_to_multiple(halve(picture), CELL)
    cells = Box.of(half).shrunk(CELL)

    def piece(box: Box) -> list[Tensor]:
        around = box.grown(ESTIMATE_CONTEXT) & cells
        parts = estimator.estimate(around.enlarged(CELL).cut(half), precision)
        return [box.within(around).cut(part) for part in parts]

    return Motion(half, *by_tiles(cells, PIECE // CELL, piece))


def blur_field(estimator: BlurEstimator, precision: Precision, motion: Motion) -> BlurField:
    cells = Box.of(motion.logits)

    def piece(box: Box) -> list[Tensor]:
        around = box.grown(FILTER_CONTEXT) & cells
        half = around.enlarged(CELL).cut(motion.half)
        field = estimator.deconvolve(half, around.cut(motion.embedding), around.cut(motion.logits), precision)
        return list(field.cut(box.within(around)))

    return BlurField(*by_tiles(cells, PIECE // CELL, piece))
