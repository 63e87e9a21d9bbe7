"""Point spread functions (PSFs): N×1×SIDE×SIDE kernels that sum to 1, and filtering with them."""

import math

import torch
from torch import Tensor

from varlide.ops.fourier import frequencies

RADIUS = 31
SIDE = 2 * RADIUS + 1


def offsets(device: torch.device) -> Tensor:
    return torch.arange(-RADIUS, RADIUS + 1.0, device=device)


def normalised(psf: Tensor) -> Tensor:
    return psf / (psf.sum((2, 3), keepdim=True) + 1e-12)


def identity_psf(count: int, device: torch.device) -> Tensor:
    line = (offsets(device) == 0).float()
    return (line[:, None] * line).expand(count, 1, -1, -1)


def centroid(psf: Tensor) -> tuple[Tensor, Tensor]:
    """Down and across from the middle, each N×1×1×1."""
    line = offsets(psf.device)
    return (psf * line[:, None]).sum((2, 3), keepdim=True), (psf * line).sum((2, 3), keepdim=True)


def principal_axis(down: Tensor, across: Tensor, weights: Tensor) -> Tensor:
    """N×2, across and down: the straight, even motion with the spread of N×M centred, weighted points."""
    xx, yy, xy = ((weights * a * b).sum(1) for a, b in ((across, across), (down, down), (across, down)))
    length = (6 * (xx + yy + torch.hypot(xx - yy, 2 * xy))).sqrt()
    angle = torch.atan2(2 * xy, xx - yy) / 2
    return length[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)


def psf_reach(psf: Tensor) -> Tensor:
    """How far the farthest of these PSFs' points lies from the middle, along either axis."""
    line = offsets(psf.device).abs()
    return (line[:, None].maximum(line) * (psf > 0.02 * psf.amax((2, 3), keepdim=True))).max()


def psf_length(psf: Tensor) -> Tensor:
    """N: the length of the straight motion that spreads a point as far."""
    line, (middle_down, middle_across) = offsets(psf.device), centroid(psf)
    down, across = (
        (part.expand_as(psf)).flatten(1) for part in (line[:, None] - middle_down, line - middle_across)
    )
    return principal_axis(down, across, psf.flatten(1)).norm(dim=1)


def rescaled(psf: Tensor, factor: float) -> Tensor:
    """The same blur in a picture `factor` times as large."""
    line = offsets(psf.device)
    weights = (1 - (line[:, None] - factor * line).abs() / max(factor, 1)).clamp(min=0)
    return normalised(weights @ psf @ weights.T)


def transfer(psf: Tensor, height: int, width: int) -> Tensor:
    """The half spectrum at this size. It moves nothing: the scene stays at the middle of its path."""
    line, spectra = offsets(psf.device), []
    for middle, cycles in zip(centroid(psf), frequencies(height, width, psf.device), strict=True):
        angle = -2 * math.pi * cycles.reshape(-1, 1) * (line - middle)
        spectra.append(torch.complex(angle.cos(), angle.sin()))
    return spectra[0] @ psf.to(spectra[0].dtype) @ spectra[1].mT


def power(spectrum: Tensor) -> Tensor:
    return torch.addcmul(spectrum.real.square(), spectrum.imag, spectrum.imag)


def gradient_power(height: int, width: int, device: torch.device) -> Tensor:
    """The squared response of the gradient. A photo's spectrum falls about as its inverse does."""
    down, across = frequencies(height, width, device)
    return 4 * ((math.pi * down).sin().square() + (math.pi * across).sin().square())


def gradients(grey: Tensor) -> Tensor:
    """N×2×H×W: forward differences, down and across, which wrap round."""
    return torch.cat([grey.roll(-1, 2), grey.roll(-1, 3)], dim=1).sub_(grey)


def gradients_adjoint(field: Tensor) -> Tensor:
    down, across = field.split(1, dim=1)
    return down.roll(1, 2).sub_(down).add_(across.roll(1, 3)).sub_(across)


def _fast_length(length: int) -> int:
    """The next length with small prime factors, which a Fourier transform likes."""
    step = 2 ** max(1, length.bit_length() - 4)
    return min(step * multiple for multiple in (8, 9, 10, 12, 14, 16) if step * multiple >= length)


def made_periodic(picture: Tensor, gap: int) -> Tensor:
    """Extend by `gap` pixels or more that fade from each far edge to the near one: wrapping makes no step."""
    for axis in (3, 2):
        added = _fast_length(max(picture.shape[axis] + gap, 2 * SIDE)) - picture.shape[axis]
        fade = ((torch.arange(added, device=picture.device) + 0.5) * (math.pi / 2 / added)).sin().square()
        ends = picture.narrow(axis, -1, 1), picture.narrow(axis, 0, 1)
        picture = torch.cat([picture, torch.lerp(*ends, fade if axis == 3 else fade[:, None])], axis)
    return picture


def box_sum(psf: Tensor, radius: int) -> Tensor:
    """The sum over each point's neighbours within `radius`."""
    line = offsets(psf.device)
    band = (line[:, None] - line).abs_().le_(radius)
    return band @ psf @ band


def taper(height: int, width: int, margin: int, device: torch.device) -> Tensor:
    """1 inside, and falling smoothly to 0 over `margin` pixels at each edge."""

    def along(length: int) -> Tensor:
        rising = torch.arange(length, device=device) + 0.5
        return ((rising.minimum(length - rising) / margin).clamp(max=1) * (math.pi / 2)).sin().square()

    return along(height)[:, None] * along(width)
