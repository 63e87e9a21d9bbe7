"""Bring one shot to another's exposure and white balance, through whatever curve the camera applied."""

import cv2
import numpy as np

from varlide.fusion.planes import sample
from varlide.media.depth import full_scale

# A third of a stop apart in the encoded values. Fixed knots keep noise from passing for a slope.
_KNOTS = 2.0 ** (np.arange(-24, 1) / 3)
_FEWEST_SAMPLES = 20


def fit_gains(base: np.ndarray, other: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """C×knots: the factor that takes each of `other`'s levels to `base`'s, from small aligned copies."""
    wanted, found = (sample(np.atleast_3d(picture))[sample(shared)].T + 1e-4 for picture in (base, other))
    return np.array([_gain_curve(*channel) for channel in zip(wanted, found, strict=True)])


def apply_gains(pixels: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """H×W×C pixels of any depth as float32 under these gains."""
    if pixels.dtype.kind == "f":
        pixels = (pixels.clip(0, 1).astype(np.float32) * 65535 + 0.5).astype(np.uint16)
    levels = np.linspace(0, 1, full_scale(pixels.dtype) + 1)
    tables = np.array([levels * np.interp(levels, _KNOTS, curve) for curve in gains], np.float32)
    if pixels.dtype == np.uint8:
        return cv2.LUT(pixels, np.ascontiguousarray(tables.T[None]))
    return cv2.merge([table.take(plane) for table, plane in zip(tables, cv2.split(pixels), strict=True)])


def _gain_curve(wanted: np.ndarray, found: np.ndarray) -> np.ndarray:
    ratios = wanted / found
    usual = np.median(ratios)
    # Sorting by both pictures keeps the noise of either from bending the curve.
    bins = np.digitize((found + wanted / usual) / 2, np.sqrt(_KNOTS[1:] * _KNOTS[:-1]))
    filled = np.flatnonzero(np.bincount(bins) >= _FEWEST_SAMPLES)
    fitted = {knot: np.quantile(ratios[bins == knot], (0.25, 0.5, 0.75)) for knot in filled}
    # A level that mostly shows something that moved has no one ratio.
    steady = {knot: middle for knot, (low, middle, high) in fitted.items() if high - low < 0.25 * middle}
    if not steady:
        return np.full(len(_KNOTS), usual)
    return np.interp(range(len(_KNOTS)), list(steady), list(steady.values()))
