"""Average two aligned frames where they differ by no more than their noise."""

from typing import NamedTuple

import cv2
import numpy as np

from varlide.fusion.planes import blurred, grey, halved, resized_like, sample

_BRIGHTNESS_BINS = 8
# The grain of rounding to 8 bits. A source that is cleaner needs no merging.
_LEAST_NOISE = 0.005 / 255**2
# Noise is what the calmest places show. Motion and misalignment only ever add to it.
_CALM_QUANTILE = 0.25
_MOST_OVER_USUAL = 4.0
_CLIPPED = 1 / 255
# The difference is tested in luma at full and half size, and in colour at a quarter. For each: the most
# variance that a camera's noise has there against its grain, and the ratio to that which chance explains.
_MOST_VARIANCE = (22.0, 4.0, 8.0)
_CHANCE = (1.6, 2.2, 3.0)
_FINE_CHANCE = 1.15


class Average(NamedTuple):
    pixels: np.ndarray
    """float32, H×W×3 or H×W."""
    frames: np.ndarray
    """At a quarter of that size: how many frames each place is the mean of."""

    @classmethod
    def of(cls, pixels: np.ndarray) -> Average:
        return cls(pixels, np.ones([-(-side // 4) for side in pixels.shape[:2]], np.float32))


def merge(base: Average, other: Average) -> Average:
    """Move `base` towards `other` as far as they agree. The result takes over `other`'s memory."""
    difference = cv2.subtract(other.pixels, base.pixels, dst=other.pixels)
    added = _agreeing_frames(base, difference, other.frames)
    frames = base.frames + added
    share = resized_like(added / frames, difference)
    cv2.multiply(difference, cv2.merge([share] * 3) if difference.ndim == 3 else share, dst=difference)
    return Average(cv2.add(difference, base.pixels, dst=difference), frames)


def _agreeing_frames(base: Average, difference: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """As many of `frames` as agree. Full size shows misalignment; smaller sizes, a ghost under the noise."""
    shared = sample(frames) > 0.5 * np.median(sample(frames))
    if not shared.any():
        return np.zeros_like(frames)
    luma, half = grey(difference), halved(difference)
    quarter = halved(half)
    expected = 1 / base.frames + 1 / np.maximum(frames, 1e-3)
    energies = [
        cv2.blur(halved(grey(np.square(level)), times) / expected, (3, 3))
        for level, times in ((luma, 2), (grey(half), 1), (quarter, 0))
    ]
    # The octave between half and quarter size holds neither a change of light nor interpolation errors.
    octave = energies[1] - cv2.blur(np.square(grey(quarter)) / expected, (3, 3))
    grain = _grain(octave, np.square(luma[::4, ::4]) / expected, grey(halved(base.pixels, 2)), shared)
    ratios = []
    for energy, most in zip(energies, _MOST_VARIANCE, strict=True):
        relative = energy / grain
        ratios.append(relative / float(np.clip(np.median(sample(relative)[shared]), most / 16, most)))
    # Small errors that are spread widely count as more noise, as in a Kalman filter.
    error = (blurred(ratios[0].clip(max=4), 2) - _FINE_CHANCE).clip(0) * expected
    excess = np.maximum.reduce([ratio - chance for ratio, chance in zip(ratios, _CHANCE, strict=True)])
    return frames / (1 + frames * error) / (1 + np.square(2 * excess.clip(0)))


def _grain(
    variance: np.ndarray, squares: np.ndarray, brightness: np.ndarray, shared: np.ndarray
) -> np.ndarray:
    """The variance of one frame's grain at each place, as a function of its brightness."""
    levels, variances = sample(brightness)[shared], sample(variance)[shared]
    bins = np.array_split(np.argsort(levels), min(_BRIGHTNESS_BINS, len(levels)))
    noise = np.array([np.quantile(variances[members], _CALM_QUANTILE) for members in bins])
    middles = np.array([levels[members].mean() for members in bins])
    # A thing that moves may have a bin to itself, or an outline near every place. Noise is in most pixels.
    usual = min(_unclipped_median(noise, middles), _unclipped_median(sample(squares)[shared], levels))
    noise = np.minimum(noise, _MOST_OVER_USUAL * usual).clip(_LEAST_NOISE)
    return np.interp(brightness, middles, noise).astype(np.float32)


def _unclipped_median(values: np.ndarray, levels: np.ndarray) -> float:
    """Black bars and burnt areas have no noise at all."""
    unclipped = (levels > _CLIPPED) & (levels < 1 - _CLIPPED)
    return float(np.median(values[unclipped] if unclipped.any() else values))
