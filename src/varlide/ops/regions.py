"""The regions of a picture that each have one PSF, and the cross-fade between them."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from varlide.ops.psf import taper
from varlide.ops.tiling import Box, tiles

SIDE = 448
FADE = 16
"""Results overlap by this much on each side of a border."""


class Regions(NamedTuple):
    whole: Box
    boxes: list[Box]

    @staticmethod
    def of(picture: Tensor) -> Regions:
        return Regions(Box.of(picture), tiles(Box.of(picture), SIDE, 1))

    def nearness(self) -> Tensor:
        """For each two regions, from 1 for the same one to almost 0."""
        middles = torch.tensor([[box.left + box.right, box.top + box.bottom] for box in self.boxes]) / 2
        return (torch.cdist(middles, middles) / SIDE).square().div(-2).exp() + 0.02

    def faded(self, box: Box) -> Box:
        return box.grown(FADE) & self.whole

    def joined(self, parts: Iterable[Tensor]) -> Tensor:
        """One picture from a part for each `faded` box."""
        total = None
        for box, part in zip(self.boxes, parts, strict=True):
            if total is None:
                total = part.new_zeros(len(part), part.shape[1] + 1, self.whole.height, self.whole.width)
            grown, faded = box.grown(FADE), self.faded(box)
            weight = faded.within(grown).cut(taper(grown.height, grown.width, 2 * FADE, part.device))
            faded.cut(total).addcmul_(torch.cat([part, torch.ones_like(part[:, :1])], dim=1), weight)
        assert total is not None
        return total[:, :-1] / total[:, -1:]
