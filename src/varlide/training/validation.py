"""Validation through `Restorer`, on whole pictures: crops cannot show what the pyramid does to a photo."""

import copy
import logging
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from varlide.errors import VarlideError
from varlide.evaluation.metrics import psnr
from varlide.models.chain import Chain
from varlide.ops.colour import as_bytes, linear_to_srgb, srgb_to_linear
from varlide.restorer import Restorer
from varlide.training.chance import seeded
from varlide.training.corpus import Corpus

NOISE = 3 / 255
SHAKES = ((4, 0.03), (2, 0.055), (1, 0.08))
"""How many times smaller each shaken picture is, and its shake's length as a share of its side.
From a side of 2048 that is 15, 56 and 164 px, and the last calls for every level of the pyramid."""


class Pair(NamedTuple):
    """H×W×3 bytes."""

    degraded: np.ndarray
    clean: np.ndarray


class RenderedValidation:
    """The same pictures for every stage and checkpoint of a run.

    Their blur and noise are not the degradation model's, so the figures stay comparable when that changes.
    """

    def __init__(self, held_out: Corpus, side: int) -> None:
        self.device = held_out.device
        with seeded(0, self.device):
            self.pairs = {
                "unshaken": [_pair(_collage(held_out, side), 0)],
                "shaken": [
                    _pair(_collage(held_out, side // smaller), share * side / smaller)
                    for smaller, share in SHAKES
                ],
            }

    def __call__(self, chain: Chain) -> dict[str, float]:
        """The mean gain in PSNR over the input, with exposure off, for each kind of picture."""
        restorer = Restorer(copy.deepcopy(chain), self.device)  # it freezes the chain that it is given
        try:
            return {
                f"{kind}_gain": float(np.mean([_gain(restorer, pair) for pair in pairs]))
                for kind, pairs in self.pairs.items()
            }
        except VarlideError as error:
            # Early in a run from scratch, that is no reason to stop.
            logging.getLogger(__name__).warning(f"validation through the renderer failed: {error}")
            return {}


def _gain(restorer: Restorer, pair: Pair) -> float:
    restored, degraded, clean = (
        torch.from_numpy(pixels).permute(2, 0, 1) / 255
        for pixels in (restorer(pair.degraded, exposure="off"), *pair)
    )
    return (psnr(restored, clean) - psnr(degraded, clean)).item()


def _collage(corpus: Corpus, side: int) -> Tensor:
    """1×3×side×side from 4×4 crops, since enlarging a small photo would make it soft."""
    rows = [torch.cat(list(row), dim=2) for row in corpus.crops(16, side // 4).split(4)]
    return torch.cat(rows, dim=1)[None]


def _pair(clean: Tensor, shake: float) -> Pair:
    blurred = linear_to_srgb(_shaken(srgb_to_linear(clean), shake)) if shake else clean
    pictures = blurred + NOISE * torch.randn_like(blurred), clean
    return Pair(*(as_bytes(picture[0]).permute(1, 2, 0).cpu().numpy() for picture in pictures))


def _shaken(light: Tensor, length: float) -> Tensor:
    """Blurred along a slightly curved path, in a random direction."""
    time, reach = torch.linspace(-0.5, 0.5, 1024), math.ceil(length)
    direction = torch.polar(torch.ones(()), math.pi * torch.rand(()))
    path = length * direction * torch.complex(time, 0.3 * (time.square() - 1 / 12))
    padded = functional.pad(light, (reach,) * 4, mode="replicate")
    psf = torch.zeros(padded.shape[2:])
    # Negative indices wrap round, which centres the PSF on the origin.
    psf.index_put_(tuple(torch.view_as_real(path).round().long().T), torch.tensor(1 / len(time)), True)
    blurred = torch.fft.irfft2(torch.fft.rfft2(padded) * torch.fft.rfft2(psf.to(light.device)), psf.shape)
    return blurred[..., reach:-reach, reach:-reach]
