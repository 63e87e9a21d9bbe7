"""VICM's second opinion learns to shape the curves alone, at the exposure that the first has chosen."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.evaluation.metrics import match_exposure
from varlide.models.chain import Chain
from varlide.models.vicm import Judgement, SecondOpinion, describe, statistics_of
from varlide.ops.tone import apply_tone
from varlide.training.objective import Outcome
from varlide.training.pool import Sample
from varlide.training.stages.base import Photos, capped_psnr
from varlide.training.stages.exposure import CurveStage, shape_loss

JITTER = 0.15
"""Noise on the statistics, whose fine differences do not carry over to real cameras."""
DOUBT = 0.35
"""Noise on n_v. Were it exact, the second opinion would learn to repeat the first."""


class ContrastStage(CurveStage):
    def __init__(self, chain: Chain, photos: Photos, count: int, second: SecondOpinion) -> None:
        super().__init__(chain, photos, count)
        self.second = second
        self.train_only(second)

    def prepared(self, overview: Tensor, visibility: Tensor) -> Sample:
        return statistics_of(overview), *self.chain.vicm.first_opinion(describe(overview), visibility)

    def forward(self, batch: Sample) -> Outcome:
        dark, target, dimmed, statistics, *first = batch
        judged = Judgement(*first)
        if torch.is_grad_enabled():
            statistics = statistics + JITTER * torch.randn_like(statistics)
            judged = judged._replace(steps=judged.steps * (DOUBT * torch.randn_like(judged.steps)).exp())
        shape = self.second(statistics, judged.steps)

        def toned(judgement: Judgement) -> Tensor:
            return apply_tone(dark, self.chain.vicm.curves(judgement).tone)

        tone = self.chain.vicm.curves(judged._replace(shape=shape)).tone
        alone = apply_tone(dark, tone)
        with torch.no_grad():
            before, both = toned(judged), toned(judged.seconded(shape))
        level = functional.l1_loss(alone.mean((1, 2, 3)), before.mean((1, 2, 3)))
        results = {"first": before, "second": alone, "both": both}
        matched = {name: match_exposure(result, target) for name, result in results.items()}
        figures = {f"psnr_m_{name}": capped_psnr(result, target) for name, result in matched.items()}
        loss = shape_loss(matched["second"], target, tone, dimmed) + 0.7 * level
        return Outcome(loss, figures | {"level": level}, (dark, both, target))
