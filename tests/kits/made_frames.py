"""Dim, noisy views of one photo from a camera that moves."""

from functools import cache

import numpy as np
from scipy import ndimage
from skimage import data

HEIGHT, WIDTH = 128, 176


@cache
def _planes(photo):
    return [ndimage.spline_filter(plane / 255 * 0.4) for plane in photo().transpose(2, 0, 1)]


def view(x=0, y=0, degrees=0, photo=data.coffee):
    """The photo's middle as float32 RGB, moved and rolled."""
    planes = _planes(photo)
    rows, columns = np.mgrid[-HEIGHT // 2 : HEIGHT // 2, -WIDTH // 2 : WIDTH // 2]
    points = (columns + 1j * rows) * np.exp(1j * np.radians(degrees)) + complex(x, y)
    places = points.imag + planes[0].shape[0] // 2, points.real + planes[0].shape[1] // 2
    moved = [ndimage.map_coordinates(plane, places, prefilter=False) for plane in planes]
    return np.dstack(moved).clip(0, 1).astype(np.float32) + np.float32(0.03)


def noisy(frames, sigma=0.02):
    noise = np.random.default_rng(0).normal(0, sigma, np.shape(frames))
    return list((frames + noise).clip(0, 1).astype(np.float32))


def psnr(result, truth):
    return -10 * np.log10(np.mean(np.square(np.mean(result - truth, -1))))
