"""Rendering with VARSR: one level, no blur field, and tiles that invent different detail."""

import torch
from torch import Tensor

from varlide.engine.analysis import Analysis
from varlide.engine.render import MARGIN, TILE, UNIT, Layers, Renderer
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.tiling import Box, pad_to_multiple


class BlendingRenderer(Renderer):
    """Cross-fades each tile with its neighbours."""

    def __init__(self, chain: Chain, precision: Precision, analysis: Analysis, tile: int = TILE) -> None:
        super().__init__(chain, precision, analysis, tile)
        self.generated: dict[Box, Tensor] = {}

    def _restore(self, index: int, tile: Box) -> tuple[Box, Layers]:
        source = self.analysis.toned
        inside = tile.grown(MARGIN) & source.whole
        toned = source.read(inside)
        total, weights = torch.zeros_like(toned), torch.zeros_like(toned[0, 0])
        for neighbour in self.tiles_over(inside, source.whole):
            box = neighbour.grown(MARGIN) & source.whole
            if box not in self.generated:
                picture = source.read(box)
                with self.precision.fast():
                    self.generated[box] = self.chain.backbone(picture, None).sharp
            theirs, ours = (box & inside).within(box), (box & inside).within(inside)
            weight = theirs.cut(_tent(box.height)[:, None] * _tent(box.width)).to(toned.device)
            ours.cut(total).add_(weight * theirs.cut(self.generated[box]))
            ours.cut(weights).add_(weight)
        sharp = pad_to_multiple(total / weights, UNIT)
        return inside.shrunk(UNIT).enlarged(UNIT), Layers(pad_to_multiple(toned, UNIT), sharp, sharp)


def _tent(length: int) -> Tensor:
    rising = torch.arange(length) + 0.5
    return torch.minimum(rising, rising.flip(0))
