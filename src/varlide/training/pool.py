"""Reusing degraded pictures. On a CPU, making one costs more than learning from it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Sample = tuple[Tensor, ...]


class Pool:
    """The latest `size` samples of `generate`, renewed so that each is drawn about `uses` times."""

    def __init__(self, generate: Callable[[], Sequence[Tensor]], uses: int, size: int) -> None:
        self.generate, self.uses, self.size = generate, uses, size
        self.samples: list[Sample] = []
        self.credit = 0

    def draw(self, count: int) -> list[Sample]:
        self.credit -= count
        while self.credit < 0 or len(self.samples) < count:
            fresh = list(zip(*(part.split(1) for part in self.generate()), strict=True))
            self.samples = (self.samples + fresh)[-self.size :]
            # A pool that is still filling renews faster, or its first samples would be drawn too often.
            self.credit += max(1, self.uses * len(self.samples) // self.size) * len(fresh)
        return [self.samples[index] for index in torch.randperm(len(self.samples))[:count].tolist()]


def collate(samples: list[Sample]) -> list[Tensor]:
    return [torch.cat(parts) for parts in zip(*samples, strict=True)]
