"""How a camera turns light into pixel values, and the ways in which a picture comes out dark."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import lightness, luma, raised
from varlide.training.chance import BatchRng

GAMMA = 2.3


class Response(NamedTuple):
    """A tone curve: a gamma with a linear toe and a shoulder. Light of 1 and more is white."""

    toe: Tensor
    shoulder: Tensor

    @staticmethod
    def draw(rng: BatchRng) -> Response:
        toe = torch.where(rng.chance(0.88), rng.log_uniform(4e-3, 0.12), rng.log_uniform(1e-4, 3e-3))
        return Response(toe, 3 * rng.uniform() ** 2)

    def _ends(self) -> tuple[Tensor, Tensor]:
        return self.toe ** (1 / GAMMA), (1 + self.toe) ** (1 / GAMMA)

    def encode(self, light: Tensor) -> Tensor:
        black, white = self._ends()
        light = light.clamp(0, 1)
        rolled = light * (1 + self.shoulder) / (1 + self.shoulder * light)
        return ((raised(rolled + self.toe, 1 / GAMMA) - black) / (white - black)).clamp(0, 1)

    def decode(self, pixels: Tensor) -> Tensor:
        black, white = self._ends()
        rolled = raised(torch.lerp(black, white, pixels), GAMMA) - self.toe
        return (rolled / (1 + self.shoulder * (1 - rolled))).clamp(min=0)


def _cast(rng: BatchRng) -> Tensor:
    """Log gains on red, green and blue. Most lamps are warm, and an unbalanced sensor is green."""
    warmth = (0.2 + rng.normal(0.4)) * rng.log_uniform(0.5, 2.2)
    return torch.cat([0.8 * warmth, 0.15 + rng.normal(0.2), -1.2 * warmth], dim=1)


def _truncation(rng: BatchRng) -> Tensor:
    """Levels lost where a camera rounds Cb and Cr down. Shadows turn green."""
    chroma = rng.uniform(0, 0.7) * rng.chance(0.6)
    return torch.cat([1.402 * chroma, -1.058 * chroma, 1.772 * chroma], dim=1)


class Darkening(NamedTuple):
    """Either less light reaches the sensor, or the picture is dimmed with its hues and lamps spared."""

    exposure: Tensor
    """Per channel, on light."""
    dimming: Tensor
    """A smooth map, on pixel values."""
    sparing: Tensor
    black: Tensor

    @staticmethod
    def draw(bright: Tensor, share: Tensor | float) -> Darkening:
        rng, size = BatchRng.like(bright), bright.shape[-1]
        # A scene that is dim already has less room to fall before nothing is left of it.
        room = (bright.mean((1, 2, 3), keepdim=True) / 0.35).clamp(0.2, 1)
        dark, on_sensor = rng.chance(share), rng.chance(0.5)
        on_sensor, afterwards = dark & on_sensor, dark & ~on_sensor
        depth = rng.uniform() ** 0.5 * room
        # White balance and the black point drift only in deep darkness.
        cast = _cast(rng) * rng.chance(0.85) * depth.square()
        exposure = torch.where(on_sensor, (-0.3 - 4.6 * depth + cast).exp(), 1)
        uneven = rng.field(size, 4) * rng.uniform(0, 0.2) * rng.chance(0.5)
        dimming = torch.where(
            afterwards, (-0.35 - 2.4 * room * rng.uniform() ** 1.3 + uneven).exp().clamp(max=1), 1
        )
        drift = (rng.uniform(-0.5, 1.6) + rng.normal(0.7, channels=3)) * rng.chance(0.8) * depth
        black = (drift + _truncation(rng)) * on_sensor / 255
        # Noise that is clipped at black leaves a pedestal.
        black = black - rng.uniform(0, 1.2) / 255 * afterwards
        # What was clipped mostly stays white.
        has_white = (luma(bright) > 0.98).float().mean((1, 2, 3), keepdim=True) > 0.002
        sparing = torch.where(has_white & rng.chance(0.7), 1, rng.uniform(0, 1.3).clamp(max=1))
        return Darkening(exposure, dimming, sparing, black)

    def apply(self, light: Tensor, response: Response) -> Tensor:
        pixels = response.encode(light * self.exposure)
        level = functional.avg_pool2d(lightness(pixels), 3, stride=1, padding=1, count_include_pad=False)
        ratio = self.dimming / (1 + (self.dimming - 1) * self.sparing * level)
        return torch.addcmul(-self.black, pixels, ratio).clamp(0, 1)
