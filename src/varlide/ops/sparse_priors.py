"""Deconvolution under a prior that gradients are sparse, by half-quadratic splitting."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from varlide.ops.psf import gradient_power, gradients, gradients_adjoint, power

Shrink = Callable[[Tensor, float], Tensor]
"""From the squared lengths of gradients and a threshold, the factor on each. It works in place."""


def squared_length(field: Tensor) -> Tensor:
    down, across = field.split(1, dim=1)
    return torch.addcmul(down * down, across, across)


def l0(squared: Tensor, threshold: float) -> Tensor:
    """Keeps strong edges whole, as steps, and flattens the rest (Xu et al. 2013)."""
    return squared.gt_(threshold)


def total_variation(squared: Tensor, threshold: float) -> Tensor:
    return squared.add_(1e-12).rsqrt_().mul_(-threshold).add_(1).relu_()


def sparse_deconvolution(
    spectrum: Tensor,
    response: Tensor,
    start: Tensor,
    shrink: Shrink,
    weight: float,
    couplings: Iterable[float],
) -> Tensor:
    """From `start` towards the periodic picture that `response` blurs into the one with this half `spectrum`.

    There is one step for each coupling, which is a multiple of the prior's `weight`.
    """
    size, picture = start.shape[2:], start
    data = response.conj() * spectrum
    # Repeated for the real and the imaginary part, since a division that broadcasts over them is slow.
    strength, smoothness = (
        torch.view_as_real(torch.complex(plane, plane))
        for plane in (power(response), gradient_power(size[0], size[1], start.device))
    )
    for coupling in couplings:
        field = gradients(picture)
        field *= shrink(squared_length(field), 1 / coupling)
        pull = torch.fft.rfft2(gradients_adjoint(field).mul_(coupling * weight)).add_(data)
        torch.view_as_real(pull).div_(strength.add(smoothness, alpha=coupling * weight))
        picture = torch.fft.irfft2(pull, size)
    return picture
