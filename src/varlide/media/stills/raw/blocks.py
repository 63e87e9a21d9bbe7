"""Means of square blocks of C×H×W float32 planes, and the way back to full size."""

import numpy as np
from PIL import Image


def block_means(planes: np.ndarray, side: int) -> np.ndarray:
    return np.stack([np.asarray(Image.fromarray(plane).reduce(side)) for plane in planes])


def enlarged(blocks: np.ndarray, side: int, top: int, height: int, width: int) -> np.ndarray:
    """Some rows of the full-size planes, interpolated between the blocks' centres."""
    box = (0, top / side, width / side, (top + height) / side)
    images = (
        Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR, box) for plane in blocks
    )
    return np.stack([np.asarray(image) for image in images])
