"""Local blur evidence and Wiener filtering, on a grid of cells over a half-size picture."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.fourier import dft_matrices, filtered, frequencies, rfft2
from varlide.ops.tiling import block_means, running_mean

CELL = 32
WINDOW = 3 * CELL
REACH = 24
"""The longest motion that one level can describe. A motion and its reverse blur alike, so the
candidates are the half plane of `REACH + 1` rows and `2·REACH + 1` columns."""
SKIRT = 3
"""Extra rows above and columns to the right of the candidates in the evidence."""
CACHED_WINDOWS = 72
"""How many are filtered at a time, so that they stay in a CPU's cache."""


def candidate_motions() -> tuple[Tensor, Tensor]:
    """Each candidate's extent downwards and across."""
    down, across = torch.meshgrid(torch.arange(REACH + 1.0), torch.arange(-REACH, REACH + 1.0), indexing="ij")
    return down.flatten(), across.flatten()


def motion_responses() -> Tensor:
    """The half spectrum of each candidate's line PSF: candidates × frequencies."""
    down, across = candidate_motions()
    f_down, f_across = frequencies(WINDOW, WINDOW, down.device)
    # Both factors are whole multiples of 1 / WINDOW, so few distinct values occur.
    cycles = (down[:, None, None] * f_down + across[:, None, None] * f_across).flatten(1)
    table = torch.sinc(torch.arange(REACH * WINDOW + 1) / WINDOW)
    return table[cycles.abs_().mul_(WINDOW).round_().int()]


def _hann(size: int, device: torch.device) -> Tensor:
    return ((torch.arange(size, device=device) + 0.5) * (math.pi / size)).sin() ** 2


def _windows(padded: Tensor) -> Tensor:
    """N×C×rows×columns×WINDOW×WINDOW, from a picture padded by one cell all round."""
    return padded.unfold(2, WINDOW, CELL).unfold(3, WINDOW, CELL)


def neighbourhood_mean(cells: Tensor) -> Tensor:
    """The mean over 3×3 cells of N×rows×columns×A×B."""
    for axis in (1, 2):
        count = cells.shape[axis]
        padded = torch.cat([cells.narrow(axis, 0, 1), cells, cells.narrow(axis, count - 1, 1)], axis)
        cells = padded.narrow(axis, 0, count) + cells + padded.narrow(axis, 2, count)
    return cells / 9


def _lags(spectrum: Tensor) -> Tensor:
    """The inverse transform of a real, even half spectrum, at the candidates and their skirt only."""
    cos, sin = dft_matrices(WINDOW, spectrum.device)
    rows = torch.arange(-SKIRT, REACH + 1, device=spectrum.device) % WINDOW
    columns = torch.arange(-REACH, REACH + SKIRT + 1, device=spectrum.device) % WINDOW
    half = spectrum.shape[-1]
    weight = 1 + (torch.arange(half, device=spectrum.device)[:, None] % (half - 1) > 0).float()
    even, odd = cos[rows] @ spectrum, sin[rows] @ spectrum
    return (even @ (weight * cos[:half, columns]) - odd @ (weight * sin[:half, columns])) / WINDOW**2


def blur_evidence(grey: Tensor) -> Tensor:
    """Cepstra and autocorrelations around each cell: N×rows×columns×4×lags×lags.

    A motion leaves a dip at its own extent in them. Local contrast is evened out first, so that
    a single lamp or edge does not dominate the whole window.
    """
    padded = functional.pad(grey, (1, 1, 1, 1), mode="replicate")
    detail = grey - running_mean(running_mean(padded, 3, axis=2), 3, axis=3)
    energy = block_means(detail.square(), 8)
    energy = functional.avg_pool2d(functional.pad(energy, (1, 1, 1, 1), mode="replicate"), 3, stride=1)
    evened = detail * functional.interpolate((energy + 2e-5) ** -0.35, scale_factor=8, mode="bilinear")
    taper = _hann(WINDOW, grey.device) ** 0.75
    real, imaginary = rfft2(_windows(functional.pad(evened, (CELL,) * 4))[:, 0] * (taper[:, None] * taper))
    power = torch.addcmul(real * real, imaginary, imaginary) + 1e-4
    maps = []
    for spectrum in (power, neighbourhood_mean(power)):
        relative = spectrum / spectrum.mean((-2, -1), keepdim=True)
        maps += [_lags((relative + 0.003).log()), _lags(relative)]
    scaled = 20 * torch.stack(maps, dim=3)
    return (scaled + (scaled * scaled + 1).sqrt()).log()  # asinh, which torch does not vectorise


def wiener_change(mean: Tensor, mean_square: Tensor, noise: Tensor) -> Tensor:
    """What the Wiener filter for an uncertain kernel K adds to the identity.

    The filter is (E[K] + noise) / (E[K²] + noise): uncertainty about the kernel damps it, and where noise
    dominates it leaves the picture alone.
    """
    return (mean - mean_square) / (mean_square + noise)


def _blend(pieces: Tensor) -> Tensor:
    """Cross-fade …×cells×2·CELL, each centred on its cell, into …×cells·CELL."""
    first, second = pieces.split(CELL, dim=-1)
    fade = _hann(2 * CELL, pieces.device)[:CELL]
    between = torch.lerp(second[..., :-1, :], first[..., 1:, :], fade).flatten(-2)
    return torch.cat([first[..., 0, CELL // 2 :], between, second[..., -1, : CELL // 2]], dim=-1)


def filter_cells(picture: Tensor, responses: Tensor) -> Tensor:
    """Filter each cell with its own response (N×rows×columns×half spectrum, zero at DC) and blend."""
    windows = _windows(functional.pad(picture, (CELL,) * 4, mode="replicate"))
    edge = (_hann(WINDOW, picture.device) * 4).clamp(max=1)
    taper, middle = edge[:, None] * edge, slice(CELL // 2, -CELL // 2)
    rows = max(1, CACHED_WINDOWS // windows.shape[3]) if picture.is_cpu else windows.shape[2]
    across = []
    for band, response in zip(windows.split(rows, dim=2), responses.split(rows, dim=1), strict=True):
        tapered = (band - band.mean((-2, -1), keepdim=True)) * taper
        across.append(_blend(filtered(tapered, response[:, None], middle)[..., middle].transpose(-3, -2)))
    return _blend(torch.cat(across, dim=2).movedim(-1, 2)).transpose(-2, -1)
