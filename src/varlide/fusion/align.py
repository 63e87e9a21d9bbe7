"""Where each pixel of one frame lies in another: the camera's motion, and optical flow where that fails."""

from dataclasses import dataclass

import cv2
import numpy as np

from varlide.fusion.planes import blurred, grey, halved, halvings_to_fit, resized_like, sample

_GUIDE_SIDE = 1024
_THUMBNAIL_SIDE = 256
_PATCH = 12
_BLACK = 0.01
_CLEAR_PEAK = 0.15
_CAMERA_POINTS = 600
# Flow also fits noise, so it counts only where it leaves less than this share of the camera's error.
_FLOW_STARTS, _FLOW_WINS = 0.8, 0.6
# An outline's energy against the noise's, and in squared levels of a guide.
_CLEAR_OF_NOISE, _LEAST_CONTRAST = 1.0, 1.0
_MOST_MISMATCH = 0.35
_LEAST_SHARED = 0.25


def guide_of(pixels: np.ndarray) -> np.ndarray:
    """A small grey copy in 0..255 that does not depend on the exposure."""
    small = halved(grey(pixels), max(1, halvings_to_fit(pixels, _GUIDE_SIDE))).clip(0)
    return 255 * small / (small + max(float(np.median(sample(small))), _BLACK))


def thumbnail_of(guide: np.ndarray) -> np.ndarray:
    return halved(guide, halvings_to_fit(guide, _THUMBNAIL_SIDE))


@dataclass(frozen=True)
class Motion:
    flow: np.ndarray
    """At the guides' size: how far right and down each pixel of the base lies in the other frame."""
    same_scene: bool

    @classmethod
    def between(cls, base: np.ndarray, other: np.ndarray) -> Motion:
        """From the guides of two frames of one size."""
        flow = _dense_flow(base, other)
        camera = _camera_flow(base, flow)
        by_camera, by_flow = _warp(other, camera), _warp(other, flow)
        ratio = (_local_error(base, by_flow) + 1e-3) / (_local_error(base, by_camera) + 1e-3)
        share = blurred(((_FLOW_STARTS - ratio) / (_FLOW_STARTS - _FLOW_WINS)).clip(0, 1), 3)
        same_scene = _look_alike(base, by_camera, _inside(camera))
        return cls(camera + (flow - camera) * cv2.merge([share, share]), same_scene)

    def warp(self, pixels: np.ndarray, interpolation: int = cv2.INTER_LANCZOS4) -> np.ndarray:
        """The other frame's pixels, at any power of two of the guides' size, in the base's view."""
        return _warp(pixels, self._flow_for(pixels), interpolation)

    def warp_weights(self, weights: np.ndarray) -> np.ndarray:
        """Likewise, with 0 for what the other frame does not show."""
        flow = self._flow_for(weights)
        return _warp(weights, flow, cv2.INTER_LINEAR) * _inside(flow)

    def _flow_for(self, pixels: np.ndarray) -> np.ndarray:
        scale = 2.0 ** round(np.log2(max(pixels.shape[:2]) / max(self.flow.shape[:2])))
        return resized_like(self.flow * scale, pixels)


def _dense_flow(base: np.ndarray, other: np.ndarray) -> np.ndarray:
    if min(base.shape) < 2 * _PATCH:  # too small for DIS
        return np.zeros((*base.shape, 2), np.float32)
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(0)
    search.setPatchSize(_PATCH)
    search.setPatchStride(8)
    start = cv2.merge([np.full_like(base, step) for step in _shift(base, other)])
    return search.calc(cv2.convertScaleAbs(base), cv2.convertScaleAbs(other), start)


def _shift(base: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of the whole frame, by phase correlation, which reaches further than the flow's search."""
    times = halvings_to_fit(base, _THUMBNAIL_SIDE // 2)
    one, two = (small - small.mean() for small in (halved(base, times), halved(other, times)))
    if min(one.shape) < _PATCH:
        return np.zeros(2)
    shift, response = cv2.phaseCorrelate(one, two, cv2.createHanningWindow(one.shape[::-1], cv2.CV_32F))
    return np.multiply(shift, 2**times) if response > _CLEAR_PEAK else np.zeros(2)


def _camera_flow(base: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The flow of the homography that most of the well-textured places follow."""
    grid = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in base.shape[::-1])))
    corners = sample(cv2.cornerMinEigenVal(blurred(base, 1), _PATCH), 4 * _CAMERA_POINTS)
    best = np.argsort(corners)[-_CAMERA_POINTS:]
    points, moves = (sample(field, 4 * _CAMERA_POINTS)[best] for field in (grid, flow))
    matrix = cv2.findHomography(points, points + moves, cv2.RANSAC, 0.75)[0] if len(best) >= 4 else None
    return flow if matrix is None else cv2.perspectiveTransform(grid, matrix) - grid


def _warp(pixels: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
    flags = interpolation | cv2.WARP_RELATIVE_MAP
    return cv2.remap(pixels, flow, None, flags, borderMode=cv2.BORDER_REPLICATE)


def _inside(flow: np.ndarray) -> np.ndarray:
    height, width = flow.shape[:2]
    x, y = flow[..., 0] + np.arange(width), flow[..., 1] + np.arange(height)[:, None]
    return (x > -0.5) & (x < width - 0.5) & (y > -0.5) & (y < height - 0.5)


def _local_error(base: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The variance of the difference, which a change of light leaves alone."""
    difference, window = base - other, (_PATCH + 1, _PATCH + 1)
    return (cv2.blur(difference**2, window) - cv2.blur(difference, window) ** 2).clip(0)


def _look_alike(base: np.ndarray, other: np.ndarray, inside: np.ndarray) -> bool:
    """Whether enough of the outlines that stand out of the noise are in both."""
    shared = thumbnail_of(inside.astype(np.float32)) > 0.99
    if shared.mean() < _LEAST_SHARED:
        return False
    small = thumbnail_of(base), thumbnail_of(other)
    noise = sum(np.median(np.abs(picture - cv2.blur(picture, (3, 3)))) ** 2 for picture in small)
    one, two = (blurred(picture, 1) - blurred(picture, 4) for picture in small)
    contrast, mismatch = (blurred(energy, 5)[shared] for energy in (one**2 + two**2, (one - two) ** 2))
    clear = contrast > _CLEAR_OF_NOISE * noise + _LEAST_CONTRAST
    matching = clear & (mismatch < _MOST_MISMATCH * contrast)
    return bool(matching.sum() >= _LEAST_SHARED * clear.sum() or clear.mean() < 0.01)
