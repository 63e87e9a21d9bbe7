"""The backbone stage for VARSR, whose tiles invent different detail and must be cross-faded."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlide.engine.grid import UNIT, Layers, tiles_over, with_context
from varlide.engine.source import Source
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.tiling import Box, pad_to_multiple


def restore_tiles(chain: Chain, precision: Precision, picture: Source, tiles: list[Box]) -> Iterator[Layers]:
    """The layers of each tile, with its context."""
    generated: dict[Box, Tensor] = {}
    for tile in tiles:
        around = with_context(tile, picture.whole)
        toned = picture.read(around)
        total, weights = torch.zeros_like(toned), torch.zeros_like(toned[0, 0])
        for neighbour in tiles_over(around, picture.whole):
            box = with_context(neighbour, picture.whole)
            if box not in generated:
                generated[box] = chain.sharpen(picture.read(box), precision)
            theirs, ours = (box & around).within(box), (box & around).within(around)
            weight = theirs.cut(_tent(box.height)[:, None] * _tent(box.width)).to(toned.device)
            ours.cut(total).add_(weight * theirs.cut(generated[box]))
            ours.cut(weights).add_(weight)
        sharp = pad_to_multiple(total / weights, UNIT)
        yield Layers(pad_to_multiple(toned, UNIT), sharp, sharp)


def _tent(length: int) -> Tensor:
    rising = torch.arange(length) + 0.5
    return torch.minimum(rising, rising.flip(0))
