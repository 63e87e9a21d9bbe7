"""VAR's multi-scale residual quantiser. Latents are square maps laid out as N×tokens×C."""

from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.layers import conv


@dataclass(frozen=True)
class QuantiserConfig:
    codes: int = 256
    channels: int = 16
    sides: tuple[int, ...] = (1, 2, 4, 8)
    filters: tuple[int | None, ...] = (0, 0, 1, None)
    """Which φ follows each scale, if any."""

    def __post_init__(self) -> None:
        if len(self.filters) != len(self.sides) or self.sides[0] != 1:
            raise ValueError("a quantiser needs one filter entry per scale, and a first scale of side 1")


def _resizing(source: int, target: int, mode: str) -> Tensor:
    """`interpolate` as a matrix, which is far quicker on thousands of tiny maps."""
    basis = torch.eye(source * source).reshape(-1, 1, source, source)
    return functional.interpolate(basis, (target, target), mode=mode).flatten(1).T


class Quantiser(nn.Module):
    shrinking: Tensor
    enlarging: Tensor

    def __init__(self, config: QuantiserConfig) -> None:
        super().__init__()
        self.config = config
        self.counts = [side * side for side in config.sides]
        self.codebook = nn.Embedding(config.codes, config.channels)
        nn.init.normal_(self.codebook.weight, std=0.1)
        filters = {index for index in config.filters if index is not None}
        self.filters = nn.ModuleList(conv(config.channels, config.channels) for _ in filters)
        finest = config.sides[-1]
        shrinking = torch.cat([_resizing(finest, side, "area") for side in config.sides])
        enlarging = torch.cat([_resizing(side, finest, "bicubic") for side in config.sides], dim=1)
        self.register_buffer("shrinking", shrinking, persistent=False)
        self.register_buffer("enlarging", enlarging, persistent=False)

    def shrink(self, latent: Tensor, scale: int) -> Tensor:
        return self.shrinking.split(self.counts)[scale] @ latent

    def contribution(self, codes: Tensor, scale: int) -> Tensor:
        """What one scale's code vectors add to the running sum."""
        enlarged = self.enlarging.split(self.counts, dim=1)[scale] @ codes
        index, side = self.config.filters[scale], self.config.sides[-1]
        if index is None:
            return enlarged
        filtered = self.filters[index](enlarged.transpose(1, 2).unflatten(2, (side, side)))
        return (enlarged + filtered.flatten(2).transpose(1, 2)) / 2

    def straight_through(self, tokens: Tensor, logits: Tensor) -> Tensor:
        """The tokens' code vectors. The choice is hard, and its gradient is that of the expected code."""
        if not logits.requires_grad:
            return self.codebook(tokens)
        expected = logits.softmax(-1) @ self.codebook.weight
        return self.codebook(tokens) + (expected - expected.detach())

    def distances(self, vectors: Tensor) -> Tensor:
        """Squared distances from each vector to each code."""
        book = self.codebook.weight
        return vectors.square().sum(-1, keepdim=True) - 2 * vectors @ book.T + book.square().sum(-1)

    def nearest(self, residual: Tensor, scale: int) -> Tensor:
        return self.distances(self.shrink(residual, scale)).argmin(-1)

    def tokenise(self, latent: Tensor) -> list[Tensor]:
        tokens = []
        for scale in range(len(self.counts)):
            tokens.append(self.nearest(latent, scale))
            latent = latent - self.contribution(self.codebook(tokens[-1]), scale)
        return tokens

    def sums(self, tokens: list[Tensor]) -> list[Tensor]:
        """The running sum after each scale."""
        parts = [self.contribution(self.codebook(chosen), scale) for scale, chosen in enumerate(tokens)]
        return list(accumulate(parts))
