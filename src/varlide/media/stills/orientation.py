"""EXIF's eight orientations, each a transposition or none, followed by mirrorings."""

import numpy as np

ORIENTATIONS = range(1, 9)
_MIRRORED_ACROSS, _MIRRORED_DOWN = (2, 3, 6, 7), (3, 4, 7, 8)


def transposes(orientation: int) -> bool:
    return orientation >= 5


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of stored pixels as they are shown."""
    pixels = pixels.swapaxes(0, 1) if transposes(orientation) else pixels
    return pixels[
        :: -1 if orientation in _MIRRORED_DOWN else 1, :: -1 if orientation in _MIRRORED_ACROSS else 1
    ]


def upright_box(x: float, y: float, width: float, height: float, orientation: int) -> tuple[float, ...]:
    """The same for a box, given by its centre and size as shares of the picture's sides."""
    if transposes(orientation):
        x, y, width, height = y, x, height, width
    across, down = orientation in _MIRRORED_ACROSS, orientation in _MIRRORED_DOWN
    return 1 - x if across else x, 1 - y if down else y, width, height
