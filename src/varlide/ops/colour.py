"""Brightness, gamma and rounding."""

import torch
from torch import Tensor


def luma(rgb: Tensor) -> Tensor:
    """Rec. 601 luma, N×1×H×W."""
    red, green, blue = rgb.split(1, dim=1)
    return (0.299 * red).add(green, alpha=0.587).add(blue, alpha=0.114)


def rgb_from(grey: Tensor, chroma: Tensor) -> Tensor:
    """From luma, and red and blue less luma."""
    red, blue = chroma.split(1, dim=1)
    return grey + torch.cat([red, -(0.299 * red + 0.114 * blue) / 0.587, blue], dim=1)


def lightness(rgb: Tensor) -> Tensor:
    """Near CIE's L*, N×1×H×W. Luma takes a strong red or blue for much darker than it looks."""
    return (luma(rgb.square()) + 1e-24).sqrt()


def peak(rgb: Tensor) -> Tensor:
    """The brightest channel, N×1×H×W: the first to clip."""
    return rgb.amax(1, keepdim=True)


def as_bytes(picture: Tensor) -> Tensor:
    return (picture.float().clamp(0, 1) * 255).round().byte()


def raised(values: Tensor, exponent: Tensor | float) -> Tensor:
    """`values ** exponent` for a positive exponent, at a quarter of a CPU's time."""
    return (values.log2() * exponent).exp2_()


def srgb_to_linear(encoded: Tensor) -> Tensor:
    curved = raised((encoded.clamp(min=0.04045) + 0.055) / 1.055, 2.4)
    return torch.where(encoded > 0.04045, curved, encoded / 12.92)


def linear_to_srgb(linear: Tensor) -> Tensor:
    curved = 1.055 * raised(linear.clamp(min=0.0031308), 1 / 2.4) - 0.055
    return torch.where(linear > 0.0031308, curved, linear * 12.92)
