"""Drawn scenes, and blurs that the degradation model did not make."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.signal import fftconvolve


def shapes(width, height, seed=0):
    """Overlapping discs and boxes, with edges in every direction."""
    chance, picture = np.random.default_rng(seed), Image.new("RGB", (width, height), (110, 100, 90))
    draw = ImageDraw.Draw(picture)
    for index in range(width * height // 700):
        (left, top), size = chance.uniform(-20, (width, height)), chance.uniform(8, 60, 2)
        colour = chance.integers(40, 190) + chance.integers(-25, 25, 3)
        (draw.ellipse if index % 3 else draw.rectangle)(
            (left, top, left + size[0], top + size[1]), tuple(colour)
        )
    return np.array(picture)


def hook(length):
    """The kernel of a path that runs straight, curls back and slows down. Its centroid is its middle."""
    time = np.linspace(0, 1, 3000) ** 0.8
    path = np.cumsum(np.exp(3.6j * time**3 + 0.4j) * np.gradient(time))
    path = (path - path.mean()) / np.ptp(path.real) * (length - 1)
    reach = int(np.abs(path.view(float)).max()) + 2
    across, down = (
        (1 - np.abs(part[:, None] - np.arange(-reach, reach + 1))).clip(0) for part in (path.real, path.imag)
    )
    return down.T @ across / len(path)


def convolved(picture, kernel):
    reach = len(kernel) // 2
    padded = np.pad(picture.astype(np.float32), ((reach, reach), (reach, reach), (0, 0)), mode="edge")
    return fftconvolve(padded, kernel[..., None].astype(np.float32), "valid", axes=(0, 1))


def disc(radius):
    line = np.arange(-radius, radius + 1)
    inside = np.hypot(line[:, None], line) <= radius
    return inside / inside.sum()


def as_photo(values, noise=1.0):
    return (
        (values + np.random.default_rng(0).normal(0, noise, values.shape))
        .round()
        .clip(0, 255)
        .astype(np.uint8)
    )
