"""The blur estimator learns the degradation model's motions, and how hard to deconvolve."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.models.chain import Chain
from varlide.ops.deconvolution import CELL, REACH
from varlide.ops.tiling import halve, to_windows
from varlide.training.degrade import SCENE_MARGIN
from varlide.training.objective import StepResult
from varlide.training.replay import ReplayBuffer, Sample, each_changed
from varlide.training.stages.base import Photos, Stage, capped_psnr, rms_loss
from varlide.training.stages.toned import toned_batch

MOVING_WEIGHT = 12


class Halves(NamedTuple):
    observed: Tensor
    sharp: Tensor
    motion: Tensor


def motion_loss(logits: Tensor, motion: Tensor) -> Tensor:
    """The cross-entropy of each cell's distribution against the motions within it.

    Where still and moving things share a cell, the moving count more, since only they need deconvolving.
    """
    samples = torch.where(motion[:, 1:] < 0, -motion, motion) / 2
    samples = samples / (samples.abs().amax(1, keepdim=True) / REACH).clamp(min=1)
    across, down = to_windows(samples, CELL // 4).unbind(-1)
    places = torch.stack([across / REACH, 2 * down / REACH - 1], dim=-1)[:, None]
    log_probabilities = logits.permute(0, 2, 3, 1).log_softmax(-1).reshape(len(places), 1, REACH + 1, -1)
    at_truth = functional.grid_sample(log_probabilities, places, padding_mode="border", align_corners=True)[
        :, 0, 0
    ]
    weights = 1 + MOVING_WEIGHT * (across.hypot(down) / 4 - 0.5).clamp(0, 1)
    return -(at_truth * weights / weights.mean(1, keepdim=True)).mean()


def blur_loss(batch: Halves, logits: Tensor, correction: Tensor) -> StepResult:
    """`correction` may be that of the first few pictures only."""
    observed, sharp = batch.observed[: len(correction)], batch.sharp[: len(correction)]
    view, motion = observed + correction[:, :3], motion_loss(logits, batch.motion)
    figures = {"motion": motion, "view_gain": capped_psnr(view, sharp) - capped_psnr(observed, sharp)}
    return StepResult(0.2 * rms_loss(view, sharp) + 0.004 * motion, figures, (observed, view, sharp))


def _augmented(sample: Sample) -> Sample:
    """One of a sample's eight flips and turns, which its motion follows."""
    *pictures, motion = sample
    mirror, flip, transpose = (torch.rand(3) < 0.5).tolist()
    axes = [axis for axis, chosen in ((3, mirror), (2, flip)) if chosen]
    across, down = motion.flip(axes).split(1, dim=1)
    vector = [across if mirror == flip else -across, down]
    turned = (*(picture.flip(axes) for picture in pictures), torch.cat(vector[:: -1 if transpose else 1], 1))
    return tuple(part.mT for part in turned) if transpose else turned


class BlurStage(Stage):
    """Pre-trains the estimator, at a tenth of the cost of training it with the backbone."""

    replayable = False

    def __init__(self, chain: Chain, photos: Photos, count: int, side: int) -> None:
        super().__init__(chain, Photos(photos.training.with_charts(), photos.held_out), 2 * count, side)
        self.drawn = count
        self.buffer = ReplayBuffer(lambda: self._generate(validation=False), uses=8, size=64 * count)
        self.train_only(chain.blur)

    def _generate(self, validation: bool) -> Halves:
        toned = toned_batch(self.chain, self.crops(validation, SCENE_MARGIN))
        return Halves(halve(toned.observed), halve(toned.sharp), toned.motion)

    def batch(self, validation: bool) -> Halves:
        if validation:
            return self._generate(validation)
        return Halves(*each_changed(self.buffer.draw(self.drawn), _augmented))

    def forward(self, batch: Halves) -> StepResult:
        embedding, logits = self.chain.blur.estimate(batch.observed, self.precision)
        # Filtering costs as much as estimating, and has little to learn.
        few = slice(max(1, len(logits) // 4) if torch.is_grad_enabled() else None)
        field = self.chain.blur.deconvolve(batch.observed[few], embedding[few], logits[few], self.precision)
        return blur_loss(batch, logits, field.correction)
