"""3×3 convolution by Winograd's F(4×4, 3×3), after Lavin and Gray 2016: a quarter of the products."""

import torch
from torch import Tensor
from torch.nn import functional

_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_FILTER_24THS = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
BAND = 1 << 19
"""Transformed values at a time, so that they stay in the cache."""


def _both_axes(rows: list[list[int]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


def convolve(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`conv2d` with a padding of 1, for one channels-last picture whose sides are multiples of 4."""
    _, channels, height, width = features.shape
    filters = (_both_axes(_FILTER_24THS) / 576 @ weight.permute(2, 3, 0, 1).reshape(9, -1)).unflatten(
        1, (-1, channels)
    )
    into, back = _both_axes(_INPUT), _both_axes(_OUTPUT)
    padded = functional.pad(features[0].permute(1, 2, 0), (0, 0, 1, 1, 1, 1))
    patches = padded.unfold(0, 6, 4).unfold(1, 6, 4).permute(3, 4, 0, 1, 2)
    result = features.new_empty(height // 4, 4, width // 4, 4, len(weight))
    rows = max(1, BAND // (9 * width * channels))
    for band, target in zip(patches.split(rows, dim=2), result.split(rows), strict=True):
        products = (into @ band.reshape(36, -1)).unflatten(1, (-1, channels)) @ filters.mT
        blocks = (back @ products.flatten(1)).reshape(4, 4, len(target), width // 4, -1)
        torch.add(blocks.permute(2, 0, 3, 1, 4), bias, out=target)
    return result.reshape(1, height, width, -1).permute(0, 3, 1, 2)
