"""Noise, rounding and JPEG."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import luma, rgb_from
from varlide.training.chance import BatchRng
from varlide.training.degrade.camera import Response


def _correlated(white: Tensor, deviation: Tensor) -> Tensor:
    """Unit noise under a Gaussian of this deviation in pixels."""
    line = torch.arange(white.shape[-1], device=white.device)
    weights = functional.normalize(
        (-((line[:, None] - line) / deviation).square() / 2).clamp(min=-30).exp(), dim=3
    )
    return weights @ white @ weights.mT


def _grain(rng: BatchRng, like: Tensor) -> Tensor:
    """Noise of about unit luma, with the correlations that demosaicing and a camera's own smoothing leave."""
    white, size = torch.randn_like(like), like.shape[-1]
    # A camera's JPEG engine smooths colour noise into mottle, and sharpens what is left of luma's.
    developed = rng.chance(0.5)
    width = torch.where(developed | rng.chance(0.6), rng.uniform(0.35, 1.0), 0.05)
    grey = white.sum(1, keepdim=True) / 3**0.5
    colour = white - grey / 3**0.5
    ringing = _correlated(grey, 2 * width) * rng.uniform(-0.35, 0.35) * developed
    grey = _correlated(grey, width) + ringing
    colour = _correlated(colour, torch.where(developed, rng.log_uniform(0.8, 3), width))
    colourfulness = torch.where(developed, rng.log_uniform(0.2, 1.8), rng.uniform(0, 1.6).clamp(max=1))
    fine = (
        grey * torch.where(developed, 1, (1 - colourfulness.square() * 2 / 3).abs().sqrt())
        + colour * colourfulness
    )
    blotches = sum(
        rng.field(size, max(2, size // side), channels=3) * rng.uniform(0, most) * rng.chance(0.3)
        for side, most in ((5, 0.45), (14, 0.25))
    )
    bands = torch.randn_like(like[..., :1]) * rng.uniform(0, 0.2) * rng.chance(0.15)
    return (fine + blotches * colourfulness + bands) * rng.normal(0.1, channels=3).mul(colourfulness).exp()


def _spared_at_edges(rng: BatchRng, pixels: Tensor) -> Tensor:
    """A factor on the noise: a camera's own denoiser smooths flat parts most."""
    grey = luma(pixels)
    local = functional.avg_pool2d(torch.cat([grey, grey.square()], 1), 5, 1, 2, count_include_pad=False)
    contrast = (local[:, 1:] - local[:, :1].square()).clamp(min=1e-10).sqrt() / (local[:, :1] + 0.02)
    return 1 + contrast / (contrast + 0.08) * rng.uniform(0, 1.2) * rng.chance(0.3)


def add_noise(pixels: Tensor, chosen: Tensor, strength: float = 1.0) -> Tensor:
    """Shot and read noise, sized against the picture's own level so that none is beyond saving."""
    rng = BatchRng.like(pixels)
    level = pixels.mean((1, 2, 3), keepdim=True) + 0.004
    spread = strength * (level**0.75 * rng.log_uniform(0.004, 0.12) + rng.uniform(0, 0.6 / 255)) * chosen
    grain, response = _grain(rng, pixels) * _spared_at_edges(rng, pixels), Response.draw(rng)
    typical, light = response.decode(level), response.decode(pixels)
    shot_share = 1 - 0.9 * rng.uniform() ** 2
    # Highlights clip after the noise, and so stay clean.
    # A colour matrix carries the noise of a strong channel into the weak ones.
    carried = light.lerp(light.mean(1, keepdim=True), rng.uniform(-0.3, 1).clamp(min=0))
    variance = (shot_share * carried / typical + 1 - shot_share) * (light < 0.999)
    physical = response.encode(light + grain * (response.decode(level + spread) - typical) * variance.sqrt())
    noisy = torch.where(rng.chance(0.75), physical, pixels + grain * spread).clamp(0, 1)
    return torch.where(chosen, noisy, pixels)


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
    chroma = (_quantise_blocks(chroma, basis, chroma_table * scale) * 255).round() / 255
    return rgb_from(grey, functional.interpolate(chroma, scale_factor=2, mode="bilinear") * 1.6).clamp(0, 1)


def _rolled(pixels: Tensor, shift: Tensor) -> Tensor:
    """Each picture wrapped by its own shift, down and across."""
    index = (torch.arange(pixels.shape[-1], device=pixels.device) + shift) % pixels.shape[-1]
    return pixels.gather(2, index[:, :1].mT.expand_as(pixels)).gather(3, index[:, 1:].expand_as(pixels))


def as_saved(pixels: Tensor, may_compress: Tensor) -> Tensor:
    """As a file would hold them: mostly 8 bits, often JPEG, sometimes unrounded like RAW."""
    rng = BatchRng.like(pixels)
    compressed = rng.chance(0.5) & may_compress
    # Most encoders give a dark picture more bits than a fixed table would.
    room = torch.where(rng.chance(0.2), 0.6, (pixels.mean((1, 2, 3), keepdim=True) / 0.12).clamp(0.15, 1))
    # Turning or cropping a photo moves its blocks off the grid.
    shift = (rng.uniform(0, 16, channels=2) * rng.chance(0.3)).long()
    encoded = _rolled(jpeg(_rolled(pixels, shift), 99 - room * rng.log_uniform(1.5, 60)), -shift)
    pixels = torch.where(compressed, encoded, pixels)
    return torch.where(compressed | rng.chance(0.85), (pixels * 255).round() / 255, pixels)
