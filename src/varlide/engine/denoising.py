"""The denoising stage, which every picture goes through, and the cleaning of its shadows' colour."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.engine.grid import by_grid
from varlide.engine.source import Source
from varlide.models.chain import Chain
from varlide.models.denoiser import COARSE, coarse, log_gain
from varlide.models.precision import Precision
from varlide.ops.colour import luma
from varlide.ops.curves import linear_step
from varlide.ops.grain import with_grain
from varlide.ops.noise import BLOCK, noise_profile
from varlide.ops.tiling import Box, double, enlarged, halve, pad_to_multiple, reduced
from varlide.ops.tracing import known_true

CONTEXT = 32
STRIPS = 12
"""The noise is measured in this many strips across the picture."""
PROFILE_OFFSET = 0.9
"""The denoiser allows for the texture that inflates a crop's measure. A whole picture's has less."""
MOST_DEVIATIONS = 6
COLOUR_CONTEXT = 48
COLOUR_FACTORS = (4, 2, 1)
BROAD = 32
"""The colour stage keeps the mean colour of blocks of this side, in its own pixels. So it drains none."""
COLOUR_GAINS = (0.4, 1.1)
DEEP = (24 / 255, 12 / 255)
"""The log gains and the original's levels at which the colour stage begins, and is full."""
FLAT = (0.15**2, 0.06**2)
"""Variances within a coarse pixel. A star is brighter when toned at that size, and would get a halo."""
CRUSHED = (3.5 / 255, 2 / 255)
"""Under these levels a file has lost light to rounding, so an area's mean brightness may change."""


class Noisy(NamedTuple):
    """A toned picture, and what the denoiser is told about it."""

    toned: Source
    coarse_original: Tensor
    profile: Tensor

    @staticmethod
    def of(toned: Source, coarse_original: Tensor) -> Noisy:
        whole, rows = toned.whole, max(1, toned.whole.height // BLOCK)
        tops = sorted({BLOCK * (rows * (2 * strip + 1) // (2 * STRIPS)) for strip in range(STRIPS)})
        width = whole.width // BLOCK * BLOCK or whole.width
        strips = [toned.read(Box.at(0, top, width, BLOCK) & whole) for top in tops]
        profile = noise_profile(pad_to_multiple(torch.cat(strips, dim=2), BLOCK))
        return Noisy(toned, coarse_original, profile)


class CleanColour(NamedTuple):
    """COARSE times smaller than the picture."""

    picture: Tensor
    weight: Tensor


def denoise(chain: Chain, precision: Precision, noisy: Noisy, box: Box, toned: Tensor) -> Tensor:
    """`toned` is this box of the picture, which starts at multiples of COARSE."""
    with precision.fast():
        original = box.shrunk(COARSE).cut(noisy.coarse_original)
        denoised = Box.of(toned).cut(
            chain.denoiser(pad_to_multiple(toned, COARSE), original, noisy.profile + PROFILE_OFFSET)
        )
    # Whatever the weights, no pixel moves further than the measured noise and the lifted rounding allow.
    gain = log_gain(*(picture.mean((2, 3), keepdim=True) for picture in (toned[..., ::8, :], original))).exp()
    most = MOST_DEVIATIONS * (noisy.profile.amax((1, 2)) / 2).exp()[:, None, None, None] + 2 / 255 * gain
    return with_grain(toned, denoised.sub_(toned).clamp_(-most, most).add_(toned), gain)


def clean_colour(
    chain: Chain, precision: Precision, toned: Tensor, original: Tensor, strength: Tensor
) -> CleanColour:
    """Of a whole picture, COARSE times smaller. The widest blotches go first, at smaller sizes still."""
    after, before = reduced(toned, 8), reduced(original, 8)
    gain = log_gain(after, before)
    # Black has a gain even in a picture that nothing has lifted, since rounding counts too.
    lifted = linear_step((gain - log_gain(before, before)).mean((2, 3), keepdim=True), 0, 0.1)
    weight = lifted * linear_step(gain, *COLOUR_GAINS) * linear_step(luma(before), *DEEP)
    weight = functional.interpolate(strength * weight, toned.shape[2:], mode="bilinear")
    if known_true(~weight.any()):
        return CleanColour(toned, weight)

    def cleaned(picture: Tensor, before: Tensor) -> Tensor:
        def piece(box: Box) -> Tensor:
            with precision.fast():
                return chain.colour(box.cut(picture).clamp(0, 1), box.cut(before))

        return by_grid(Box.of(picture), COLOUR_CONTEXT, piece)

    sizes = [(reduced(toned, factor), reduced(original, factor)) for factor in COLOUR_FACTORS]
    change = torch.zeros_like(halve(sizes[0][0]))
    for picture, before in sizes:
        change = cleaned(picture + Box.of(picture).cut(double(change)), before) - picture
    broad, crushed = _broad(change, BROAD), linear_step(_broad(luma(original), 8), *CRUSHED)
    return CleanColour(toned + change - broad + crushed * luma(broad), weight)


def _broad(plane: Tensor, factor: int) -> Tensor:
    return Box.of(plane).cut(enlarged(reduced(plane, factor), factor))


def with_clean_colour(denoised: Tensor, box: Box, clean: CleanColour) -> Tensor:
    """This box of the denoised picture with the coarse colour of `clean`, and its broadest luma."""
    picture, weight = map(box.shrunk(COARSE).cut, clean)
    if known_true(~weight.any()):
        return denoised
    mean = coarse(denoised)
    flat = linear_step(coarse(luma(denoised).square_()) - luma(mean).square(), *FLAT)
    grey = luma(picture - mean)
    change = (picture - mean - grey).add_(_broad(grey * flat, 4)).mul_(weight)
    return denoised + Box.of(denoised).cut(
        functional.interpolate(change, scale_factor=COARSE, mode="bilinear")
    )
