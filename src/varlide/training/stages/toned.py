"""Degraded pictures as the stages after VICM see them."""

from typing import NamedTuple

import torch
from torch import Tensor

from varlide.models.chain import Chain
from varlide.models.denoiser import coarse
from varlide.models.vicm import overview_of
from varlide.ops.curves import trim
from varlide.ops.tone import apply_tone
from varlide.training.chance import BatchRng
from varlide.training.degrade import USUAL_FAULTS, Faults, degrade


class Toned(NamedTuple):
    """A degraded picture and its targets, all through the same curves."""

    observed: Tensor
    blurred: Tensor
    sharp: Tensor
    motion: Tensor
    """At every eighth pixel."""
    psf: Tensor
    coarse_original: Tensor
    """`observed` before the curves."""


def toned_batch(chain: Chain, photos: Tensor, faults: Faults = USUAL_FAULTS) -> Toned:
    """At any coupling. Mostly near VICM's own exposure, sometimes at any other or with exposure off."""
    degraded, rng = degrade(photos, faults), BatchRng.like(photos)
    overview = overview_of(degraded.observed)
    tone = chain.vicm(overview, chain.student(overview)[:, 0]).tone
    gain = torch.where(rng.chance(0.25), rng.log_uniform(0.6, 3), rng.log_uniform(0.9, 1.3))
    tone = tone.trimmed(gain).faded(rng.chance(0.88).float())
    tone = tone._replace(coupling=rng.uniform())
    # Lifted shadows are noisier than the rest.
    local = (rng.field(degraded.sharp.shape[-1], 3) * 0.35 * rng.chance(0.25)).exp()
    observed, blurred, sharp = (trim(apply_tone(picture, tone), local) for picture in degraded[:3])
    motion = degraded.motion[..., 4::8, 4::8].contiguous()
    return Toned(observed, blurred, sharp, motion, degraded.psf, coarse(degraded.observed))
