"""What is decided once for a whole picture, so that any region of it renders like the whole."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from varlide.engine.deblurring import Deblurred
from varlide.engine.denoising import CleanColour, Noisy
from varlide.engine.shake import Shake, judge_shake, judged_factor
from varlide.engine.source import Source
from varlide.engine.toning import choose_tone, scores_of, toned
from varlide.engine.view import halved, view_of
from varlide.models.assessor import Scores
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.local_tone import LocalTone
from varlide.ops.tiling import halve, reduced
from varlide.options import Options

Assessor = Callable[..., Tensor]
BEYOND_REPAIR = "the shake is beyond repair, so the picture was only denoised"


@dataclass
class Analysis:
    """The last two fields are filled in by the first render that needs them."""

    score_table: Tensor
    """N×2: visibility and blur."""
    tone: LocalTone
    shake: Shake
    noisy: Noisy
    half: Tensor
    """The original at half its size."""
    colour: CleanColour | None = None
    deblurred: Deblurred | None = None

    @property
    def scores(self) -> Scores:
        return Scores(*self.score_table[0].tolist())

    @property
    def toned(self) -> Source:
        return self.noisy.toned

    @property
    def notes(self) -> list[str]:
        """What a user should know about the renders so far."""
        return [BEYOND_REPAIR] if self.deblurred and self.deblurred.beyond_repair else []


def toned_smaller(half: Tensor, tone: LocalTone, factor: int) -> Source:
    """The toned picture, 2 or more times smaller."""
    return toned(Source.of_tensor(reduced(half, factor // 2)), tone)


def analyse(
    chain: Chain,
    precision: Precision,
    assessor: Assessor | None,
    source: Source,
    options: Options,
    previous: Analysis | None = None,
    inertia: float = 0.0,
) -> Analysis:
    """Choose the picture's tone, then judge its shake and measure its noise.

    An `assessor` gives both scores. Without one, the student gives v and the judge b.
    The scores and the tone keep the share `inertia` of the `previous` frame's.
    """
    half, whole = halved(source), source.whole
    view = view_of(source, half)
    visibility, blur = scores_of(assessor or chain.student, view.pixels).unbind(1)
    tone = choose_tone(chain, view, visibility, options, previous.tone if previous else None, inertia)

    full, factor = toned(source, tone), judged_factor(whole)
    judged = full if factor == 1 else toned_smaller(half, tone, factor)
    picture = judged.read(judged.whole)
    if factor == 1:
        full = Source.of_tensor(picture)
    shake = judge_shake(chain, precision, picture, factor, previous.shake if previous else None)

    scores = torch.stack([visibility, blur if assessor else shake.score], dim=1)
    if previous is not None:
        scores = scores.lerp(previous.score_table, inertia)
    return Analysis(scores, tone, shake, Noisy.of(full, halve(half)), half)
