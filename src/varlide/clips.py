"""Restore a clip: each frame as a still, held steady within a shot."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn import functional

from varlide.errors import import_extra
from varlide.media.formats import MAX_MEGAPIXELS
from varlide.options import UNCHANGED, Options

if TYPE_CHECKING:
    from varlide.restorer import Analysis, Restorer

# Changes of brightness are natural logarithms, and medians over the frame so that a lamp is none.
_CUT_CHANGE = 0.2
_CUT_SURPRISE = 3.0
_REAL_DRIFT = 0.07
_WOBBLE = 0.06
_BLACK = 0.01
# The time constants of exposure, in a still scene and in one that changes.
_SLOWEST_SECONDS, _FASTEST_SECONDS = 6.0, 0.2

# Differences between two results, as a share of the range.
_SHIMMER = 0.045
# The most of the last result that a frame keeps.
_HOLD = 0.85


def restore_clip(
    restorer: "Restorer",
    source: Path | str,
    target: Path | str,
    options: Options,
    *,
    strip_metadata: bool = False,
    max_megapixels: float = MAX_MEGAPIXELS,
    progress: Callable[[int, int], None] | None = None,
) -> list[str]:
    """Restore `source` into `target`, with `progress(done, total)` after each frame. Returns its notes."""
    import_extra("av", "video")
    from varlide.media.video.edit import edit_clip

    edit = FrameRestorer(restorer, options)
    return edit_clip(
        Path(source),
        Path(target),
        edit,
        strip_metadata=strip_metadata,
        max_megapixels=max_megapixels,
        progress=progress,
    )


class FrameRestorer:
    """Restores the float32 RGB frames of one clip, in order. A shot's first frame equals the still."""

    def __init__(self, restorer: "Restorer", options: Options) -> None:
        self._restorer, self._options = restorer, options
        self._shots = ShotTracker()
        self._last: tuple[Analysis, np.ndarray] | None = None

    def __call__(self, pixels: np.ndarray, seconds: float) -> np.ndarray:
        inertia = self._shots.inertia(pixels, seconds)
        if inertia is None or self._last is None:
            analysis = self._restorer.analyse(pixels, self._options)
            result = self._restorer.render(pixels, analysis, self._options)
        else:
            analysis = self._restorer.analyse(pixels, self._options, previous=self._last[0], inertia=inertia)
            result = self._restorer.render(pixels, analysis, self._options)
            if self._options != UNCHANGED:
                result = hold_level(result, self._last[1])
            result = hold_still(result, self._last[1], max(self._options.denoise, self._options.deblur))
        self._last = analysis, result
        return result


class ShotTracker:
    """Tells cuts from motion, and a lasting change of light from a blinking lamp."""

    def __init__(self) -> None:
        self._thumbnail: torch.Tensor | None = None
        self._settled = torch.empty(0)
        self._change = self._seconds = 0.0

    def inertia(self, pixels: np.ndarray, seconds: float) -> float | None:
        """How much of the last frame's exposure this frame keeps; None where a shot starts."""
        thumbnail = _thumbnail(pixels)
        last, self._thumbnail = self._thumbnail, thumbnail
        elapsed, self._seconds = seconds - self._seconds, seconds
        usual, self._change = self._change, 0.0 if last is None else _distance(thumbnail, last)
        # A fast pan changes every frame a lot; a cut changes one far more than the one before.
        # A flash's end is no surprise after its start, but it moves the whole frame one way.
        surprising = self._change > max(_CUT_CHANGE, _CUT_SURPRISE * usual)
        if last is None or surprising or (thumbnail - last).median().abs() > _CUT_CHANGE:
            self._settled = thumbnail
            return None
        # The further the scene has moved from the one that the exposure was set for, the faster it follows.
        drift = _distance(thumbnail, self._settled) / _REAL_DRIFT
        inertia = math.exp(-elapsed / max(_SLOWEST_SECONDS / (1 + drift**4), _FASTEST_SECONDS))
        self._settled = torch.lerp(thumbnail, self._settled, inertia)
        return inertia


def hold_level(result: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Even out small jumps in the brightness of whole areas, and let larger ones through.

    A codec's rounding moves a dark area by a fraction of a code value, which brightening makes visible.
    """
    jumps = _thumbnail(last) - _thumbnail(result)
    gains = _HOLD * jumps * (-((jumps / _WOBBLE) ** 4)).exp()
    gains = functional.interpolate(gains[None, None], result.shape[:2], mode="bilinear")[0, 0, ..., None]
    pixels = torch.from_numpy(result)
    below_white = 1 - pixels.square().square_()
    return torch.addcmul(pixels, pixels * gains, below_white).numpy()


def hold_still(result: np.ndarray, last: np.ndarray, strength: float) -> np.ndarray:
    """Blend in the last result where the two differ by no more than leftover noise does.

    The weight falls so fast with the difference that the trail of a moving thing stays faint.
    """
    if strength == 0:
        return result
    now, before = _planes(result), _planes(last)
    difference = (now - before).square_().mean(0, keepdim=True)
    nearby = functional.avg_pool2d(difference, 3, stride=1, padding=1, count_include_pad=False)
    weight = nearby.div_(-(_SHIMMER**2)).exp_().mul_(_HOLD * strength)
    return torch.lerp(now, before, weight).permute(1, 2, 0).numpy()


def _planes(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pixels).permute(2, 0, 1)


def _thumbnail(pixels: np.ndarray) -> torch.Tensor:
    return (functional.adaptive_avg_pool2d(_planes(pixels), 16).mean(0) + _BLACK).log()


def _distance(one: torch.Tensor, other: torch.Tensor) -> float:
    return float((one - other).abs().median())
