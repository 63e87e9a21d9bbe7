"""Whether the motion that the blur estimator reports is really there."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.blur import BlurEstimator
from varlide.ops.deconvolution import CELL

LAGS = (1, 2, 5)
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
LENGTHS = (1.0, 3.0, 7.0, 16.0)
FEATURES = 2 * len(LAGS) * 3 + len(LENGTHS) + 4


def _log_steps(grey: Tensor) -> Tensor:
    """N×(2·lags)×directions×rows×columns: each cell's largest and mean steps of brightness."""
    reach, (height, width) = max(LAGS), grey.shape[2:]
    padded = functional.pad(grey, (reach, reach, 0, reach), mode="replicate")
    shifts = [(lag * down, reach + lag * across) for lag in LAGS for down, across in DIRECTIONS]
    shifted = torch.cat([padded[..., top : top + height : 2, left : left + width] for top, left in shifts], 1)
    steps = (shifted - grey[..., ::2, :]).abs_().unflatten(2, (-1, CELL // 2))
    largest = steps.amax(3).unflatten(3, (-1, CELL)).amax(4)
    mean = steps.mean(3).unflatten(3, (-1, CELL)).mean(4)
    return (torch.cat([largest, mean], dim=1) + 1e-3).log().unflatten(1, (-1, len(DIRECTIONS)))


def cell_features(estimator: BlurEstimator, grey: Tensor, logits: Tensor) -> Tensor:
    """What the estimator says of each cell of a half-size luma, and whether edges are soft along that motion.

    None depends on the estimator's inner features, so that one judge serves any estimator.
    """
    axis = estimator.likeliest(logits)
    length = axis.norm(dim=1, keepdim=True)
    direction = axis / (length + 1)
    around = functional.avg_pool2d(direction, 3, 1, 1, count_include_pad=False)
    steps = _log_steps(grey)
    level, (across, down, falling, rising) = steps.mean(2), steps.unbind(2)
    upright, slanted = across - down, falling - rising
    features = [
        3 * (level - level.mean(1, keepdim=True)) + (level + 3) / 2,
        3 * (upright * direction[:, :1] + slanted * direction[:, 1:]),
        3 * (upright.square() + slanted.square()).sqrt(),
        estimator.probability_longer(logits, LENGTHS).logit(1e-4) / 3,
        length.log1p() - 1,
        logits.log_softmax(1).amax(1, keepdim=True) + 2,
        2 * (direction * around).sum(1, keepdim=True),
        (axis - functional.avg_pool2d(axis, 3, 1, 1, count_include_pad=False))
        .norm(dim=1, keepdim=True)
        .log1p(),
    ]
    return torch.cat(features, dim=1)


class Judge(nn.Module):
    """The log odds that each cell has moved. Bokeh, long edges and patterns can fool the estimator alone."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.Sequential(nn.Conv2d(FEATURES, width, 1), nn.SiLU(), nn.Conv2d(width, width, 1))
        self.odds = nn.Sequential(nn.Conv2d(2 * width, width, 1), nn.SiLU(), nn.Conv2d(width, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        cells = functional.silu(self.own(features))
        around = functional.avg_pool2d(cells, 3, 1, 1, count_include_pad=False)
        return 3 * self.odds(torch.cat([cells, around], dim=1))
