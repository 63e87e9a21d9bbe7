"""VAR's transformer block: adaptive layer norm, normalised queries and keys, rotary positions."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.ops.rope import rotate

Cache = list[tuple[Tensor, Tensor]]
"""One block's keys and values of the scales so far. Each call owns its own."""
ALL = slice(None)


def modulate(tokens: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return torch.addcmul(shift, functional.layer_norm(tokens, tokens.shape[-1:], eps=1e-6), 1 + scale)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.query_bias = nn.Parameter(torch.zeros(width))
        self.value_bias = nn.Parameter(torch.zeros(width))
        self.log_sharpness = nn.Parameter(torch.full((heads,), math.log(4)))
        self.merge = nn.Linear(width, width)

    def forward(
        self, tokens: Tensor, rotation: Tensor, cache: Cache, mask: Tensor | None, wanted: slice
    ) -> Tensor:
        bias = torch.cat([self.query_bias, torch.zeros_like(self.query_bias), self.value_bias])
        projected = functional.linear(tokens, self.project.weight, bias).unflatten(-1, (3 * self.heads, -1))
        both, values = projected.split(2 * self.heads, dim=2)
        both = rotate(functional.normalize(both.float(), dim=-1), rotation)
        queries, keys = both.chunk(2, dim=2)
        queries = queries[:, wanted] * self.log_sharpness.clamp(max=math.log(100)).exp()[:, None]
        cache.append((keys.to(values.dtype), values))
        keys, values = (torch.cat(parts, dim=1).transpose(1, 2) for parts in zip(*cache, strict=True))
        attended = functional.scaled_dot_product_attention(
            queries.to(values.dtype).transpose(1, 2), keys, values, mask, scale=1.0
        )
        return self.merge(attended.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, expansion: int) -> None:
        super().__init__()
        self.modulation = nn.Linear(width, 6 * width)
        nn.init.constant_(self.modulation.bias[: 2 * width], 0.5)
        self.attention = Attention(width, heads)
        self.mlp = nn.Sequential(
            nn.Linear(width, expansion * width), nn.GELU("tanh"), nn.Linear(expansion * width, width)
        )

    def forward(
        self,
        tokens: Tensor,
        condition: Tensor,
        rotation: Tensor,
        cache: Cache,
        mask: Tensor | None = None,
        wanted: slice = ALL,
    ) -> Tensor:
        """All tokens enter the cache, and the `wanted` ones come out."""
        gate1, gate2, scale1, scale2, shift1, shift2 = self.modulation(condition)[:, None].chunk(6, dim=-1)
        attended = self.attention(modulate(tokens, scale1, shift1), rotation, cache, mask, wanted)
        tokens = torch.addcmul(tokens[:, wanted], attended, gate1)
        return torch.addcmul(tokens, self.mlp(modulate(tokens, scale2, shift2)), gate2)
