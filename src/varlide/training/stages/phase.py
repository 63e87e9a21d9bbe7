"""VGPM gets its starting point from synthetic pairs, behind the frozen backbone."""

from typing import NamedTuple

from torch import Tensor

from varlide.models.chain import Chain
from varlide.training.degrade import SCENE_MARGIN
from varlide.training.objective import StepResult
from varlide.training.stages.base import Photos, Stage, capped_psnr, rms_loss
from varlide.training.stages.toned import toned_batch


class Restorations(NamedTuple):
    restored: Tensor
    sharp: Tensor
    blur: Tensor


class PhaseStage(Stage):
    def __init__(self, chain: Chain, photos: Photos, count: int, side: int) -> None:
        super().__init__(chain, photos, count, side)
        self.train_only(chain.vgpm)

    def batch(self, validation: bool) -> Restorations:
        toned = toned_batch(self.chain, self.crops(validation, SCENE_MARGIN))
        restored = self.chain.sharpen(toned.observed, self.precision)
        return Restorations(restored, toned.sharp, self.chain.student(toned.observed)[:, 1])

    def forward(self, batch: Restorations) -> StepResult:
        result, change = self.chain.vgpm(batch.restored, batch.blur)
        gain = capped_psnr(result, batch.sharp) - capped_psnr(batch.restored, batch.sharp)
        figures = {"gain": gain, "phase_change": change.abs().mean()}
        return StepResult(rms_loss(result, batch.sharp), figures, (batch.restored, result, batch.sharp))
