"""Degraded pictures as the stages after VICM see them."""

from typing import NamedTuple

import torch
from torch import Tensor

from varlide.models.chain import Chain
from varlide.models.vicm import overview_of
from varlide.ops.tone import apply_tone
from varlide.training.chance import Dice
from varlide.training.degrade import degrade


class Toned(NamedTuple):
    """A degraded picture and its targets, all through the same curves."""

    observed: Tensor
    blurred: Tensor
    sharp: Tensor
    motion: Tensor
    """At every eighth pixel."""


def toned_batch(chain: Chain, photos: Tensor) -> Toned:
    """At any coupling. Mostly near VICM's own exposure, sometimes at any other or with exposure off."""
    degraded, dice = degrade(photos), Dice.like(photos)
    overview = overview_of(degraded.observed)
    tone = chain.vicm(overview, chain.student(overview)[:, 0]).tone
    gain = torch.where(dice.chance(0.25), dice.log_uniform(0.6, 3), dice.log_uniform(0.9, 1.3))
    tone = tone.trimmed(gain).faded(dice.chance(0.88).float())
    tone = tone._replace(coupling=dice.uniform())
    observed, blurred, sharp = (apply_tone(picture, tone) for picture in degraded[:3])
    return Toned(observed, blurred, sharp, degraded.motion[..., 4::8, 4::8].contiguous())
