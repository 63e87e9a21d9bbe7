"""Reusing degraded pictures, since making one costs more than learning from it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Sample = tuple[Tensor, ...]


class ReplayBuffer:
    """The latest `size` samples of `generate`, renewed so that each is drawn about `uses` times.

    Without `uses`, each draw adds one batch, which a CUDA graph can replay.
    """

    def __init__(self, generate: Callable[[], Sequence[Tensor]], size: int, uses: int | None = None) -> None:
        self.generate, self.size, self.uses = generate, size, uses
        self.stores: list[Tensor] = []
        self.credit = 0

    def _add(self, fresh: Sequence[Tensor]) -> int:
        if not self.stores:
            self.stores = [part.new_empty(self.size, *part.shape[1:]) for part in fresh]
            self.added = torch.zeros((), dtype=torch.long, device=fresh[0].device)
        slots = (self.added + torch.arange(len(fresh[0]), device=self.added.device)) % self.size
        for store, part in zip(self.stores, fresh, strict=True):
            store.index_copy_(0, slots, part)
        self.added += len(slots)
        return len(slots)

    def draw(self, count: int) -> Sample:
        if self.uses is None:
            self._add(self.generate())
        else:
            self.credit -= count
            while self.credit < 0:
                fresh = self._add(self.generate())
                # While it fills it renews faster, or its first samples would be drawn too often.
                self.credit += fresh * max(1, round(self.uses * min(1, 4 * int(self.added) / self.size)))
        chosen = torch.randint(2**31, (count,), device=self.added.device) % self.added.clamp(max=self.size)
        return tuple(store[chosen] for store in self.stores)


def each_changed(batch: Sample, change: Callable[[Sample], Sample]) -> Sample:
    """A batch whose samples have each gone through `change` alone."""
    samples = map(change, zip(*(part.split(1) for part in batch), strict=True))
    return tuple(torch.cat(parts) for parts in zip(*samples, strict=True))


def flipped_at_random(pictures: Sequence[Tensor]) -> list[Tensor]:
    """Each sample's square pictures under one of their eight symmetries."""
    choices = torch.rand(3, len(pictures[0]), 1, 1, 1, device=pictures[0].device) < 0.5

    def turn(picture: Tensor) -> Tensor:
        picture = torch.where(choices[0], picture.flip(2), picture)
        picture = torch.where(choices[1], picture.flip(3), picture)
        return torch.where(choices[2], picture.mT, picture).contiguous()

    return [turn(picture) for picture in pictures]
