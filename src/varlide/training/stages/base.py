"""What the stages that learn from clean photos have in common."""

from typing import NamedTuple

import torch
from torch import Tensor

from varlide.evaluation.metrics import psnr
from varlide.models.chain import Chain
from varlide.training.corpus import Corpus
from varlide.training.objective import Objective


class Photos(NamedTuple):
    training: Corpus
    held_out: Corpus


class Stage(Objective):
    def __init__(self, chain: Chain, photos: Photos, count: int, side: int) -> None:
        super().__init__()
        self.chain, self.photos, self.count, self.side = chain, photos, count, side

    def crops(self, validation: bool, margin: int = 0, upright: bool = False) -> Tensor:
        corpus = self.photos.held_out if validation else self.photos.training
        return corpus.crops(self.count, self.side + 2 * margin, upright)


def rms_loss(picture: Tensor, target: Tensor, floor: float = 2e-3) -> Tensor:
    """The mean of each picture's RMS error. Like PSNR, it does not let the hardest pictures dominate."""
    return torch.sqrt((picture - target).square().mean((1, 2, 3)) + floor**2).mean()


@torch.no_grad()
def capped_psnr(picture: Tensor, target: Tensor) -> Tensor:
    """The mean PSNR, capped so that the few untouched pictures do not decide it."""
    return psnr(picture, target).clamp(max=40).mean()
