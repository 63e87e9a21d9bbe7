"""A bilateral grid: values tabulated by place and by level, so that they change sharply only at edges."""

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.tiling import Box

CELLS = 16
LEVELS = 33
REACH = 0.1
"""The spatial Gaussian's σ, as a share of the frame. So wide, it draws no outline round anything."""
SIMILARITY = 0.65
"""The range Gaussian's σ, in natural logarithms of the level."""
DARKEST = 0.01
"""Levels below this are all alike."""


def grid_levels(device: torch.device) -> Tensor:
    """LEVELS×1×1, denser towards black."""
    return torch.linspace(0, 1, LEVELS, device=device)[:, None, None] ** 2


def interpolation_matrix(start: int, stop: int, whole: int, knots: int, device: torch.device) -> Tensor:
    """Linear interpolation weights from `knots` across `whole` pixels to the pixels start..stop."""
    places = (torch.arange(start, stop, device=device) + 0.5) * (knots / whole) - 0.5
    gaps = places.clamp(0, knots - 1)[:, None] - torch.arange(knots, device=device)
    return (1 - gaps.abs_()).clamp_(min=0)


def read_tables(tables: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """N×C×h×w from N×C×H×W tables, interpolated at N×h×w places from −1 to 1."""
    # Stacking planes takes a third of the time of interleaving them.
    places = torch.stack([across, down], dim=1).permute(0, 2, 3, 1)
    return functional.grid_sample(tables, places, padding_mode="border", align_corners=True)


def place_of(levels: Tensor) -> Tensor:
    """Where levels lie in a table that is spaced like `grid_levels`."""
    return (2 * levels.sqrt()).sub_(1)


def _middles(count: int, device: torch.device) -> Tensor:
    return (torch.arange(count, device=device) + 0.5) / count


def surroundings(plane: Tensor, plain: Tensor, everywhere: Tensor) -> Tensor:
    """N×LEVELS×CELLS×CELLS: for each place and level, the mean of the nearby pixels of a similar level.

    `plane` is N×1×S×S, and `plain` is 1 where it has no texture. Where `everywhere`, N×1×1×1, is true,
    every pixel counts as nearby.
    """
    levels, logs = (grid_levels(plane.device) + DARKEST).log(), (plane + DARKEST).log()
    # Far tails would be denormal numbers, which are slow.
    similar = (((logs - levels) / SIMILARITY).square().clamp(max=50) / -2).exp()
    # A halo shows on a plain sky, so plain pixels of nearly the same level outweigh all others.
    similar = similar.addcmul(similar.clamp(min=0.03).square_().square_().square_(), 12 * plain)
    distances = _middles(CELLS, plane.device)[:, None] - _middles(plane.shape[3], plane.device)
    nearby = torch.where(everywhere, 0, (distances / REACH).square().clamp(max=25) / -2).softmax(3)
    weight, total = (nearby @ part @ nearby.mT for part in (similar, similar * logs))
    # A level that nothing nearby has, such as a small lamp's, is its own surroundings.
    return (((total + 0.02 * levels) / (weight + 0.02)).exp() - DARKEST).clamp(1e-4, 1.0)


def with_least_slope(curves: Tensor, slope: float) -> Tensor:
    """Lower N×LEVELS×CELLS×CELLS curves as little as makes them rise by at least `slope` throughout."""
    line = slope * grid_levels(curves.device)
    # A running minimum from the top, by doubling: ONNX has no cummin.
    rest, step = curves - line, 1
    while step < LEVELS:
        rest = torch.cat([rest[:, :-step].minimum(rest[:, step:]), rest[:, -step:]], dim=1)
        step *= 2
    return rest + line


def look_up(grid: Tensor, plane: Tensor, box: Box, whole: Box) -> Tensor:
    """N×C×h×w from an N×CELLS×C×LEVELS×CELLS grid, at the levels in `plane`, the part `box` of `whole`."""
    # Trilinear in two steps, since only the two-dimensional grid_sample is vectorised on a CPU.
    down = interpolation_matrix(box.top, box.bottom, whole.height, CELLS, plane.device)
    by_row = (down @ grid.flatten(2)).reshape(-1, *grid.shape[2:])
    columns = (torch.arange(box.left, box.right, device=plane.device) + 0.5) * (CELLS / whole.width) - 0.5
    levels = place_of(plane).reshape(-1, 1, box.width)
    found = read_tables(by_row, (columns * (2 / (CELLS - 1)) - 1).expand_as(levels), levels)
    return found.reshape(-1, box.height, grid.shape[2], box.width).transpose(1, 2)
