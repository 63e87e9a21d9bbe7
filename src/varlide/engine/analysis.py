"""What is decided once for a whole picture, so that any region of it renders like the whole."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from varlide.engine.pyramid import Level
from varlide.engine.source import Source
from varlide.engine.toning import choose_tone, scores_of, toned
from varlide.engine.view import halved, view_of
from varlide.models.assessor import Scores
from varlide.models.chain import Chain
from varlide.ops.local_tone import LocalTone
from varlide.options import Options

Assessor = Callable[..., Tensor]


@dataclass
class Analysis:
    score_table: Tensor
    """N×2: visibility and blur."""
    tone: LocalTone
    toned: Source
    toned_half: Source
    levels: list[Level] | None = None
    """The blur pyramid. The first render that needs it fills it in: a change of exposure alone does not."""

    @property
    def scores(self) -> Scores:
        return Scores(*self.score_table[0].tolist())


def analyse(
    chain: Chain,
    assessor: Assessor,
    source: Source,
    options: Options,
    previous: Analysis | None = None,
    inertia: float = 0.0,
) -> Analysis:
    """Score the picture and choose its tone. Both keep the share `inertia` of the `previous` frame's."""
    half = halved(source)
    view = view_of(source, half)
    scores = scores_of(assessor, view.pixels)
    tone = choose_tone(chain, view, scores[:, 0], options, previous.tone if previous else None, inertia)
    if previous is not None:
        scores = scores.lerp(previous.score_table, inertia)
    return Analysis(scores, tone, toned(source, tone), toned(Source.of_tensor(half), tone))
