"""What the engine and the codecs share about a pixel's type."""

import numpy as np
from numpy.typing import DTypeLike

OVERSHOOT = 1.5
"""What resampling and sharpening can leave in a float picture whose white is 1."""


def full_scale(dtype: DTypeLike) -> int:
    """The value of white."""
    return 1 if np.dtype(dtype).kind == "f" else int(np.iinfo(np.dtype(dtype).name).max)
