"""The denoiser, which every picture goes through, and the coarse stage that cleans lifted shadows' colour."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.unet import UNet, Widths
from varlide.ops.colour import luma
from varlide.ops.noise import BANDS, noise_map
from varlide.ops.tiling import halve

COARSE = 4
"""The colour stage, and the planes that describe the noise, are this many times smaller."""


def coarse(picture: Tensor) -> Tensor:
    return halve(halve(picture))


def log_gain(toned: Tensor, original: Tensor) -> Tensor:
    """How far the curves lifted each pixel, and with it the steps of its rounding and its codec."""
    return ((luma(toned) + 0.01) / (luma(original) + 0.004)).log()


class Denoiser(nn.Module):
    """Told the noise of the whole picture, it need not tell grain from texture by a patch alone."""

    def __init__(self, widths: Widths) -> None:
        super().__init__()
        self.unet = UNet(12, 12, widths, context=BANDS + 1)

    def forward(self, toned: Tensor, coarse_original: Tensor, profile: Tensor) -> Tensor:
        """`profile` is the toned picture's `noise_profile`. Sides are multiples of COARSE."""
        small = coarse(toned)
        with torch.autocast(toned.device.type, enabled=False):
            noise = noise_map(profile, luma(small)) / 2 + 4.5
        context = torch.cat([noise, log_gain(small, coarse_original)], dim=1)
        change = self.unet(functional.pixel_unshuffle(toned - 0.4, 2).mul_(4), context)
        return torch.add(toned, functional.pixel_shuffle(change.contiguous(), 2), alpha=0.1)


class ColourCleaner(nn.Module):
    """Removes blotches that are wider than the denoiser sees, from a picture COARSE times smaller."""

    def __init__(self, widths: Widths) -> None:
        super().__init__()
        self.unet = UNet(7, 3, widths)

    def forward(self, toned: Tensor, original: Tensor) -> Tensor:
        grey = luma(toned)
        darkness = (luma(original) + 0.004).log() + 3
        planes = [4 * grey - 1, 12 * (toned - grey), log_gain(toned, original), darkness, grey.sqrt()]
        return torch.add(toned, self.unet(torch.cat(planes, dim=1)), alpha=0.1)
