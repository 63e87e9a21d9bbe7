"""Fitting a gain map to a restored picture.

A gain map says by how many stops an HDR screen brightens each pixel. The original's map would brighten
lifted shadows a second time, and draw a lamp's streak again where deblurring took it out.
"""

from dataclasses import replace

import numpy as np
import pyvips

from varlide.media.picture import GainMap, to_depth

_LEVELS = np.arange(256, dtype=np.float32)
# With ISO 21496-1's usual offset, so that noise near black does not count as a change of many stops.
_STOPS = np.log2((_LEVELS / 255) ** 2.2 + 1 / 64)
_UNCHANGED, _CHANGED = 0.15, 0.6  # stops by which a pixel's brightness moved
_NOISE = 0.25  # stops of that which may be the original's noise
_REACH = 3  # pixels of the map
_BIN = 8  # levels of brightness
_BAND = 256  # rows at a time


def brightness(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """A picture's luma in 8 bits, at the size of its gain map."""
    image = pyvips.Image.new_from_array(to_depth(pixels, np.uint8))
    small = image.resize(width / image.width, vscale=height / image.height, kernel="linear")
    luma = small[:3].recomb([[0.2126, 0.7152, 0.0722]]) if small.bands > 2 else small[0]
    return luma.rint().cast("uchar").numpy().reshape(height, width)


def refitted(gain_map: GainMap, pixels: np.ndarray) -> GainMap:
    """The map for these pixels. No gain rises.

    Where the picture is as it was, so is the map. Elsewhere a pixel gets the typical gain of pixels that
    are now as bright, so that the map has the restored picture's edges. What brightening has already
    given to a pixel is taken off its gain.
    """
    before, after = gain_map.brightness, brightness(pixels, *gain_map.brightness.shape)
    change = _STOPS[after] - _STOPS[before]
    weight = _weight(change)
    sample = (slice(None, None, max(1, round(before.size**0.5 / 512))),) * 2
    dimming = min(float(np.median(change[sample])), 0)  # of the whole picture: no reason to lose gain
    spent = np.maximum(np.maximum(change[sample], dimming - change[sample]) - _UNCHANGED, 0)
    lowest = tuple(min(stops, 0) for stops in gain_map.lowest)
    old = gain_map.picture.pixels
    new = np.empty_like(old)
    for channel in range(old.shape[2]):
        low, high, gamma = gain_map.lowest[channel], gain_map.highest[channel], gain_map.gamma[channel]
        gains = low + (high - low) * (_LEVELS / 255) ** (1 / gamma)
        typical = _median_by_level(after[sample], _reduced(gains[old[..., channel][sample]], spent))
        for top in range(0, len(old), _BAND):
            rows = slice(top, top + _BAND)
            gain = gains[old[rows, :, channel]]
            # In steps, since mypy takes very long over nested NumPy calls.
            usual, left = typical[after[rows]], _reduced(gain, (change[rows] - _NOISE).clip(0))
            fitted = np.minimum(usual, left)
            gain += (fitted - gain) * weight[rows]
            share = np.clip((gain - lowest[channel]) / max(high - lowest[channel], 1e-6), 0, 1)
            new[rows, :, channel] = share**gamma * 255 + 0.5
    return replace(gain_map, picture=replace(gain_map.picture, pixels=new), brightness=after, lowest=lowest)


def _weight(change: np.ndarray) -> np.ndarray:
    """How far each pixel counts as changed. Amid changed ones, so does one that happens to be as it was."""
    own = np.clip((np.abs(change) - _UNCHANGED) / (_CHANGED - _UNCHANGED), 0, 1)
    around = pyvips.Image.new_from_array(own).gaussblur(_REACH, precision="float").numpy().reshape(own.shape)
    return np.clip(2 * around, own, 1)


def _reduced(gain: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Less gain by these stops, but never so that HDR comes out darker than SDR."""
    return np.maximum(gain - stops, np.minimum(gain, 0))


def _median_by_level(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A table over all 256 levels, interpolated between bins."""
    bins = levels // _BIN
    members = [bins == number for number in np.unique(bins)]
    centres = [np.median(levels[member]) for member in members]
    return np.interp(_LEVELS, centres, [np.median(values[member]) for member in members]).astype(np.float32)
