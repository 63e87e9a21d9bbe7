"""The denoiser and the colour stage learn to take noise out of toned pictures, and to leave their blur in."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.models.chain import Chain
from varlide.models.denoiser import coarse
from varlide.ops.colour import luma
from varlide.ops.noise import BANDS, BLOCK, noise_profile
from varlide.ops.tiling import block_means, halve
from varlide.training.chance import BatchRng
from varlide.training.degrade import SCENE_MARGIN, Faults
from varlide.training.degrade.codecs import as_encoded
from varlide.training.objective import StepResult
from varlide.training.replay import ReplayBuffer, flipped_at_random
from varlide.training.stages.base import Photos, Stage, balanced_loss, capped_psnr, rms_loss
from varlide.training.stages.toned import toned_batch

# Whole photos from a camera are soft at the scale of a pixel, and most are not dark.
STILL = Faults(motion=0, defocus=0.45, darkness=0.35)
DEEP = Faults(motion=0, defocus=0.4, darkness=1, save=as_encoded)


class Noisy(NamedTuple):
    observed: Tensor
    clean: Tensor
    coarse_original: Tensor
    profile: Tensor


def noisy_batch(chain: Chain, photos: Tensor) -> Noisy:
    toned, rng = toned_batch(chain, photos, STILL), BatchRng.like(photos)
    # A whole picture has flatter parts to measure its noise in than a crop of it may have.
    flat = functional.interpolate(block_means(toned.blurred, BLOCK), scale_factor=BLOCK)
    profile = noise_profile(toned.observed + (flat - toned.blurred) * rng.uniform(-1.2, 0.8).clamp(min=0))
    # A real scene's texture inflates the coarse bands most, and the network must not smooth that away.
    coarseness = (torch.arange(BANDS, device=photos.device)[:, None] > 0) * 1.0
    profile = profile + rng.uniform(-0.3, 1, BANDS)[..., 0] * rng.chance(0.6)[..., 0] * coarseness
    return Noisy(toned.observed, toned.blurred, toned.coarse_original, profile)


class DenoiserStage(Stage):
    def __init__(self, chain: Chain, photos: Photos, count: int, side: int) -> None:
        super().__init__(chain, Photos(photos.training.with_charts(0.08), photos.held_out), count, side)
        self.train_only(chain.denoiser)
        self.noisy_batch = noisy_batch
        self.buffer = ReplayBuffer(lambda: self._generate(False, max(1, count // 5)), 64 * count)

    def compile_steps(self) -> None:
        self.noisy_batch = torch.compile(noisy_batch, dynamic=False)
        self.chain.denoiser.compile(dynamic=False)

    def _generate(self, validation: bool, count: int) -> Noisy:
        return self.noisy_batch(
            self.chain, self.photos[validation].detailed_crops(count, self.side + 2 * SCENE_MARGIN)
        )

    def batch(self, validation: bool) -> Noisy:
        if validation:
            return self._generate(True, self.count)
        *pictures, profile = self.buffer.draw(self.count)
        return Noisy._make([*flipped_at_random(pictures), profile])

    def forward(self, batch: Noisy) -> StepResult:
        with self.precision.fast():
            result = self.chain.denoiser(batch.observed, batch.coarse_original, batch.profile)
        figures = {"psnr": capped_psnr(result, batch.clean), "psnr_input": capped_psnr(*batch[:2])}
        # The other terms hardly notice when faint, broad detail is lost.
        broad = rms_loss(coarse(result), coarse(batch.clean))
        loss = balanced_loss(result, batch.clean, batch.observed) + 1.5 * broad
        return StepResult(loss, figures, (batch.observed, result, batch.clean))


class ColourStage(Stage):
    """Its pictures pass through real encoders, on the host."""

    replayable = False

    def __init__(self, chain: Chain, photos: Photos, count: int, side: int) -> None:
        super().__init__(chain, photos, count, side)
        self.train_only(chain.colour)
        self.buffer = ReplayBuffer(lambda: self._generate(False, max(1, count // 10)), 64 * count, uses=20)

    def _generate(self, validation: bool, count: int) -> list[Tensor]:
        toned = toned_batch(
            self.chain, self.photos[validation].detailed_crops(count, self.side + 2 * SCENE_MARGIN), DEEP
        )
        return [coarse(toned.observed), toned.coarse_original, coarse(toned.blurred)]

    def batch(self, validation: bool) -> Sequence[Tensor]:
        return (
            self._generate(True, self.count)
            if validation
            else flipped_at_random(self.buffer.draw(self.count))
        )

    def forward(self, batch: Sequence[Tensor]) -> StepResult:
        observed, original, clean = batch
        with self.precision.fast():
            result = self.chain.colour(observed, original)
        before, after, wanted = (picture - luma(picture) for picture in (observed, result, clean))
        # An even tint is hard to tell from the scene's, and less ugly than a blotch.
        error = after - wanted
        blotches = error - functional.avg_pool2d(error, 17, 1, 8, count_include_pad=False)
        loss = (
            2 * blotches.abs().mean() + rms_loss(halve(after), halve(wanted)) + 0.3 * rms_loss(result, clean)
        )
        figures = {
            "chroma_psnr": capped_psnr(after, wanted),
            "chroma_psnr_input": capped_psnr(before, wanted),
        }
        return StepResult(loss, figures, (observed, result, clean))
