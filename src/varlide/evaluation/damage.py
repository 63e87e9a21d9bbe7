"""Whether a result keeps a sharp photo's detail. Sharpening does; smearing, doubling and melting do not."""

import numpy as np
import torch
from torch import Tensor

from varlide.evaluation.filters import filtered_by_tiles, gaussian
from varlide.evaluation.levels import grey
from varlide.ops.tiling import block_means

BLOCK = 128
FAINTEST_TEXTURE = 2 / 255
CLEAR_LOSS = 0.1
"""Of a block's correlation with the reference."""


def detail_band(pixels: np.ndarray) -> Tensor:
    """1×1×H×W: the luma between Gaussians of 1.2 and 5 px, which leaves out most noise and the tone."""
    plane = grey(pixels).numpy()

    def smoothed(sigma: float) -> Tensor:
        radius = round(4 * sigma)
        padded, weights = torch.from_numpy(np.pad(plane, radius, mode="symmetric")), gaussian(sigma, radius)
        return filtered_by_tiles(padded[None, None], weights, weights)

    return smoothed(1.2).sub_(smoothed(5))


def detail_kept(shown: Tensor, wanted: Tensor) -> float:
    """The least-squares factor from the reference's band to the result's. A flat picture has none to lose."""
    energy = wanted.square().mean().item()
    return (shown * wanted).mean().item() / energy if energy > 1e-12 else 1.0


def damaged_percent(shown: Tensor, given: Tensor, wanted: Tensor) -> float:
    """Of the reference's textured blocks, those that the result matches clearly worse than the input."""
    height, width = (length - length % BLOCK for length in wanted.shape[2:])
    if not height or not width:
        return 0.0

    def products(first: Tensor, second: Tensor) -> Tensor:
        return block_means(first[..., :height, :width] * second[..., :height, :width], BLOCK)

    energy = products(wanted, wanted)
    before, after = (
        products(band, wanted) * (products(band, band) * energy + 1e-18).rsqrt() for band in (given, shown)
    )
    losses = (before - after)[energy > FAINTEST_TEXTURE**2]
    return 100 * int((losses > CLEAR_LOSS).sum()) / max(len(losses), 1)
