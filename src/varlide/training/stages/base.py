"""What the stages that learn from clean photos have in common."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.evaluation.metrics import psnr
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.colour import luma
from varlide.training.corpus import Corpus
from varlide.training.objective import Objective


class Photos(NamedTuple):
    training: Corpus
    held_out: Corpus


class Stage(Objective):
    def __init__(self, chain: Chain, photos: Photos, count: int, side: int) -> None:
        super().__init__()
        self.chain, self.photos, self.count, self.side = chain, photos, count, side
        self.precision = Precision.best_for(photos.training.device)

    def crops(self, validation: bool, margin: int = 0, upright: bool = False) -> Tensor:
        corpus = self.photos.held_out if validation else self.photos.training
        return corpus.crops(self.count, self.side + 2 * margin, upright)


def rms_loss(picture: Tensor, target: Tensor, floor: float = 2e-3) -> Tensor:
    """The mean of each picture's RMS error. Like PSNR, it does not let the hardest pictures dominate."""
    return torch.sqrt((picture - target).square().mean((1, 2, 3)) + floor**2).mean()


def spectrum_loss(error: Tensor) -> Tensor:
    """L1 over frequencies, which weighs faint fine detail far above what a squared error would."""
    return torch.view_as_real(torch.fft.rfft2(error, norm="ortho")).abs().mean()


def structure_loss(picture: Tensor, target: Tensor) -> Tensor:
    """One less SSIM's contrast and structure term, on blocks of luma."""
    x, y = luma(picture), luma(target)
    moments = functional.avg_pool2d(torch.cat([x, y, x * x + y * y, (x - y).square()], dim=1), 6)
    mean_x, mean_y, squares, error = moments.unbind(1)
    variances = squares - mean_x.square() - mean_y.square()
    return ((error - (mean_x - mean_y).square()) / (variances + 9e-4)).mean()


def fidelity_loss(picture: Tensor, target: Tensor) -> Tensor:
    error = picture - target
    pixels = 0.5 * (error.abs().mean() + rms_loss(picture, target))
    return pixels + spectrum_loss(error) + 0.05 * structure_loss(picture, target)


def balanced_loss(picture: Tensor, target: Tensor, start: Tensor) -> Tensor:
    """`fidelity_loss`, with more weight on the pictures whose `start` was near the target, as in PSNR."""
    difficulty = (start - target).square().mean((1, 2, 3), keepdim=True).sqrt()
    return fidelity_loss(torch.lerp(target, picture, (0.03 / (difficulty + 0.01)) ** 0.6), target)


@torch.no_grad()
def capped_psnr(picture: Tensor, target: Tensor) -> Tensor:
    """The mean PSNR, capped so that the few untouched pictures do not decide it."""
    return psnr(picture, target).clamp(max=40).mean()
