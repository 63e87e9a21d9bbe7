"""sRGB's transfer curve, for NumPy arrays."""

import numpy as np


def srgb_to_light(signal: np.ndarray) -> np.ndarray:
    return np.where(signal > 0.04045, ((np.maximum(signal, 0) + 0.055) / 1.055) ** 2.4, signal / 12.92)


def light_to_srgb(light: np.ndarray) -> np.ndarray:
    return np.where(light > 0.0031308, 1.055 * np.maximum(light, 0) ** (1 / 2.4) - 0.055, 12.92 * light)
