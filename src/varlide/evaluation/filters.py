"""Separable filters with no padding, quick on large planes in any float type."""

import math

import torch
from torch import Tensor

from varlide.ops.tiling import Box, by_tiles

TILE = 256
"""So large a piece stays in a CPU's cache."""


def gaussian(sigma: float, radius: int) -> list[float]:
    return [math.exp(-(offset**2) / (2 * sigma**2)) for offset in range(-radius, radius + 1)]


def moving_average(plane: Tensor, weights: list[float], axis: int) -> Tensor:
    """In float64, conv2d would copy the plane once per weight."""
    length = plane.shape[axis] - len(weights) + 1
    total = torch.zeros_like(plane.narrow(axis, 0, length))
    for offset, weight in enumerate(weights):
        total.add_(plane.narrow(axis, offset, length), alpha=weight)
    return total.div_(sum(weights))


def filtered(plane: Tensor, down: list[float], across: list[float]) -> Tensor:
    return moving_average(moving_average(plane, across, -1), down, -2)


def filtered_by_tiles(pixels: Tensor, down: list[float], across: list[float]) -> Tensor:
    """The same in float32, for N×C×H×W of any type."""
    below, beside = len(down) - 1, len(across) - 1

    def tile(box: Box) -> list[Tensor]:
        around = box._replace(right=box.right + beside, bottom=box.bottom + below)
        return [filtered(around.cut(pixels).contiguous().float(), down, across)]

    return by_tiles(Box(0, 0, pixels.shape[3] - beside, pixels.shape[2] - below), TILE, tile)[0]
