"""Even out small jumps in the brightness and colour of whole areas from one result to the next.

A codec's rounding moves a dark area by a fraction of a code value, which brightening makes visible.
"""

from statistics import median

import cv2
import numpy as np

from varlide.fusion.align import Motion
from varlide.fusion.planes import grey, halved, resized_like

_AREAS = (8, 8)
# Added to the brightness that a change is measured against: near black, any change is large.
_FLOOR = 0.08
_BLACK = 0.005
# Relative changes of brightness: the most that is flicker, and the least that is a new thing.
_FLICKER, _OTHER_THING = 0.05, 0.15
_HOLD = 0.8


class LevelHolder:
    def __init__(self, first: np.ndarray) -> None:
        self._last = halved(first, 2)
        self._offsets, self._change = np.zeros((*_AREAS, 3), np.float32), 0.0

    def hold(self, result: np.ndarray, motion: Motion) -> np.ndarray:
        before, self._last = motion.warp(self._last, cv2.INTER_CUBIC).clip(0), halved(result, 2)
        changes = np.log((grey(self._last) + _FLOOR) / (grey(before) + _FLOOR))
        is_same_thing = np.abs(changes - np.median(changes)) < _OTHER_THING
        counted = (motion.warp_weights(np.ones_like(changes)) * is_same_thing)[..., None]
        new, old = (
            cv2.resize(pixels * counted, _AREAS, interpolation=cv2.INTER_AREA) + _FLOOR
            for pixels in (self._last, before)
        )
        # What the whole frame does twice in a row is a fade.
        last_change, self._change = self._change, float(np.median(grey(new) / grey(old))) - 1
        fade = median([0, last_change, self._change])
        wanted = self._offsets + (old * (1 + fade) - new) / grey(new)[..., None]
        self._offsets = _HOLD * wanted * np.exp(-((wanted / _FLICKER) ** 4))
        brightness = grey(result)
        # Black bars and burnt areas stay as they are.
        scale = (
            (brightness + _FLOOR)
            * brightness
            / (brightness + _BLACK)
            * (1 - np.square(np.square(brightness)))
        )
        offsets = cv2.multiply(resized_like(self._offsets, result), cv2.merge([scale] * 3))
        return cv2.add(result, offsets).clip(0, 1)
