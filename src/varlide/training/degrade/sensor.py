"""Noise, rounding and JPEG."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import linear_to_srgb, luma, srgb_to_linear
from varlide.training.chance import Dice
from varlide.training.degrade.motion import convolve_each, round_kernels


def _grain(dice: Dice, like: Tensor) -> Tensor:
    """Unit noise with the correlations that demosaicing and a camera's own smoothing leave."""
    white, size = torch.randn_like(like), like.shape[-1]
    kernels = round_kernels(torch.where(dice.chance(0.65), dice.uniform(0.5, 1.3), 0.05), 1.0, 5)
    fine = convolve_each(white, kernels / kernels.square().sum((2, 3), keepdim=True).sqrt())
    grey = fine.mean(1, keepdim=True)
    colourfulness = dice.uniform(0, 1.6).clamp(max=1)
    fine = grey * (3 - 2 * colourfulness.square()).sqrt() + (fine - grey) * colourfulness
    blotches = dice.field(size, size // 5, channels=3) * dice.uniform(0, 0.45) * dice.chance(0.35)
    bands = torch.randn_like(like[..., :1]) * dice.uniform(0, 0.2) * dice.chance(0.15)
    return (fine + blotches * colourfulness + bands) * dice.normal(0.12, channels=3).mul(colourfulness).exp()


def add_noise(pixels: Tensor, chosen: Tensor, strength: float = 1.0) -> Tensor:
    """Shot and read noise, sized against the picture's own level so that none is beyond saving."""
    dice = Dice.like(pixels)
    level = pixels.mean((1, 2, 3), keepdim=True) + 0.004
    spread = strength * (level**0.75 * dice.log_uniform(0.003, 0.12) + dice.uniform(0, 0.6 / 255)) * chosen
    grain = _grain(dice, pixels)
    typical = srgb_to_linear(level)
    shot_share = dice.uniform(0.1, 1)
    light = srgb_to_linear(pixels)
    # Highlights clip after the noise, and so stay clean.
    variance = (shot_share * light / typical + 1 - shot_share) * (light < 0.999)
    physical = linear_to_srgb(light + grain * (srgb_to_linear(level + spread) - typical) * variance.sqrt())
    return torch.where(dice.chance(0.7), physical, pixels + grain * spread).clamp(0, 1)


def _jpeg_constants(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The 8-point DCT, and smooth stand-ins for the usual luma and chroma tables at quality 50."""
    index = torch.arange(8.0, device=device)
    basis = ((2 * index + 1) * index[:, None] * (math.pi / 16)).cos() * (
        0.25 - 0.125 * (index[:, None] == 0)
    ).sqrt()
    radius = (index[:, None].square() + index.square()).sqrt()
    return basis, (11 + 1.5 * radius.square()).clamp(max=110), (17 + 4.5 * radius.square()).clamp(max=99)


def _quantise_blocks(planes: Tensor, basis: Tensor, steps: Tensor) -> Tensor:
    size = planes.shape[-1]
    transform = torch.kron(torch.eye(size // 8, device=planes.device), basis)
    steps = steps.round().clamp(min=1).repeat(1, 1, size // 8, size // 8) / 255
    return transform.T @ ((transform @ planes @ transform.T / steps).round() * steps) @ transform


def jpeg(pixels: Tensor, quality: Tensor) -> Tensor:
    """4:2:0 JPEG at a quality of 30 to 100, for square pictures whose side is a multiple of 16."""
    basis, luma_table, chroma_table = _jpeg_constants(pixels.device)
    scale = torch.where(quality < 50, 50 / quality, 2 - quality / 50)
    grey = luma(pixels)
    chroma = functional.avg_pool2d(pixels[:, ::2] - grey, 2) / 1.6
    grey = _quantise_blocks(grey, basis, luma_table * scale)
    chroma = _quantise_blocks(chroma, basis, chroma_table * scale)
    red, blue = (functional.interpolate(chroma, scale_factor=2, mode="bilinear") * 1.6).split(1, dim=1)
    return (grey + torch.cat([red, -(0.299 * red + 0.114 * blue) / 0.587, blue], dim=1)).clamp(0, 1)


def as_saved(pixels: Tensor, may_compress: Tensor) -> Tensor:
    """As a file would hold them: mostly 8 bits, often JPEG, sometimes unrounded like RAW."""
    dice = Dice.like(pixels)
    compressed = dice.chance(0.4) & may_compress
    room = (pixels.mean((1, 2, 3), keepdim=True) / 0.12).clamp(0.15, 1)
    pixels = torch.where(compressed, jpeg(pixels, 99 - room * dice.log_uniform(1.5, 60)), pixels)
    return torch.where(compressed | dice.chance(0.85), (pixels * 255).round() / 255, pixels)
