"""One picture from many shots. They are read one at a time, so memory does not grow with their number."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from varlide.errors import VarlideError
from varlide.fusion.align import Motion, guide_of, thumbnail_of
from varlide.fusion.average import Average, merge
from varlide.fusion.exposure import apply_gains, fit_gains
from varlide.fusion.planes import blurred, grey, halved, halvings_to_fit, sample
from varlide.media.depth import full_scale

MOST_FRAMES = 64
OTHER_SIZE, OTHER_SCENE = "of another size", "of another scene"

_REDUCED_SIDE = 2048
# Sharpness varies this much among frames that are not shaken.
_AS_SHARP = 0.85
# A camera's larger pictures are soft enough for the faster interpolation.
_MOST_LANCZOS_PIXELS = 4e6


class Merged(NamedTuple):
    pixels: np.ndarray
    """float32, H×W×C, in 0..1."""
    base: int
    used: int
    left_out: dict[int, str]
    """The reason, by the frame's number."""


class _Look(NamedTuple):
    shape: tuple[int, ...]
    thumbnail: np.ndarray
    sharpness: float


def merge_burst(
    read: Callable[[int], np.ndarray],
    count: int,
    base: int | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Merged:
    """Merge the frames `read(number)`, which are grey or RGB and H×W×C, into the sharpest or into `base`.

    Of more than `MOST_FRAMES`, it takes those nearest to the base.
    """
    looks = []
    for number in range(count):
        looks.append(_look_at(read(number)))
        progress(0.25 * len(looks) / count)
    base, left_out = _choose_base(looks) if base is None else (base, _strangers(looks, base))
    others = [number for number in _nearest(base, count) if number not in left_out]
    if not others:
        reasons = " or ".join(sorted(set(left_out.values())))
        raise VarlideError(f"nothing can be merged: the other frames are {reasons}")

    average = Average.of(_floats(read(base)))
    guide, small = guide_of(average.pixels), _small(average.pixels)
    for done, number in enumerate(others, 1):
        other = _aligned(read(number), guide, small)
        # Blur that hides in the noise would add up over the frames.
        sharpness = (looks[number].sharpness + 1e-9) / (_AS_SHARP * looks[base].sharpness + 1e-9)
        average = merge(average, other._replace(frames=other.frames * min(sharpness, 1) ** 2))
        progress(0.25 + 0.75 * done / len(others))
    return Merged(
        np.atleast_3d(average.pixels.clip(0, 1, out=average.pixels)), base, len(others) + 1, left_out
    )


def _floats(pixels: np.ndarray) -> np.ndarray:
    """H×W×3 or H×W, in 0..1."""
    planes = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    return np.multiply(planes, np.float32(1 / full_scale(pixels.dtype)), dtype=np.float32, order="C")


def _reduced(pixels: np.ndarray) -> np.ndarray:
    """Floats that are large enough to judge a frame by. Integers are halved first, which is much quicker."""
    exact = np.atleast_3d(_floats(pixels)) if pixels.dtype.kind == "f" else pixels
    return _floats(np.atleast_3d(halved(exact, halvings_to_fit(pixels, _REDUCED_SIDE))))


def _small(pixels: np.ndarray) -> np.ndarray:
    return halved(pixels, max(2, halvings_to_fit(pixels, 512)))


def _look_at(pixels: np.ndarray) -> _Look:
    luma = grey(_reduced(pixels))
    return _Look(pixels.shape, thumbnail_of(guide_of(luma)), _sharpness(luma))


def _sharpness(luma: np.ndarray) -> float:
    """Fine detail above the noise, against coarse detail, so that neither noise nor exposure counts."""
    fine = halved(np.square(blurred(luma, 0.7) - blurred(luma, 1.4)), 3)
    small = halved(luma, 2)
    coarse = np.square(small - blurred(small, 2))
    return float((fine - 2 * np.quantile(sample(fine), 0.2)).clip(0).mean() / (coarse.mean() + 1e-12))


def _nearest(base: int, count: int) -> list[int]:
    return sorted(sorted(range(count), key=lambda number: abs(number - base))[1:MOST_FRAMES])


def _strangers(looks: list[_Look], base: int) -> dict[int, str]:
    reasons = {}
    for number in _nearest(base, len(looks)):
        if looks[number].shape != looks[base].shape:
            reasons[number] = OTHER_SIZE
        elif not Motion.between(looks[base].thumbnail, looks[number].thumbnail).same_scene:
            reasons[number] = OTHER_SCENE
    return reasons


def _choose_base(looks: list[_Look]) -> tuple[int, dict[int, str]]:
    """The sharpest frame of the largest group that shows one scene, and the frames outside that group."""
    waiting = sorted(range(len(looks)), key=lambda number: -looks[number].sharpness)
    groups = []
    while waiting:
        base = waiting[0]
        strangers, near = _strangers(looks, base), _nearest(base, len(looks))
        groups.append((base, strangers))
        if 2 * len(strangers) <= len(near):
            break
        waiting = [number for number in waiting[1:] if number in strangers or number not in near]
    return min(groups, key=lambda group: len(group[1]))


def _aligned(pixels: np.ndarray, base_guide: np.ndarray, base_small: np.ndarray) -> Average:
    """A frame in the base's view and exposure, counted by how much light it had."""
    reduced = _reduced(pixels)
    motion, small = Motion.between(base_guide, guide_of(reduced)), _small(reduced)
    shared = motion.warp_weights(np.ones(small.shape[:2], np.float32)) > 0.5
    small = motion.warp(small, cv2.INTER_CUBIC)
    matched = apply_gains(pixels, fit_gains(base_small, small, shared | ~shared.any()))
    light = float(np.median(sample(small) + 1e-4) / np.median(sample(base_small) + 1e-4)) ** 2
    is_large = pixels.shape[0] * pixels.shape[1] > _MOST_LANCZOS_PIXELS
    warped = motion.warp(matched, cv2.INTER_CUBIC if is_large else cv2.INTER_LANCZOS4)
    return Average(warped, motion.warp_weights(Average.of(warped).frames) * min(light, 4.0))
