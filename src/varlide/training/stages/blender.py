"""The blender learns from what the engine really makes of a picture, failed fits included."""

import torch
from torch import Tensor

from varlide.engine.blending import Candidates, deconvolved, stacked
from varlide.engine.shake import HALF_SCORE_LENGTH
from varlide.models.blender import mixed
from varlide.models.chain import Chain
from varlide.models.denoiser import coarse
from varlide.ops.noise import noise_profile
from varlide.ops.nonblind import Deconvolved, without_psf
from varlide.ops.psf import psf_length
from varlide.ops.tiling import Box
from varlide.training.degrade import SCENE_MARGIN, Faults, shake_in_daylight
from varlide.training.objective import StepResult
from varlide.training.replay import ReplayBuffer, flipped_at_random
from varlide.training.stages.base import Photos, Stage, balanced_loss, capped_psnr
from varlide.training.stages.toned import toned_batch

STREETS = Faults(motion=0.9, hand=0.3, foreground=0.5, darkness=0.8)
HANDHELD = Faults(motion=1, hand=0.85, foreground=0, darkness=0.4, defocus=0.1, noise=0.5)
"""The backbone mostly wins on the first, and a fitted path in daylight. On the second either may."""
UNFITTED, WELL_STARTED = 0.08, 0.4
"""A whole picture holds more evidence than a crop, so some fits start from the true scene to be as good."""


def _third(one: Candidates, truth: Tensor, length: float) -> Deconvolved:
    chance = torch.rand(())
    if chance < UNFITTED:
        return without_psf(one.sharp)
    return deconvolved(
        one, length, length / (length + HALF_SCORE_LENGTH), truth if chance > 1 - WELL_STARTED else None
    )


class BlenderStage(Stage):
    """Scenes are made at `side`, and each serves many crops of a third of that."""

    replayable = False

    def __init__(self, chain: Chain, photos: Photos, count: int, side: int) -> None:
        super().__init__(chain, Photos(photos.training.with_charts(0.1), photos.held_out), count, side)
        self.train_only(chain.blender)
        self.buffer = ReplayBuffer(lambda: self._generate(False), 48 * count, uses=32)

    def _scenes(self, validation: bool) -> list[Tensor]:
        """Observed, sharp, their PSFs, and the coarse originals."""
        count = max(1, self.count // 5)
        photos = (
            self.photos[validation].detailed_crops(4 * count, self.side + 2 * SCENE_MARGIN, 3).split(count)
        )
        dark = toned_batch(self.chain, photos[0], STREETS), toned_batch(self.chain, photos[1], HANDHELD)
        day = shake_in_daylight(torch.cat(photos[2:]))
        kinds = [(kind.observed, kind.sharp, kind.psf, kind.coarse_original) for kind in dark]
        return [
            torch.cat(parts)
            for parts in zip(*kinds, (day.observed, day.sharp, day.psf, coarse(day.observed)), strict=True)
        ]

    def _generate(self, validation: bool) -> list[Tensor]:
        observed, truth, psf, original = self._scenes(validation)
        with self.precision.fast():
            denoised = self.chain.denoiser(observed, original, noise_profile(observed))
        candidates = Candidates(observed, denoised, self.chain.sharpen(observed, self.precision))
        *third, evidence = stacked(
            map(_third, candidates.each(), truth.split(1), psf_length(psf).tolist(), strict=True)
        )
        return [part.half() for part in (truth, *candidates, *third, evidence[..., :1, :1])]

    def batch(self, validation: bool) -> list[Tensor]:
        if validation:
            return [part.float() for part in self._generate(True)]
        *pictures, evidence = self.buffer.draw(self.count)
        side = max(16, self.side // 48 * 16)
        left, top = (4 * torch.randint((self.side - side) // 4 + 1, (2,))).tolist()
        crops = [Box.at(left, top, side, side).cut(picture).float() for picture in pictures]
        return [*flipped_at_random(crops), evidence.float()]

    def forward(self, batch: list[Tensor]) -> StepResult:
        target, observed, denoised, sharp, third, unexplained, evidence = batch
        evidence = evidence.expand(-1, -1, *target[..., ::4, ::4].shape[2:])
        with self.precision.fast():
            choice = self.chain.blender(observed, denoised, sharp, Deconvolved(third, unexplained, evidence))
        result = mixed(choice, denoised, sharp, third)
        candidates = {"": result, "_denoised": denoised, "_backbone": sharp, "_deconvolved": third}
        figures = {f"psnr{name}": capped_psnr(picture, target) for name, picture in candidates.items()}
        return StepResult(balanced_loss(result, target, sharp), figures, (observed, sharp, result, target))
