"""Random draws for a batch. They use torch's own generator, which a CUDA graph can replay."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Make the draws inside repeatable, and leave those outside as they would have been."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


@dataclass(frozen=True)
class BatchRng:
    """Draws of shape count×channels×1×1, which broadcast against pictures."""

    count: int
    device: torch.device

    @staticmethod
    def like(batch: Tensor) -> BatchRng:
        return BatchRng(len(batch), batch.device)

    def uniform(self, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(self.count, channels, 1, 1, device=self.device)

    def log_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self.uniform(math.log(low), math.log(high), channels).exp()

    def normal(self, spread: float = 1.0, channels: int = 1) -> Tensor:
        return spread * torch.randn(self.count, channels, 1, 1, device=self.device)

    def chance(self, share: Tensor | float, channels: int = 1) -> Tensor:
        return self.uniform(channels=channels) < share

    def field(self, size: int, knots: int, channels: int = 1) -> Tensor:
        """Smooth size×size noise of roughly unit spread."""
        coarse = torch.randn(self.count, channels, knots, knots, device=self.device)
        gaps = torch.linspace(0, knots - 1, size, device=self.device)[:, None]
        weights = functional.normalize((-((gaps - torch.arange(knots, device=self.device)) ** 2)).exp())
        return weights @ coarse @ weights.T
