"""The backbone stage for VARSR, whose tiles invent different detail and must be cross-faded."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlide.engine.analysis import Analysis
from varlide.engine.grid import UNIT, Layers, tiles_over
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.tiling import Box, pad_to_multiple


def restore_tiles(
    chain: Chain, precision: Precision, analysis: Analysis, tiles: list[Box]
) -> Iterator[Layers]:
    """Each tile through the backbone and VGPM, as in the paper. That removes noise and blur in one step."""
    picture = analysis.toned
    generated: dict[Box, Tensor] = {}
    for tile in tiles:
        around = tile.grown(UNIT) & picture.whole
        toned = picture.read(around)
        total, weights = torch.zeros_like(toned), torch.zeros_like(toned[0, 0])
        for neighbour in tiles_over(around, picture.whole):
            box = neighbour.grown(UNIT) & picture.whole
            if box not in generated:
                generated[box] = chain.sharpen(picture.read(box), precision)
            theirs, ours = (box & around).within(box), (box & around).within(around)
            weight = theirs.cut(_tent(box.height)[:, None] * _tent(box.width)).to(toned.device)
            ours.cut(total).add_(weight * theirs.cut(generated[box]))
            ours.cut(weights).add_(weight)
        sharp, _ = chain.vgpm(pad_to_multiple(total / weights, UNIT), analysis.score_table[:, 1])
        yield Layers(*map(tile.within(around).cut, (toned, sharp)))


def _tent(length: int) -> Tensor:
    rising = torch.arange(length) + 0.5
    return torch.minimum(rising, rising.flip(0))
