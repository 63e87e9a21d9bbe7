"""The paper's reference-free losses, Eq. 8-11. Each is a mean over the batch."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import luma

BINS = 32
STRUCTURE_RANGE = 4.0
PATCH_GRID = 4


def exposure_loss(means: Tensor, targets: Tensor) -> Tensor:
    """Eq. 8."""
    return (means - targets).abs().mean()


def phase_structure(picture: Tensor) -> Tensor:
    """S*: the picture of the phase alone, scaled so that its mean square is 1 at any size."""
    spectrum = torch.fft.rfft2(luma(picture), norm="ortho")
    # The floor keeps the gradient finite where there is no amplitude, and so no phase.
    unit = spectrum * (spectrum.real.square() + spectrum.imag.square() + 1e-7).rsqrt()
    return torch.fft.irfft2(unit, picture.shape[2:], norm="ortho").abs()


def entropy_loss(structure: Tensor) -> Tensor:
    """Eq. 9, on a histogram whose bins share each value linearly, so that it has a gradient."""
    places = (structure.flatten(1) * ((BINS - 1) / STRUCTURE_RANGE)).clamp(max=BINS - 1)
    lower = places.detach().long().clamp(max=BINS - 2)
    counts = places.new_zeros(len(places), BINS).scatter_add(1, lower, 1 + lower - places)
    shares = counts.scatter_add(1, lower + 1, places - lower) / places.shape[1]
    return -(shares * (shares + 1e-9).log()).sum(1).mean()


def contrast_loss(structure: Tensor) -> Tensor:
    """Eq. 10, over a grid of 16 patches."""
    means = functional.adaptive_avg_pool2d(structure, PATCH_GRID)
    return (means.square() - functional.adaptive_avg_pool2d(structure.square(), PATCH_GRID)).mean()


def variation_loss(picture: Tensor) -> Tensor:
    """Eq. 11, as a mean: the paper's sum would dwarf the other terms."""
    return picture.diff(dim=2).abs().mean() + picture.diff(dim=3).abs().mean()
