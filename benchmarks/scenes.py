"""Public-domain photos, darkened and shaken by plain means that the model was not trained on."""

import numpy as np
from PIL import Image
from scipy.signal import fftconvolve
from skimage import data

PHOTOS = (data.astronaut, data.coffee, data.rocket, data.chelsea)


def mosaic(width: int, height: int, zoom: float = 1.0) -> np.ndarray:
    """A picture of any size, pasted together from photos enlarged by `zoom`."""
    canvas, step = Image.new("RGB", (width, height)), (round(448 * zoom), round(300 * zoom))
    photos = [Image.fromarray(photo()[:300, :448]).resize(step, Image.Resampling.LANCZOS) for photo in PHOTOS]
    for row, top in enumerate(range(0, height, step[1])):
        for column, left in enumerate(range(0, width, step[0])):
            canvas.paste(photos[(2 * row + column) % len(photos)], (left, top))
    return np.array(canvas)


def _shake_kernel(length: float, degrees: float) -> np.ndarray:
    time = np.linspace(-0.5, 0.5, 2000)
    path = length * (time + 0.15j * (time**2 - 1 / 12)) * np.exp(1j * np.radians(degrees))
    edges = np.arange(-int(length / 2) - 2, int(length / 2) + 4) - 0.5
    return np.histogram2d(path.imag, path.real, (edges, edges))[0].astype(np.float32) / len(time)


def spoil(
    photo: np.ndarray, stops: float = 4, shake: float = 15, noise: float = 1.2, degrees: float = 25
) -> np.ndarray:
    """Underexpose by `stops`, shake by `shake` pixels, and add `noise` levels of noise."""
    kernel, chance = _shake_kernel(max(shake, 0.01), degrees), np.random.default_rng(0)
    result = np.empty_like(photo)
    for channel in range(3):
        light = np.pad((photo[..., channel] / np.float32(255)) ** 2.2, len(kernel) // 2, mode="edge")
        dark = (fftconvolve(light, kernel, "valid").clip(0) / 2**stops) ** (1 / 2.2) * 255
        result[..., channel] = (
            (dark + noise * chance.standard_normal(dark.shape, np.float32)).round().clip(0, 255)
        )
    return result
