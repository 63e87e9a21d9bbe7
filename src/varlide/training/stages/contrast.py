"""VICM's statistics head learns the curves' shape, at the exposure that the convolutions predict."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.evaluation.metrics import match_exposure
from varlide.models.chain import Chain
from varlide.models.vicm import CurveParameters, overview_features, statistics_of
from varlide.ops.tone import apply_tone
from varlide.training.objective import StepResult
from varlide.training.replay import Sample
from varlide.training.stages.base import Photos, capped_psnr
from varlide.training.stages.exposure import CurveStage, shape_loss

STATISTICS_NOISE = 0.15
"""Noise on the statistics, whose fine differences do not carry over to real cameras."""
STEPS_NOISE = 0.35
"""Noise on n_v. Were it exact, the head would learn to copy the convolutions."""


class ContrastStage(CurveStage):
    def __init__(self, chain: Chain, photos: Photos, count: int) -> None:
        super().__init__(chain, photos, count)
        self.train_only(chain.vicm.second)

    def prepared(self, overview: Tensor, visibility: Tensor) -> Sample:
        return statistics_of(overview), *self.chain.vicm.predict(overview_features(overview), visibility)

    def forward(self, batch: Sample) -> StepResult:
        dark, target, dimmed, statistics, *first = batch
        predicted = CurveParameters(*first)
        if torch.is_grad_enabled():
            statistics = statistics + STATISTICS_NOISE * torch.randn_like(statistics)
            predicted = predicted._replace(
                steps=predicted.steps * (STEPS_NOISE * torch.randn_like(predicted.steps)).exp()
            )
        shape = self.chain.vicm.second(statistics, predicted.steps)

        def toned(parameters: CurveParameters) -> Tensor:
            return apply_tone(dark, self.chain.vicm.curves(parameters).tone)

        tone = self.chain.vicm.curves(predicted._replace(shape=shape)).tone
        alone = apply_tone(dark, tone)
        with torch.no_grad():
            before, both = toned(predicted), toned(predicted.averaged_with(shape))
        level = functional.l1_loss(alone.mean((1, 2, 3)), before.mean((1, 2, 3)))
        results = {"first": before, "second": alone, "both": both}
        matched = {name: match_exposure(result, target) for name, result in results.items()}
        figures = {f"psnr_m_{name}": capped_psnr(result, target) for name, result in matched.items()}
        loss = shape_loss(matched["second"], target, tone, dimmed) + 0.7 * level
        return StepResult(loss, figures | {"level": level}, (dark, both, target))
