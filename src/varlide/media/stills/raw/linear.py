"""A sensor's light under a curve that suits the networks and can be undone."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL.ExifTags import Base

from varlide.media.depth import full_scale
from varlide.media.picture import Picture
from varlide.media.stills.raw.blocks import block_means, enlarged
from varlide.media.stills.raw.sensor import Sensor, Shot
from varlide.media.stills.raw.shadows import above_black

_BAND, _BLOCK = 256, 16
_MOST_DRIFT = 0.02  # of the curve's range. A larger change of a local mean is the deblurring's work.


class Curve(NamedTuple):
    """Logarithmic, so that one error is one share of the light, but straight through the noise at black."""

    lowest: float
    toe: float
    highest: float

    @classmethod
    def fitting(cls, sensor: Sensor) -> Curve:
        highest = float(sensor.shot.balance.max())
        levels = (sensor.pixels[::8, ::8] - sensor.black) / (sensor.white - sensor.black)
        typical = float(np.median(levels * sensor.shot.balance))
        toe = max(typical / 3, sensor.undershoot, highest / 4000)
        return cls(-max(1.5 * sensor.undershoot, toe / 4), toe, highest)

    def apply(self, light: np.ndarray) -> np.ndarray:
        low, high = self._ends()
        return ((np.arcsinh(light / np.float32(self.toe)) - low) / (high - low)).clip(0, 1)

    def undo(self, encoded: np.ndarray) -> np.ndarray:
        low, high = self._ends()
        return np.sinh(encoded * (high - low) + low) * np.float32(self.toe)

    def _ends(self) -> list[float]:
        return [float(np.arcsinh(light / self.toe)) for light in (self.lowest, self.highest)]


@dataclass(frozen=True, kw_only=True)
class LinearRaw(Picture):
    """Balanced camera colours under a curve. The pixels lie as the sensor did, neither cropped nor turned."""

    shot: Shot
    curve: Curve
    local_means: np.ndarray = field(repr=False)
    """The light in each block before it was restored."""

    def restored_light(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The pixels as light again, in bands: their rows and C×h×W light."""
        drift = self._drift()

        def light_of(top: int, bottom: int) -> np.ndarray:
            band = self._rows(top, bottom)
            return self.curve.undo(band + enlarged(drift, _BLOCK, top, *band.shape[1:]))

        darkest = np.quantile(self.pixels[::5, ::5], 0.001) / full_scale(self.pixels.dtype)
        return above_black(light_of, len(self.pixels), max(-float(self.curve.undo(darkest)), 0))

    def _drift(self) -> np.ndarray:
        """What to add to each block's pixels to give it the mean light that it had at first.

        Noise moves a mean under any curve, and in deep shadows a network's least bias is a colour cast.
        """
        bands = (self._rows(top, top + _BAND) for top in range(0, len(self.pixels), _BAND))
        means = np.concatenate([block_means(self.curve.undo(band), _BLOCK) for band in bands], 1)
        drift = self.curve.apply(self.local_means) - self.curve.apply(means)
        # A median passes over the edges and lamps that deblurring has moved.
        windows = sliding_window_view(np.pad(drift, ((0, 0), (2, 2), (2, 2)), "symmetric"), (5, 5), (1, 2))
        return np.median(windows, (3, 4)).clip(-_MOST_DRIFT, _MOST_DRIFT)

    def _rows(self, top: int, bottom: int) -> np.ndarray:
        planes = np.array(self.pixels[top:bottom].transpose(2, 0, 1), np.float32, order="C")
        return planes / np.float32(full_scale(self.pixels.dtype))


def under_curve(sensor: Sensor) -> LinearRaw:
    shot, curve = sensor.shot, Curve.fitting(sensor)
    pixels, means = np.empty_like(sensor.pixels), []
    for top in range(0, len(pixels), _BAND):
        # The third opcode list is for demosaiced data, so it stays the editor's to apply.
        light = sensor.light(top, top + _BAND, (Base.OpcodeList2,))
        means.append(block_means(np.minimum(light, curve.highest), _BLOCK))
        pixels[top : top + _BAND] = curve.apply(light).transpose(1, 2, 0) * 65535 + 0.5
    return LinearRaw(
        pixels,
        metadata=sensor.shot.metadata(),
        notes=sensor.shot.notes,
        shot=shot,
        curve=curve,
        local_means=np.concatenate(means, 1),
    )
