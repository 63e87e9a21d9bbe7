"""Eq. 3-6: rotary position encodings. A rotation is …×tokens×pairs×2, holding cosine and sine."""

import math

import torch
from torch import Tensor

from varlide.ops.fourier import dft2


def spatial_rotation(side: int, finest: int, head_size: int, base: float, device: torch.device) -> Tensor:
    """Eq. 5: half of the channel pairs encode a token's row, half its column, on the finest grid."""
    quarter = head_size // 4
    rates = base ** (-torch.arange(quarter, device=device) / quarter)
    angles = (torch.arange(side, device=device) * (finest / side))[:, None] * rates
    rows, columns = angles[:, None].expand(-1, side, -1), angles[None].expand(side, -1, -1)
    both = torch.cat([rows, columns], dim=-1).flatten(0, 1)
    return torch.stack([both.cos(), both.sin()], dim=-1)


def frequency_rotation(tokens: Tensor) -> Tensor:
    """Eq. 3-4: the Fourier phase of a square map N×tokens×C, one angle per token for all pairs."""
    side = math.isqrt(tokens.shape[1])
    with torch.autocast(tokens.device.type, enabled=False):
        real, imaginary = dft2(tokens.float().mean(-1).unflatten(1, (side, side)), side)
    # A bin with no amplitude has no phase: the offset makes it zero.
    spectrum = torch.stack([real + 1e-3, imaginary], dim=-1).flatten(1, 2)[:, :, None]
    return spectrum * (spectrum.square().sum(-1, keepdim=True) + 1e-12).rsqrt()


def fuse(frequency: Tensor, spatial: Tensor, mix: Tensor) -> Tensor:
    """Eq. 6, with `mix` as λ."""
    return mix * frequency + (1 - mix) * spatial


def rotate(heads: Tensor, rotation: Tensor) -> Tensor:
    """Turn each pair of adjacent channels of N×tokens×heads×C."""
    cos, sin = rotation.unsqueeze(-3).unbind(-1)
    straight = torch.stack([cos, cos], dim=-1).flatten(-2)
    crossed = torch.stack([-sin, sin], dim=-1).flatten(-2)
    swapped = heads.unflatten(-1, (-1, 2)).flip(-1).flatten(-2)
    return torch.addcmul(heads * straight, swapped, crossed)
