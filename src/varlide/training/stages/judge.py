"""The judge learns where the frozen blur estimator is fooled, from the same photos still and moved."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from varlide.models.chain import Chain
from varlide.models.judge import cell_features
from varlide.ops.colour import luma
from varlide.ops.deconvolution import CELL
from varlide.ops.tiling import block_means, halve
from varlide.training.degrade import SCENE_MARGIN, Faults
from varlide.training.objective import StepResult
from varlide.training.replay import ReplayBuffer
from varlide.training.stages.base import Photos, Stage
from varlide.training.stages.toned import toned_batch

MOVED = Faults(motion=0.95, foreground=0.25, darkness=0.5)
STILL = Faults(motion=0, defocus=0.25, darkness=0.4)


class JudgeStage(Stage):
    replayable = False

    def __init__(self, chain: Chain, photos: Photos, count: int, side: int) -> None:
        super().__init__(chain, Photos(photos.training.with_charts(0.1), photos.held_out), count, side)
        self.train_only(chain.judge)
        self.buffer = ReplayBuffer(lambda: self._generate(False), 1024 * count, uses=128)

    def _generate(self, validation: bool) -> list[Tensor]:
        corpus, count, side = self.photos[validation], max(1, self.count // 12), self.side + 2 * SCENE_MARGIN
        batches = [toned_batch(self.chain, corpus.crops(count, side), faults) for faults in (MOVED, STILL)]
        # As they are, since the degradation model puts lamps and noise in most pictures.
        halves = [halve(batch.observed) for batch in batches] + [halve(corpus.crops(count, self.side))]
        lengths = torch.cat([batch.motion.norm(dim=1, keepdim=True) for batch in batches])
        moved = block_means((lengths - 1).div(2).clamp(0, 1), CELL // 4)
        moved = torch.cat([moved, torch.zeros_like(moved[:count])])
        half = torch.cat(halves)
        logits = self.chain.blur.estimate(half, self.precision)[1]
        return [cell_features(self.chain.blur, luma(half), logits), moved]

    def batch(self, validation: bool) -> Sequence[Tensor]:
        return self._generate(True) if validation else self.buffer.draw(self.count)

    def forward(self, batch: Sequence[Tensor]) -> StepResult:
        features, moved = batch
        odds = self.chain.judge(features)
        # Two pictures in three are still. With this weight, a cell that shows nothing has even odds.
        loss = functional.binary_cross_entropy_with_logits(odds, moved, pos_weight=odds.new_tensor(2.5))
        return StepResult(loss, {"accuracy": ((odds > 0) == (moved > 0.5)).float().mean()})
