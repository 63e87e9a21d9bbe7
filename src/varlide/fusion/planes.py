"""Resizing and smoothing float32 pictures, H×W or H×W×C."""

import cv2
import numpy as np


def halved(pixels: np.ndarray, times: int = 1) -> np.ndarray:
    for _ in range(times):
        pixels = cv2.pyrDown(pixels)
    return pixels


def halvings_to_fit(pixels: np.ndarray, longest: int) -> int:
    return max(0, int(np.ceil(np.log2(max(pixels.shape[:2]) / longest))))


def resized_like(pixels: np.ndarray, model: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, (model.shape[1], model.shape[0]), interpolation=cv2.INTER_LINEAR)


def blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def grey(pixels: np.ndarray) -> np.ndarray:
    """The mean of the channels."""
    if pixels.ndim == 2:
        return pixels
    return cv2.transform(pixels, np.full((1, pixels.shape[2]), 1 / pixels.shape[2]))


def sample(pixels: np.ndarray, count: int = 16_000) -> np.ndarray:
    """About `count` evenly spread pixels, in a row. Enough for a quantile."""
    step = max(1, round((pixels.shape[0] * pixels.shape[1] / count) ** 0.5))
    return pixels[::step, ::step].reshape(-1, *pixels.shape[2:])
