"""Next-scale prediction from prefix tokens, with SF-RoPE."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.attention import ALL, Block, Cache, modulate
from varlide.models.quantiser import Quantiser, QuantiserConfig
from varlide.ops.rope import frequency_rotation, fuse, spatial_rotation


@dataclass(frozen=True)
class TransformerConfig:
    width: int = 128
    depth: int = 2
    heads: int = 4
    expansion: int = 2
    rope_base: float = 100.0
    aligned_prefix: bool = True
    """Add the prefix to each token above it, so that a small model need not learn to look it up."""

    def __post_init__(self) -> None:
        if self.width % (4 * self.heads):
            raise ValueError("a head's size must be a multiple of 4")


class Prediction(NamedTuple):
    logits: list[Tensor]
    """Per scale, N×tokens×codes."""
    sums: list[Tensor]
    """The running sum of the chosen codes after each scale."""
    hidden: Tensor
    """The last scale's final states."""


Chooser = Callable[[Tensor, int], Tensor]
"""From one scale's logits and its index to code vectors."""


class Transformer(nn.Module):
    """Level 0 is the prefix and a start token, which predicts the first scale. Each later level is
    the sum of the scales so far, shrunk to the grid that it predicts."""

    def __init__(self, config: TransformerConfig, tokens: QuantiserConfig) -> None:
        super().__init__()
        self.config, self.sides = config, tokens.sides
        width = config.width
        self.embed = nn.Linear(tokens.channels, width)
        self.levels = nn.Parameter(0.02 * torch.randn(len(self.sides), width))
        self.places = nn.Parameter(0.02 * torch.randn(1, self.sides[-1] ** 2 + 1, width))
        self.blocks = nn.ModuleList(Block(width, config.heads, config.expansion) for _ in range(config.depth))
        self.head_modulation = nn.Linear(width, 2 * width)
        self.head = nn.Linear(width, tokens.codes)
        self.mix_logit = nn.Parameter(torch.tensor(-3.0))

    @property
    def mix(self) -> Tensor:
        """λ of Eq. 6. It stays under a half, where opposite rotations would cancel."""
        return self.mix_logit.sigmoid() / 2

    def _spatial(self, side: int) -> Tensor:
        head_size = self.config.width // self.config.heads
        return spatial_rotation(side, self.sides[-1], head_size, self.config.rope_base, self.levels.device)

    def _first_level(self, prefix: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        tokens = torch.cat([prefix, start[:, None]], dim=1) + self.places + self.levels[0]
        rotation = torch.cat([self._spatial(self.sides[-1]), self._spatial(1)])
        return tokens, rotation.expand(prefix.shape[0], -1, -1, -1)

    def _level(
        self, scale: int, partial_sum: Tensor, prefix: Tensor, quantiser: Quantiser
    ) -> tuple[Tensor, Tensor]:
        shrunk = quantiser.shrink(partial_sum, scale)
        tokens = self.embed(shrunk) + self.levels[scale]
        if self.config.aligned_prefix:
            tokens = tokens + quantiser.shrink(prefix, scale)
        return tokens, fuse(frequency_rotation(shrunk), self._spatial(self.sides[scale]), self.mix)

    def _attend(
        self,
        tokens: Tensor,
        rotation: Tensor,
        start: Tensor,
        caches: list[Cache],
        mask: Tensor | None = None,
        wanted: slice = ALL,
    ) -> Tensor:
        condition = functional.silu(start)
        for block, cache in zip(self.blocks, caches, strict=True):
            tokens = block(
                tokens, condition, rotation, cache, mask, wanted if block is self.blocks[-1] else ALL
            )
        return tokens

    def _logits(self, hidden: Tensor, start: Tensor) -> Tensor:
        scale, shift = self.head_modulation(functional.silu(start))[:, None].chunk(2, dim=-1)
        return self.head(modulate(hidden, scale, shift)).float()

    def forward(self, prefix: Tensor, start: Tensor, quantiser: Quantiser, choose: Chooser) -> Prediction:
        """Predict scale after scale from `prefix` (N×tokens×width) and `start` (N×width)."""
        caches: list[Cache] = [[] for _ in self.blocks]
        logits: list[Tensor] = []
        sums: list[Tensor] = []
        for scale, side in enumerate(self.sides):
            level = (
                self._level(scale, sums[-1], prefix, quantiser) if sums else self._first_level(prefix, start)
            )
            hidden = self._attend(*level, start, caches, wanted=slice(-side * side, None))
            logits.append(self._logits(hidden, start))
            added = quantiser.contribution(choose(logits[-1], scale), scale).float()
            sums.append(sums[-1] + added if sums else added)
        return Prediction(logits, sums, hidden)

    def forced(self, prefix: Tensor, start: Tensor, quantiser: Quantiser, tokens: list[Tensor]) -> Prediction:
        """The same for given tokens, in one pass under a block-causal mask."""
        sums = quantiser.sums(tokens)
        levels = [self._first_level(prefix, start)]
        levels += [
            self._level(scale, partial_sum, prefix, quantiser)
            for scale, partial_sum in enumerate(sums[:-1], 1)
        ]
        inputs, rotations = zip(*levels, strict=True)
        order = torch.cat([torch.full_like(part[0, :, 0], index) for index, part in enumerate(inputs)])
        caches: list[Cache] = [[] for _ in self.blocks]
        hidden = self._attend(
            torch.cat(inputs, dim=1), torch.cat(rotations, dim=1), start, caches, order[:, None] >= order
        )
        scales = hidden[:, prefix.shape[1] :].split(quantiser.counts, dim=1)
        return Prediction([self._logits(part, start) for part in scales], sums, scales[-1])
