"""The student assessor: first taught the true darkness and blur, then fitted to a VLM's scores."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from varlide.models.assessor import VIEW
from varlide.models.chain import Chain
from varlide.ops.colour import luma
from varlide.training.degrade import MARGIN, Degraded, degrade
from varlide.training.degrade.motion import LONGEST
from varlide.training.objective import Outcome
from varlide.training.stages.base import Photos, Stage


def truth(degraded: Degraded) -> Tensor:
    """N×2: each picture's mean value, and the mean length of its motion blur in pixels."""
    return torch.stack([degraded.observed.mean((1, 2, 3)), degraded.motion.norm(dim=1).mean((1, 2))], 1)


def _detail(pictures: Tensor) -> Tensor:
    grey = functional.avg_pool2d(luma(pictures), 2)
    return grey.diff(dim=2).abs().mean((1, 2, 3)) + grey.diff(dim=3).abs().mean((1, 2, 3)) + 1e-6


def _compare(scores: Tensor, wanted: Tensor) -> Outcome:
    visibility, blur = functional.smooth_l1_loss(scores, wanted, reduction="none", beta=0.1).mean(0)
    return Outcome(visibility + blur, {"visibility": visibility, "blur": blur})


class TruthStage(Stage):
    """Labels are too dear to teach the student to see, so it learns that from the degradation model."""

    def __init__(self, chain: Chain, photos: Photos, count: int, side: int = VIEW) -> None:
        super().__init__(chain, photos, count, side)
        self.train_only(chain.student)

    def batch(self, validation: bool) -> tuple[Tensor, Tensor]:
        degraded = degrade(self.crops(validation, MARGIN))
        level, length = truth(degraded).unbind(1)
        # Lost detail also tells of defocus, which has no motion.
        lost = 1 - _detail(degraded.blurred) / _detail(degraded.sharp)
        blur = (length.log1p() / math.log1p(LONGEST) + lost / 0.75) / 2
        return degraded.observed, torch.stack([(level / 0.6).sqrt(), blur], 1).clamp(0.02, 0.98)

    def forward(self, batch: tuple[Tensor, Tensor]) -> Outcome:
        views, wanted = batch
        return _compare(self.chain.student(views), wanted)
