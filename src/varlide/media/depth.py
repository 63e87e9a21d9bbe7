"""What the engine and the codecs share about a pixel's type."""

import numpy as np
from numpy.typing import DTypeLike

OVERSHOOT = 1.5
"""What resampling and sharpening can leave in a float picture whose white is 1."""


def exceeds(pixels: np.ndarray, level: float) -> bool:
    """Whether over a thousandth of H×W×C pixels lies above a level, so that hot pixels decide nothing."""
    colours = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
    return int(np.count_nonzero((colours > level).any(axis=2))) > colours[..., 0].size / 1000


def full_scale(dtype: DTypeLike) -> int:
    """The value of white."""
    return 1 if np.dtype(dtype).kind == "f" else int(np.iinfo(np.dtype(dtype).name).max)
