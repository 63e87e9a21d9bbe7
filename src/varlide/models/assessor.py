"""The two scores that steer the chain, and the small network that gives them by default.

An assessor is a callable from views, N×3×VIEW×VIEW RGB in 0..1, to N×2 scores in 0..1.
A view is the whole picture squashed to that square. A second argument, if given, is the views' subjects:
visibility is then scored on those.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

VIEW = 512


class Scores(NamedTuple):
    """How a picture looks, each from 0 to 1."""

    visibility: float
    """0 is very dark, 1 is well lit."""
    blur: float
    """0 is sharp, 1 is very blurred."""


class PooledFeatures(nn.Module):
    """Strided convolutions, then each channel's mean and maximum over the picture."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(widths))
        # PyTorch's default shrinks the signal at every layer, and there is no norm to undo that.
        for name, parameter in self.layers.named_parameters():
            if name.endswith("weight"):
                nn.init.kaiming_normal_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = F.silu(layer(x))
        return torch.cat([x.mean((2, 3)), x.amax((2, 3))], 1)


class Student(nn.Module):
    """An assessor distilled from a vision-language model. It takes square views from 16 px up.

    Visibility is read from a thumbnail alone, so it hardly depends on the view's size.
    Blur is measured in the view's own pixels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.tone = PooledFeatures(6, 16, 32, 32)
        self.edges = nn.Conv2d(1, 16, 5, bias=False)
        self.detail = PooledFeatures(16, 24, 32, 48)
        self.visibility = nn.Sequential(nn.Linear(64, 32), nn.SiLU(), nn.Linear(32, 1))
        self.blur = nn.Sequential(nn.Linear(96, 48), nn.SiLU(), nn.Linear(48, 1))

    def forward(self, views: Tensor, subjects: Tensor | None = None) -> Tensor:
        subjects = views if subjects is None else subjects
        thumbnail = F.avg_pool2d(F.interpolate(subjects, (256, 256), mode="bilinear"), 4).clamp(0, 1)
        tone = self.tone(torch.cat([2 * thumbnail - 1, (thumbnail + 0.02).log() / 2 + 1], 1))
        detail = self.detail(self._edge_energy(views.mean(1, keepdim=True)))
        return torch.cat([self.visibility(tone), self.blur(detail)], 1).sigmoid()

    def _edge_energy(self, grey: Tensor) -> Tensor:
        """Log energies of learned filters, which depend on neither exposure nor an edge's sign."""
        grey = grey / (grey.mean((2, 3), keepdim=True) + 0.01)
        filters = self.edges.weight - self.edges.weight.mean((2, 3), keepdim=True)
        energy = F.avg_pool2d(F.conv2d(grey, filters, stride=3).square(), 3)
        energy = (energy + 1e-5).log()
        return (energy - energy.mean((1, 2, 3), keepdim=True)) / 2
