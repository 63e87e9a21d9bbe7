"""The red, green, blue and white of the colour spaces that files name by number (ITU-T H.273)."""

import numpy as np

# The x and y of red, green, blue and white.
Chromaticities = tuple[float, ...]

BT709, BT2020 = 1, 9
_D65 = (0.3127, 0.3290)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_SMPTE_170 = (0.630, 0.340, 0.310, 0.595, 0.155, 0.070)
PRIMARIES: dict[int, Chromaticities] = {
    BT709: (0.640, 0.330, 0.300, 0.600, 0.150, 0.060, *_D65),
    5: (0.640, 0.330, 0.290, 0.600, 0.150, 0.060, *_D65),
    6: (*_SMPTE_170, *_D65),
    7: (*_SMPTE_170, *_D65),
    BT2020: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, *_D65),
    11: (*_P3, 0.314, 0.351),
    12: (*_P3, *_D65),
}
ADOBE_RGB: Chromaticities = (0.640, 0.330, 0.210, 0.710, 0.150, 0.060, *_D65)


def rgb_to_xyz(chromaticities: Chromaticities) -> np.ndarray:
    """The 3×3 matrix from linear RGB to XYZ, with white at Y = 1."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    # In steps, since mypy takes very long over nested NumPy calls.
    z = 1 - x - y
    xyz = np.stack([x, y, z])
    primaries, white = xyz[:, :3], xyz[:, 3] / y[3]
    scales = np.linalg.solve(primaries, white)
    return primaries * scales
