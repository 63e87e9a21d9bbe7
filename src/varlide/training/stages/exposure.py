"""VICM learns, from synthetic pairs, how far to lift a picture and along which curves."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.evaluation.metrics import match_exposure, psnr
from varlide.models.chain import Chain
from varlide.models.vicm import OVERVIEW, overview_features
from varlide.ops.colour import lightness, luma
from varlide.ops.curves import STEPS, solve_trim, trim
from varlide.ops.tone import Tone, apply_shared_gain, apply_tone
from varlide.training.chance import BatchRng
from varlide.training.degrade import darken
from varlide.training.objective import StepResult
from varlide.training.replay import ReplayBuffer, Sample
from varlide.training.stages.base import Photos, Stage, rms_loss

WELL_EXPOSED = 0.3
"""A picture with this mean or more keeps its exposure."""
KEPT_DEVIATION = 0.4
"""How much of a scene's own departure from that mean its result keeps."""
MAX_NIGHT_GAIN = 1.7
"""A scene that is dim by nature is lifted this much at most."""
MIN_GAIN = 1.2
"""A picture that needs less gain than this is left alone: its exposure may be deliberate."""
CHUNK = 16
"""So many pictures stay in a CPU's cache while they are darkened."""
CLOSE_UP_EVERY = 3
"""Part of a photo stands in for the plain, low-contrast subjects that collections lack."""


def _mean(pictures: Tensor) -> Tensor:
    return pictures.mean((1, 2, 3), keepdim=True) + 1e-4


def well_exposed(dark: Tensor, bright: Tensor) -> Tensor:
    """What automatic exposure should make of `dark`, a picture of the scene `bright`."""
    own = _mean(bright)
    wanted = torch.minimum(WELL_EXPOSED + KEPT_DEVIATION * (own - WELL_EXPOSED), MAX_NIGHT_GAIN * own)
    level = lightness(bright)
    lift = trim(level, solve_trim(bright, wanted.maximum(own))) - level
    lifted = apply_shared_gain(bright, level, lift) * (wanted / own).clamp(max=1)
    return torch.where(wanted > MIN_GAIN * _mean(dark), lifted.maximum(dark), dark)


def _sampled(pictures: Tensor) -> Tensor:
    """Enough pixels to judge a curve by."""
    return functional.avg_pool2d(pictures, 2, stride=4)


def saturation_error(picture: Tensor, target: Tensor) -> Tensor:
    """How much weaker or stronger the target's colours come out, whatever the cast."""
    colours = torch.stack([picture - luma(picture), target - luma(target)])
    shown, wanted = colours - colours.mean((3, 4), keepdim=True)
    lack, strength = ((part * wanted).mean((1, 2, 3)) for part in (wanted - shown, wanted))
    return (lack.abs() * (strength + 1e-6).rsqrt()).mean()


def shape_loss(matched: Tensor, target: Tensor, tone: Tone, dimmed: Tensor) -> Tensor:
    """The error alone would teach coupling slowly, and would fade colours to hedge against a cast."""
    coupling = functional.mse_loss(tone.coupling, dimmed.float())
    return rms_loss(matched, target) + 0.02 * coupling + 0.3 * saturation_error(matched, target)


class CurveStage(Stage):
    """A batch holds dark pixels, their targets, `Darkened.dimmed`, and what `prepared` makes of the whole."""

    def __init__(self, chain: Chain, photos: Photos, count: int) -> None:
        small = Photos(*(corpus.shrunk(OVERVIEW * 5 // 4) for corpus in photos))
        super().__init__(chain, small, count, OVERVIEW)
        self.close_ups = Photos(*(corpus.shrunk(2 * OVERVIEW) for corpus in photos))
        self.replayable = photos.training.device.type == "cuda"
        self.buffer = ReplayBuffer(lambda: self._generate(False, min(count, CHUNK)), uses=6, size=96 * count)

    def prepared(self, overview: Tensor, visibility: Tensor) -> Sample:
        raise NotImplementedError

    def batch(self, validation: bool) -> Sample:
        if validation or self.replayable:
            return self._generate(validation, self.count)
        return self.buffer.draw(self.count)

    def _generate(self, validation: bool, count: int) -> Sample:
        close = count // CLOSE_UP_EVERY
        shares = ((self.photos, count - close), (self.close_ups, close))
        scenes = [photos[validation].crops(number, OVERVIEW, upright=True) for photos, number in shares]
        dark, clean, bright, dimmed = darken(torch.cat(scenes))
        # Assessors disagree, and a wrong score must not wreck a result.
        noise = 0 if validation else BatchRng.like(dark).normal(0.12).flatten()
        visibility = (self.chain.student(dark)[:, 0] + noise).clamp(0, 1)
        few = _sampled(clean)
        return few, well_exposed(few, _sampled(bright)), dimmed, *self.prepared(dark, visibility)


class ExposureStage(CurveStage):
    def __init__(self, chain: Chain, photos: Photos, count: int) -> None:
        super().__init__(chain, photos, count)
        self.train_only(chain.vicm.estimator, chain.vicm.shape, chain.vicm.theta)

    def prepared(self, overview: Tensor, visibility: Tensor) -> Sample:
        return visibility, *overview_features(overview)

    def forward(self, batch: Sample) -> StepResult:
        dark, target, dimmed, visibility, *features = batch
        curves = self.chain.vicm.curves(self.chain.vicm.predict(features, visibility))
        result = apply_tone(dark, curves.tone)
        matched = match_exposure(result, target)

        stops = (_mean(target) / _mean(dark)).log2().flatten()
        wanted = torch.where(
            stops > 0.02, (2 * stops).clamp(max=STEPS), curves.steps.detach().clamp(max=-0.5)
        )
        steps = functional.smooth_l1_loss(curves.steps, wanted, beta=0.2)
        level = functional.l1_loss(_mean(result), _mean(target))
        offset = functional.l1_loss(0.45 + curves.exposure_offset, _mean(target).flatten())
        uneven = curves.tone.rows.square().mean()
        loss = shape_loss(matched, target, curves.tone, dimmed)
        loss = loss + 0.5 * level + 0.01 * (steps + uneven) + 0.05 * offset
        figures = {
            "psnr": psnr(result, target).median(),
            "psnr_m": psnr(matched, target).median(),
            "level": level,
        }
        return StepResult(loss, figures, (dark, result, target))
