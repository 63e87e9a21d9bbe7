"""Restore a clip: each frame merged with those before it in its shot, under a steady exposure."""

import math
from collections import Counter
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
    from varlide.fusion.level import LevelHolder
    from varlide.fusion.running import RunningAverage
    from varlide.restorer import Analysis, Restorer

# Changes of brightness are natural logarithms, and medians over the frame so that a lamp is none.
_CUT_CHANGE = 0.2
_CUT_SURPRISE = 3.0
_REAL_DRIFT = 0.07
_BLACK = 0.01
# The time constants of exposure, in a still scene and in one that changes.
_SLOWEST_SECONDS, _FASTEST_SECONDS = 6.0, 0.2


def restore_clip(
    restorer: Restorer,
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
    import_extra("cv2", "video")
    from varlide.media.video.edit import edit_clip

    edit = FrameRestorer(restorer, options)
    notes = edit_clip(
        Path(source),
        Path(target),
        edit,
        strip_metadata=strip_metadata,
        max_megapixels=max_megapixels,
        progress=progress,
    )
    return notes + [f"in {count} of the frames {note}" for note, count in edit.notes.items()]


class FrameRestorer:
    """Restores the float32 RGB frames of one clip, in order. A shot's first frame equals the still."""

    def __init__(self, restorer: Restorer, options: Options) -> None:
        self._restorer, self._options = restorer, options
        self._shots = ShotTracker()
        self._shot: tuple[Analysis, RunningAverage, LevelHolder] | None = None
        self.notes: Counter[str] = Counter()
        """How many frames got each note."""

    def __call__(self, pixels: np.ndarray, seconds: float) -> np.ndarray:
        from varlide.fusion.level import LevelHolder
        from varlide.fusion.running import RunningAverage

        restorer, options = self._restorer, self._options
        if options == UNCHANGED:
            return pixels
        inertia = self._shots.inertia(pixels, seconds)
        if inertia is None or self._shot is None:
            analysis = restorer.analyse(pixels, options)
            result = self._render(pixels, analysis)
            self._shot = analysis, RunningAverage(pixels), LevelHolder(result)
            return result
        previous, running, level = self._shot
        motion = running.add(pixels)
        merged = running.blended(pixels, options.denoise)
        analysis = restorer.analyse(merged, options, previous=previous, inertia=inertia)
        self._shot = analysis, running, level
        return level.hold(self._render(merged, analysis), motion)

    def _render(self, pixels: np.ndarray, analysis: Analysis) -> np.ndarray:
        result = self._restorer.render(pixels, analysis, self._options)
        self.notes.update(analysis.notes)
        return result


class ShotTracker:
    """Tells cuts from motion, and a lasting change of light from a blinking lamp."""

    def __init__(self) -> None:
        self._thumbnail: torch.Tensor | None = None
        self._settled = torch.empty(0)
        self._change = self._seconds = 0.0
        self._shape: tuple[int, ...] = ()

    def inertia(self, pixels: np.ndarray, seconds: float) -> float | None:
        """How much of the last frame's exposure this frame keeps; None where a shot starts."""
        thumbnail = _thumbnail(pixels)
        last, self._thumbnail = self._thumbnail, thumbnail
        elapsed, self._seconds = seconds - self._seconds, seconds
        usual, self._change = self._change, 0.0 if last is None else _distance(thumbnail, last)
        # A fast pan changes every frame a lot; a cut changes one far more than the one before.
        # A flash's end is no surprise after its start, but it moves the whole frame one way.
        surprising = self._change > max(_CUT_CHANGE, _CUT_SURPRISE * usual)
        resized, self._shape = pixels.shape != self._shape, pixels.shape
        if last is None or resized or surprising or (thumbnail - last).median().abs() > _CUT_CHANGE:
            self._settled = thumbnail
            return None
        # The further the scene has moved from the one that the exposure was set for, the faster it follows.
        drift = _distance(thumbnail, self._settled) / _REAL_DRIFT
        inertia = math.exp(-elapsed / max(_SLOWEST_SECONDS / (1 + drift**4), _FASTEST_SECONDS))
        self._settled = torch.lerp(thumbnail, self._settled, inertia)
        return inertia


def _thumbnail(pixels: np.ndarray) -> torch.Tensor:
    planes = torch.from_numpy(pixels).permute(2, 0, 1)
    return (functional.adaptive_avg_pool2d(planes, 16).mean(0) + _BLACK).log()


def _distance(one: torch.Tensor, other: torch.Tensor) -> float:
    return float((one - other).abs().median())
