"""A running average of a shot's frames, which follows the picture as it moves."""

import cv2
import numpy as np

from varlide.fusion.align import Motion, guide_of
from varlide.fusion.average import Average, merge
from varlide.fusion.planes import sample

_MOST_EARLIER_FRAMES = 7


class RunningAverage:
    def __init__(self, first: np.ndarray) -> None:
        self.average = Average.of(first)

    def add(self, pixels: np.ndarray) -> Motion:
        """Move on to the next float32 RGB frame. Returns where its pixels were in the last."""
        # Aligning to the average, not to the last frame, keeps errors from adding up.
        motion = Motion.between(guide_of(pixels), guide_of(self.average.pixels))
        frames = motion.warp_weights(self.average.frames.clip(max=_MOST_EARLIER_FRAMES))
        earlier = motion.warp(self.average.pixels)
        self.average = Average.of(pixels)
        if motion.same_scene:
            cv2.multiply(earlier, (*_gains(earlier, pixels), 1), dst=earlier)
            self.average = merge(self.average, Average(earlier, frames))
        return motion

    def blended(self, pixels: np.ndarray, strength: float) -> np.ndarray:
        """The newest frame, moved towards the average by `strength`."""
        mix = cv2.addWeighted(self.average.pixels, strength, pixels, 1 - strength, 0)
        return mix.clip(0, 1, out=mix)


def _gains(earlier: np.ndarray, pixels: np.ndarray) -> list[float]:
    """For each channel, how much most of the picture has brightened, as in a fade."""
    before, now = (
        cv2.resize(frame[::3, ::3], (16, 16), interpolation=cv2.INTER_AREA) for frame in (earlier, pixels)
    )
    return np.median(sample(now.clip(0) + 1e-3) / sample(before.clip(0) + 1e-3), axis=0).tolist()
