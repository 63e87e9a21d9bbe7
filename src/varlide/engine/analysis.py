"""What is decided once for a whole picture: its scores, its curves and its blur."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.engine.source import Source
from varlide.engine.view import PIECE, halved, view_of
from varlide.models.assessor import Scores
from varlide.models.blur import ESTIMATE_CONTEXT, FILTER_CONTEXT, BlurEstimator, BlurField
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.models.vicm import overview_of
from varlide.ops.deconvolution import CELL
from varlide.ops.tiling import Box, by_tiles, halve, pad_to_multiple
from varlide.ops.tone import Tone, apply_tone
from varlide.options import Exposure

Assessor = Callable[[Tensor], Tensor]

SMALLEST_LEVEL = 256
MOST_LEVELS = 4
LONG_MOTION = 16.0
"""A motion longer than this, in a level's own pixels, is too long for the next finer level."""


class Level(NamedTuple):
    """The toned picture at one size. Each level is half as large as the one before."""

    source: Source
    blur: Callable[[], BlurField]
    """Deconvolved at the first call, which a level with no say never gets."""
    say: Tensor
    """N×1×rows×columns: how far each cell overrules the finer level."""


@dataclass(frozen=True)
class Analysis:
    score_table: Tensor
    """N×2: visibility and blur."""
    tone: Tone
    toned: Source
    levels: Callable[[], list[Level]]
    """Worked out at the first call: exposure alone does not need them."""

    @property
    def scores(self) -> Scores:
        return Scores(*self.score_table[0].tolist())


def _toned(source: Source, tone: Tone) -> Source:
    return Source(source.whole, lambda box: apply_tone(source.read(box), tone, box, source.whole))


def _level(estimator: BlurEstimator, precision: Precision, source: Source, half: Tensor) -> Level:
    cells = Box.of(half).shrunk(CELL)

    def pixels(box: Box) -> Tensor:
        return pad_to_multiple(box.enlarged(CELL).cut(half), CELL)

    def estimate(box: Box) -> list[Tensor]:
        around = box.grown(ESTIMATE_CONTEXT) & cells
        return [box.within(around).cut(part) for part in estimator.estimate(pixels(around), precision)]

    def deconvolve(box: Box) -> list[Tensor]:
        around = box.grown(FILTER_CONTEXT) & cells
        field = estimator.deconvolve(pixels(around), around.cut(embedding), around.cut(logits), precision)
        return list(field.cut(box.within(around)))

    embedding, logits = by_tiles(cells, PIECE // CELL, estimate)
    long = estimator.probability_longer(logits, LONG_MOTION)
    agreed = functional.avg_pool2d(functional.pad(long, (1, 1, 1, 1), mode="replicate"), 3, stride=1)
    field = cache(lambda: BlurField(*by_tiles(cells, PIECE // CELL, deconvolve)))
    return Level(source, field, ((agreed - 0.4) / 0.3).clamp(0, 1))


def _pyramid(estimator: BlurEstimator, precision: Precision, toned: Source, half: Source) -> list[Level]:
    picture = by_tiles(half.whole, PIECE, lambda box: [half.read(box)])[0]
    levels = [_level(estimator, precision, toned, picture)]
    while len(levels) < MOST_LEVELS and min(picture.shape[2:]) >= SMALLEST_LEVEL:
        # A motion that is long at one level looks long at each finer one. A repeating pattern need not.
        possible = halve(levels[-1].say)
        if not torch.compiler.is_exporting() and not possible.any():
            break
        source, picture = Source.of_tensor(picture), halve(picture)
        level = _level(estimator, precision, source, picture)
        levels.append(level._replace(say=level.say * possible))
    return levels


def analyse(
    chain: Chain,
    assessor: Assessor,
    precision: Precision,
    source: Source,
    exposure: Exposure,
    previous: Analysis | None = None,
    inertia: float = 0.0,
) -> Analysis:
    half = halved(source)
    view, stretched = view_of(source, half)
    scores = assessor(view)
    tone = chain.vicm(overview_of(view), scores[:, 0]).tone
    tone = tone._replace(rows=torch.where(stretched, tone.rows.mean((2, 3), keepdim=True), tone.rows))
    if exposure == "off":
        tone = tone.faded(0.0)
    elif exposure != "auto":
        tone = tone.aimed(view[..., ::2, ::2], exposure)
    if previous is not None:
        scores = scores.lerp(previous.score_table, inertia)
        tone = Tone(*(now.lerp(before, inertia) for now, before in zip(tone, previous.tone, strict=True)))
    toned, toned_half = _toned(source, tone), _toned(Source.of_tensor(half), tone)
    return Analysis(scores, tone, toned, cache(lambda: _pyramid(chain.blur, precision, toned, toned_half)))
