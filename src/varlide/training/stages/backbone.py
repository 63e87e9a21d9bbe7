"""The blur estimator and the backbone learn to undo the degradation model, behind the real curves."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.evaluation.metrics import psnr
from varlide.models.blur import BlurField
from varlide.models.chain import Chain
from varlide.models.compact import Restored
from varlide.models.precision import Precision
from varlide.models.vicm import overview_of
from varlide.ops.colour import luma
from varlide.ops.deconvolution import CELL, REACH
from varlide.ops.tiling import halve, pad_to_multiple, to_windows
from varlide.ops.tone import apply_tone
from varlide.training.chance import Dice
from varlide.training.degrade import MARGIN, degrade
from varlide.training.objective import Outcome
from varlide.training.stages.base import Photos, Stage, root_error


class Toned(NamedTuple):
    """A degraded picture and its targets, all through the same curves."""

    observed: Tensor
    blurred: Tensor
    sharp: Tensor
    motion: Tensor


def toned_batch(chain: Chain, photos: Tensor) -> Toned:
    """Mostly near VICM's own exposure, sometimes at any other, sometimes with exposure off."""
    degraded, dice = degrade(photos), Dice.like(photos)
    overview = overview_of(degraded.observed)
    tone = chain.vicm(overview, chain.student(overview)[:, 0]).tone
    gain = torch.where(dice.chance(0.25), dice.log_uniform(0.6, 3), dice.log_uniform(0.9, 1.3))
    tone = tone.trimmed(gain).faded(dice.chance(0.88).float())
    pictures = (apply_tone(picture, tone) for picture in degraded[:3])
    return Toned(*pictures, motion=degraded.motion)  # type: ignore[misc]


def motion_loss(logits: Tensor, motion: Tensor) -> Tensor:
    """The cross-entropy of each cell's belief against the motions within it."""
    count, rows, columns, _ = logits.shape
    samples = motion[..., 4::8, 4::8] / 2
    samples = torch.where(samples[:, 1:] < 0, -samples, samples)
    samples = samples / (samples.abs().amax(1, keepdim=True) / REACH).clamp(min=1)
    across, down = to_windows(samples, CELL // 4).unbind(-1)
    places = torch.stack([across / REACH, 2 * down / REACH - 1], dim=-1)[:, None]
    beliefs = logits.log_softmax(-1).reshape(count * rows * columns, 1, REACH + 1, -1)
    return -functional.grid_sample(beliefs, places, padding_mode="border", align_corners=True).mean()


def spectrum_loss(error: Tensor) -> Tensor:
    """L1 over frequencies, which weighs faint fine detail far above what a squared error would."""
    return torch.view_as_real(torch.fft.rfft2(error, norm="ortho")).abs().mean()


def structure_loss(picture: Tensor, target: Tensor) -> Tensor:
    """One less SSIM's contrast and structure term, on blocks of luma."""
    x, y = luma(picture), luma(target)
    moments = functional.avg_pool2d(torch.cat([x, y, x * x + y * y, (x - y).square()], dim=1), 6)
    mean_x, mean_y, squares, error = moments.unbind(1)
    return (
        (error - (mean_x - mean_y).square()) / (squares - mean_x.square() - mean_y.square() + 9e-4)
    ).mean()


class BackboneStage(Stage):
    def __init__(self, chain: Chain, photos: Photos, count: int, side: int, compiled: bool = False) -> None:
        super().__init__(chain, Photos(photos.training.with_charts(), photos.held_out), count, side)
        self.precision = Precision.best_for(photos.training.device)
        self.train_only(chain.blur, chain.backbone)
        chain.backbone.tokenizer.requires_grad_(False)
        self.toned_batch: Callable[[Chain, Tensor], Toned] = toned_batch
        self.restore: Callable[[Tensor, BlurField], Restored] = chain.backbone.forward
        if compiled:
            self.toned_batch, self.restore = torch.compile(toned_batch), torch.compile(self.restore)

    def batch(self, validation: bool) -> Toned:
        return self.toned_batch(self.chain, self.crops(validation, MARGIN))

    def _token_losses(self, restored: Restored, sharp: Tensor) -> tuple[Tensor, Tensor]:
        """Each scale's target is what the model's own earlier choices left to say, as at inference."""
        backbone, prediction = self.chain.backbone, restored.prediction
        with torch.no_grad():
            latent = to_windows(
                pad_to_multiple(backbone.tokenizer.encode(sharp), backbone.window), backbone.window
            )
            residuals = [latent, *(latent - so_far for so_far in prediction.sums[:-1])]
            nearest = backbone.tokenizer.quantiser.nearest
            tokens = torch.cat([nearest(residual, scale) for scale, residual in enumerate(residuals)], dim=1)
        entropy = functional.cross_entropy(
            torch.cat(prediction.logits, dim=1).flatten(0, 1), tokens.flatten()
        )
        return entropy, functional.l1_loss(restored.latent, latent)

    def forward(self, batch: Toned) -> Outcome:
        half, sharp_half = halve(batch.observed), halve(batch.sharp)
        field, logits = self.chain.blur(half, self.precision)
        with self.precision.fast():
            restored = self.restore(batch.observed, field)
        sharp, view = restored.sharp, half + field.correction[:, :3]

        error = sharp - batch.sharp
        picture = 0.5 * (error.abs().mean() + root_error(sharp, batch.sharp)) + spectrum_loss(error)
        picture = picture + 0.05 * structure_loss(sharp, batch.sharp)
        denoising = functional.l1_loss(restored.denoised, batch.blurred)
        motion = motion_loss(logits, batch.motion)
        entropy, latent = self._token_losses(restored, batch.sharp)
        loss = picture + 0.3 * denoising + 0.2 * root_error(view, sharp_half) + 0.004 * motion
        loss = loss + 0.001 * entropy + 0.02 * latent

        with torch.no_grad():
            # Capped, so that the few untouched pictures do not decide the mean.
            pairs = {
                "psnr": (sharp, batch.sharp),
                "psnr_input": (batch.observed, batch.sharp),
                "psnr_denoised": (restored.denoised, batch.blurred),
                "psnr_view": (view, sharp_half),
                "psnr_half": (half, sharp_half),
            }
            figures = {name: psnr(*pair).clamp(max=45).mean() for name, pair in pairs.items()}
        figures |= {"motion": motion, "entropy": entropy, "lambda": self.chain.backbone.transformer.mix}
        return Outcome(loss, figures, (batch.observed, sharp, batch.sharp))
