"""One recursive step of blind PSF estimation, in the Fourier domain.

It deconvolves with the PSF so far until only step edges are left, and then fits the PSF that turns
the strongest of those into the observed gradients.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.psf import (
    RADIUS,
    box_sum,
    centroid,
    gradient_power,
    gradients,
    identity_psf,
    made_periodic,
    normalised,
    power,
    taper,
    transfer,
)
from varlide.ops.sparse_priors import l0, sparse_deconvolution, squared_length
from varlide.ops.tiling import Box

GAP = 32
LAGS = 48
"""The least squares are solved on correlations this far from zero, which is cheaper than on pictures."""
COUPLINGS = (2, 9, 45, 250)
STRONGEST = 0.11
"""The share of the gradients that a fit rests on."""
RIDGE, SMOOTHNESS, SPARSITY = 0.02, 0.02, 0.01
FAINTEST = 0.035
GROWTH = 3
"""How many pixels a PSF may spread in one step. A path is connected, and noise is not."""


class Windows(NamedTuple):
    """Parts of a blurred picture's luma, made periodic, and transformed once for all steps."""

    grey: Tensor
    spectrum: Tensor
    gradient_spectra: Tensor
    trust: Tensor

    @staticmethod
    def of(grey: Tensor, trust: Tensor, margin: int) -> Windows:
        """No edge is trusted within `margin` of the border, since its blur lies partly outside."""
        inner, periodic = Box.of(grey), made_periodic(grey, GAP)
        size = periodic.shape[2:]
        trust = trust * taper(inner.height, inner.width, margin, grey.device)
        trust = functional.pad(trust, (0, size[1] - inner.width, 0, size[0] - inner.height))
        observed = gradients(periodic)[..., : inner.height - 1, : inner.width - 1]
        return Windows(periodic, torch.fft.rfft2(periodic), torch.fft.rfft2(observed, size), trust)


def step_edges(windows: Windows, psf: Tensor, weight: float) -> Tensor:
    """The windows deconvolved under an L0 prior of this weight."""
    response = transfer(psf, *windows.grey.shape[2:])
    return sparse_deconvolution(windows.spectrum, response, windows.grey, l0, weight, COUPLINGS)


def correlations(windows: Windows, latent: Tensor) -> Tensor:
    """N×2×2·LAGS×2·LAGS: the strong gradients of `latent` with themselves, and with the observed ones."""
    edges, size = gradients(latent).mul_(windows.trust), latent.shape[2:]
    strength = squared_length(edges)
    sample = strength[..., ::5, ::5].flatten(1)
    weakest = sample.kthvalue(int(sample.shape[1] * (1 - STRONGEST)), dim=1).values
    spectra = torch.fft.rfft2(edges.mul_(strength.gt_(weakest[:, None, None, None])))
    auto, cross = power(spectra).sum(1), (spectra.conj() * windows.gradient_spectra).sum(1)
    lags = torch.arange(-LAGS, LAGS, device=latent.device)
    rows = torch.fft.ifft(torch.stack([auto, cross], dim=1), dim=2)[:, :, lags]
    return torch.fft.irfft(rows, size[1])[..., lags]


def _least_squares(lagged: Tensor, start: Tensor, support: Tensor) -> Tensor:
    """The kernel within `support`, with no negative values, by the alternating direction method."""
    side, coupling = 2 * LAGS, 0.3
    lagged = lagged * taper(side, side, 16, start.device) / (lagged[:, :1, LAGS, LAGS, None, None] + 1e-9)
    strength = torch.fft.rfft2(lagged[:, :1].roll((-LAGS, -LAGS), (2, 3))).real.relu()
    inverse = 1 / (strength + RIDGE + coupling + SMOOTHNESS * gradient_power(side, side, start.device))
    target, padding = torch.fft.rfft2(lagged[:, 1:]), (LAGS - RADIUS, LAGS - RADIUS - 1) * 2
    kernel, support = functional.pad(start, padding), functional.pad(support, padding)
    dual = torch.zeros_like(kernel)
    for _ in range(8):
        free = torch.fft.irfft2((target + coupling * torch.fft.rfft2(kernel - dual)) * inverse) + dual
        kernel = (free - SPARSITY / coupling * kernel.amax((2, 3), keepdim=True)).relu() * support
        dual = free - kernel
    return functional.pad(kernel, [-margin for margin in padding])


def _without_islands(kernel: Tensor) -> Tensor:
    """Only what is joined to a heavy part of the kernel."""
    present = kernel.sign()
    joined = box_sum(normalised(kernel), 2).gt_(0.05).mul_(present)
    for _ in range(16):
        joined = box_sum(joined, 2).sign_().mul_(present)
    return kernel * joined


def fitted_psf(lagged: Tensor, previous: Tensor, growth: int = GROWTH) -> Tensor:
    """The PSFs that these `correlations` call for, within `growth` pixels of the `previous` ones."""
    kernel = _least_squares(lagged, previous, box_sum(previous, growth).gt_(1e-6))
    kernel = _without_islands(kernel * (kernel > FAINTEST * kernel.amax((2, 3), keepdim=True)))
    psf = normalised(kernel + 1e-9 * identity_psf(1, kernel.device))
    down, across = (round(middle.mean().item()) for middle in centroid(psf))
    return psf.roll((-down, -across), (2, 3))
