"""Deconvolution with a known PSF for each region, and the evidence for trusting it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import luma, rgb_from
from varlide.ops.noise import BLOCK, noise_deviation
from varlide.ops.psf import gradient_power, made_periodic, power, psf_length, psf_reach, transfer
from varlide.ops.regions import FADE, Regions
from varlide.ops.sparse_priors import sparse_deconvolution, total_variation
from varlide.ops.tiling import Box, block_means, pad_to_multiple

LAMP_LEVEL = 0.94
LAMP_CELL = 8
LEAST_WEIGHT, NOISE_WEIGHT = 3e-4, 4.0
"""The prior's weight is the first, and the second times the noise's variance."""
COUPLINGS = (15, 35, 80, 180)
EVIDENCE = 4


class Deconvolved(NamedTuple):
    picture: Tensor
    unexplained: Tensor
    """The luma by which the backbone's result, blurred again, differs from the observed one."""
    evidence: Tensor
    """EVIDENCE planes at a quarter of the size, even in each region. All are 0 where there is no PSF."""


def without_psf(sharp: Tensor) -> Deconvolved:
    nothing = torch.zeros_like(sharp[:, :1])
    return Deconvolved(sharp, nothing, nothing[..., ::4, ::4].expand(-1, EVIDENCE, -1, -1))


def near_lamps(picture: Tensor, reach: float) -> Tensor:
    """1 within about `reach` of clipped pixels, whose blur is no convolution of what was recorded."""
    clipped = pad_to_multiple(luma(picture).gt_(LAMP_LEVEL), LAMP_CELL)
    cells, radius = block_means(clipped, LAMP_CELL).mul_(16).clamp_(max=1), 1 + int(reach / LAMP_CELL)
    spread = functional.avg_pool2d(
        functional.max_pool2d(cells, 2 * radius + 1, 1, radius), 3, 1, 1, False, False
    )
    return Box.of(picture).cut(functional.interpolate(spread, scale_factor=LAMP_CELL, mode="bilinear"))


def _planes(rgb: Tensor) -> Tensor:
    grey = luma(rgb)
    return torch.cat([grey, rgb[:, ::2] - grey], dim=1)


def _in_window(observed: Tensor, guess: Tensor, trust: Tensor, psf: Tensor, weight: float) -> Tensor:
    """Luma and chroma deconvolved, then the unexplained luma.

    Where the picture is not trusted, and beyond its border, the guess blurred again stands in for it.
    So neither a lamp nor the border rings.
    """
    inner, guess = Box.of(observed), made_periodic(guess, 32)
    size = guess.shape[2:]
    response, guessed = transfer(psf, *size), torch.fft.rfft2(guess)
    reblurred = guessed * response
    unexplained = (observed - inner.cut(torch.fft.irfft2(reblurred, size))).mul_(trust)
    residual = torch.fft.rfft2(made_periodic(unexplained, 32))
    smoothness = gradient_power(size[0], size[1], psf.device)

    def wiener(noise_to_signal: Tensor) -> Tensor:
        return response.conj() * (power(response) + noise_to_signal).reciprocal()

    spectrum = reblurred[:, :1] + residual[:, :1]
    start = torch.fft.irfft2(spectrum * wiener(COUPLINGS[0] * weight * smoothness), size)
    grey = sparse_deconvolution(spectrum, response, start, total_variation, weight, COUPLINGS)
    chroma = torch.fft.irfft2(
        guessed[:, 1:] + residual[:, 1:] * wiener(100 * weight * (smoothness + 0.1)), size
    )
    return torch.cat([inner.cut(grey), inner.cut(chroma), unexplained[:, :1]], dim=1)


def _evidence(psf: Tensor, observed: Tensor, guess: Tensor, result: Tensor) -> Tensor:
    """A failed fit has a scattered PSF, disagrees with the backbone, and adds ripples."""
    ours, theirs = (result - observed).flatten(), (guess - observed).flatten()
    ripples = [
        (plane[..., ::2, :].diff(dim=3).abs().mean() + plane[..., ::2].diff(dim=2).abs().mean())
        for plane in (result, observed)
    ]
    figures = [
        -psf.square().sum().log() / 3,
        psf_length(psf)[0].log1p() / 3,
        2 * functional.cosine_similarity(ours, theirs, dim=0),
        2 * ((ripples[0] + 1e-4) / (ripples[1] + 1e-4)).log(),
    ]
    return torch.stack(figures).nan_to_num()[None, :, None, None]


def deconvolve(toned: Tensor, denoised: Tensor, sharp: Tensor, psfs: Tensor) -> Deconvolved:
    """Of one picture, with a PSF for each of its `Regions`. `sharp` is the backbone's result."""
    regions, reach = Regions.of(toned), int(psf_reach(psfs))
    noise = noise_deviation(pad_to_multiple(luma(toned), BLOCK))
    weight, trust = LEAST_WEIGHT + NOISE_WEIGHT * noise.item() ** 2, 1 - near_lamps(denoised, reach / 2)
    observed, guess = _planes(denoised), _planes(sharp)

    def part(box: Box, psf: Tensor) -> Tensor:
        window = box.grown(FADE + reach) & regions.whole
        planes = _in_window(window.cut(observed), window.cut(guess), window.cut(trust), psf, weight)
        return regions.faded(box).within(window).cut(planes)

    planes = regions.joined(map(part, regions.boxes, psfs.split(1), strict=True))
    evidence = toned.new_empty(1, EVIDENCE, *toned[..., ::4, ::4].shape[2:])
    for box, psf in zip(regions.boxes, psfs.split(1), strict=True):
        box.shrunk(4).cut(evidence)[:] = _evidence(
            psf, *(box.cut(p[:, :1]) for p in (observed, guess, planes))
        )
    return Deconvolved(rgb_from(planes[:, :1], planes[:, 1:3]), planes[:, 3:], evidence)
