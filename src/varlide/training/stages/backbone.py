"""The backbone learns to undo the degradation model, behind the real curves."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from varlide.models.blur import BlurField
from varlide.models.chain import Chain
from varlide.models.compact import Compact, Restored
from varlide.models.tokenizer import token_target
from varlide.ops.deconvolution import CELL
from varlide.ops.tiling import Box, halve, pad_to_multiple, to_windows
from varlide.training.degrade import SCENE_MARGIN, Faults
from varlide.training.objective import StepResult
from varlide.training.replay import ReplayBuffer, Sample, each_changed
from varlide.training.stages.base import Photos, Stage, capped_psnr, fidelity_loss
from varlide.training.stages.blur import Halves, blur_loss
from varlide.training.stages.toned import Toned, toned_batch

SHAKEN = Faults(motion=0.92, hand=0.3)
"""The judge sends it few pictures that are still."""


def token_losses(backbone: Compact, restored: Restored, target: Tensor) -> tuple[Tensor, Tensor]:
    """Each scale's target is the residual after the model's own earlier tokens: no teacher forcing."""
    prediction, window, nearest = restored.prediction, backbone.window, backbone.tokenizer.quantiser.nearest
    with torch.no_grad():
        latent = to_windows(pad_to_multiple(backbone.tokenizer.encode(target), window), window)
        residuals = [latent, *(latent - partial_sum for partial_sum in prediction.sums[:-1])]
        tokens = torch.cat([nearest(residual, scale) for scale, residual in enumerate(residuals)], dim=1)
    entropy = functional.cross_entropy(torch.cat(prediction.logits, dim=1).flatten(0, 1), tokens.flatten())
    return entropy, functional.l1_loss(restored.latent, latent)


def backbone_loss(
    backbone: Compact, restored: Restored, observed: Tensor, blurred: Tensor, sharp: Tensor
) -> StepResult:
    picture = fidelity_loss(restored.sharp, sharp)
    denoising = functional.l1_loss(restored.denoised, blurred)
    entropy, latent = token_losses(backbone, restored, token_target(observed, blurred, sharp))
    figures = {
        "psnr": capped_psnr(restored.sharp, sharp),
        "psnr_input": capped_psnr(observed, sharp),
        "psnr_denoised": capped_psnr(restored.denoised, blurred),
        "entropy": entropy,
        "lambda": backbone.transformer.mix,
    }
    loss = picture + 0.3 * denoising + 0.001 * entropy + 0.02 * latent
    return StepResult(loss, figures, (observed, restored.sharp, sharp))


class BackboneStage(Stage):
    """For a GPU: fresh pictures at each step. `with_estimator` lets the blur estimator learn too."""

    def __init__(self, chain: Chain, photos: Photos, count: int, side: int, with_estimator: bool) -> None:
        super().__init__(chain, Photos(photos.training.with_charts(), photos.held_out), count, side)
        self.train_only(chain.backbone)
        chain.blur.requires_grad_(with_estimator)
        chain.backbone.tokenizer.requires_grad_(False)
        self.toned_batch: Callable[[Chain, Tensor, Faults], Toned] = toned_batch
        self.restore: Callable[[Tensor, BlurField], Restored] = chain.backbone.forward

    def compile_steps(self) -> None:
        self.toned_batch = torch.compile(toned_batch, dynamic=False)
        self.restore = torch.compile(self.restore, dynamic=False)

    def batch(self, validation: bool) -> Toned:
        photos = self.photos[validation].detailed_crops(self.count, self.side + 2 * SCENE_MARGIN)
        return self.toned_batch(self.chain, photos, SHAKEN)

    def forward(self, batch: Toned) -> StepResult:
        halves = Halves(halve(batch.observed), halve(batch.sharp), batch.motion)
        field, logits = self.chain.blur(halves.observed, self.precision)
        with self.precision.fast():
            restored = self.restore(batch.observed, field)
        blur = blur_loss(halves, logits, field.correction)
        backbone = backbone_loss(self.chain.backbone, restored, *batch[:3])
        return StepResult(backbone.loss + blur.loss, backbone.figures | blur.figures, backbone.pictures)


class PooledBackboneStage(Stage):
    """For a CPU: the blur estimator is frozen, and each picture and its field serve several crops."""

    replayable = False
    SPARE_CELLS = 2

    def __init__(self, chain: Chain, photos: Photos, count: int, side: int) -> None:
        photos = Photos(photos.training.with_charts(), photos.held_out)
        super().__init__(chain, photos, min(16, 4 * count), side + self.SPARE_CELLS * 2 * CELL)
        self.drawn, self.cells = count, side // (2 * CELL)
        self.buffer = ReplayBuffer(
            lambda: self._generate(validation=False), uses=10, size=min(48 * count, 256 + count)
        )
        self.train_only(chain.backbone)
        chain.backbone.tokenizer.requires_grad_(False)

    def _generate(self, validation: bool) -> Sample:
        toned = toned_batch(self.chain, self.crops(validation, SCENE_MARGIN), SHAKEN)
        return *toned[:3], *self.chain.blur(halve(toned.observed), self.precision)[0]

    def _cut(self, sample: Sample) -> Sample:
        left, top = torch.randint(self.SPARE_CELLS + 1, (2,)).tolist()
        cells = Box(left, top, left + self.cells, top + self.cells)
        return *map(cells.enlarged(2 * CELL).cut, sample[:3]), *BlurField(*sample[3:]).cut(cells)

    def batch(self, validation: bool) -> Sample:
        if validation:
            return self._generate(validation)
        return each_changed(self.buffer.draw(self.drawn), self._cut)

    def forward(self, batch: Sample) -> StepResult:
        with self.precision.fast():
            restored = self.chain.backbone(batch[0], BlurField(*batch[3:]))
        return backbone_loss(self.chain.backbone, restored, *batch[:3])
