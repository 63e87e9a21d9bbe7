"""Photos held in one device's memory, and random crops of them."""

import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from varlide.training.chance import BatchRng
from varlide.training.degrade.charts import chart

LONGEST_SIDE = 1536
"""Larger photos are shrunk to this, so that thousands fit in memory."""


def read_small(path: Path) -> np.ndarray:
    # Imported here, so that a corpus of arrays needs no codecs.
    from varlide.media.picture import rgb_bytes
    from varlide.media.pictures import read_pages

    photo = Image.fromarray(rgb_bytes(read_pages(path)[0].pixels))
    photo.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    return np.asarray(photo)


def _mirrored(index: Tensor, length: Tensor) -> Tensor:
    folded = index % (2 * length)
    return torch.minimum(folded, 2 * length - 1 - folded)


class Corpus:
    """Takes H×W×3 byte arrays. Crops are drawn by area, with no work on the host."""

    def __init__(self, photos: Sequence[np.ndarray], device: torch.device) -> None:
        joined = np.concatenate([photo.reshape(-1, 3) for photo in photos])
        self.pixels, self.device = torch.from_numpy(joined).to(device), device
        self.sizes = torch.tensor([photo.shape[:2] for photo in photos], device=device)
        self.ends = self.sizes.prod(1).cumsum(0)
        # Views, so that the pixels are held once.
        parts = np.split(joined, self.ends[:-1].tolist())
        self.photos = [part.reshape(photo.shape) for part, photo in zip(parts, photos, strict=True)]

    def with_charts(self, share: float = 0.15) -> Corpus:
        """This corpus and `share` as many drawn charts."""
        backdrops = random.Random(0).choices(self.photos, k=round(share * len(self.photos)))
        with ThreadPoolExecutor() as pool:
            charts = list(pool.map(chart, backdrops, map(random.Random, range(len(backdrops)))))
        return Corpus([*self.photos, *charts], self.device)

    def shrunk(self, side: int) -> Corpus:
        """Each whole photo squashed to a square."""
        squares = [Image.fromarray(photo).resize((side, side), Image.Resampling.BOX) for photo in self.photos]
        return Corpus([np.asarray(square) for square in squares], self.device)

    def detailed_crops(self, count: int, side: int, candidates: int = 2) -> Tensor:
        """Each the most detailed of a few. Much of a large photo is sky or bokeh, which teaches little."""
        crops = self.crops(candidates * count, side)
        detail = crops[:, 1, ::4, ::4].diff(dim=1).abs().mean((1, 2)).reshape(count, candidates)
        return crops[detail.argmax(1) + candidates * torch.arange(count, device=self.device)]

    def crops(self, count: int, side: int, upright: bool = False) -> Tensor:
        """count×3×side×side in 0..1, flipped and turned at random. Small photos are mirrored to fit."""
        rng = BatchRng(count, self.device)
        pixel = torch.randint(len(self.pixels), (count,), device=self.device)
        chosen = torch.searchsorted(self.ends, pixel, right=True)
        sizes = self.sizes[chosen][..., None, None]
        steps = torch.arange(side, device=self.device)
        corners = (rng.uniform(channels=2) * (sizes - side + 1).clamp(min=1)).long()
        flipped = rng.chance(0.5, channels=2)
        if upright:
            flipped = flipped & (torch.arange(2, device=self.device) > 0)[:, None, None]
        rows, columns = _mirrored(corners + torch.where(flipped, side - 1 - steps, steps), sizes).unbind(1)
        index = (self.ends[chosen][:, None, None] - sizes.prod(1)) + rows.mT * sizes[:, 1] + columns
        if not upright:
            index = torch.where(rng.chance(0.3)[:, 0], index.mT, index)
        return self.pixels[index].permute(0, 3, 1, 2).contiguous() / 255
