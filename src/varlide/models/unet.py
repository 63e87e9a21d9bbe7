"""The small U-Net that the denoiser, the colour stage and the blender share."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from varlide.models.layers import Residual, conv, near_zero_init
from varlide.ops.tiling import Box, pad_to_multiple

Widths = tuple[int, ...]
"""Channels at each level. A level is half as large as the one before."""


class UNet(nn.Module):
    """`context` planes, if any, are half the input's size and enter at the second level."""

    def __init__(self, inputs: int, outputs: int, widths: Widths, context: int = 0) -> None:
        super().__init__()
        self.stem = conv(inputs, widths[0])
        self.context = nn.Conv2d(context, widths[1], 1) if context else None
        self.downs = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.encoders = nn.ModuleList(
            Residual(width, gated=level > 0, quantisable=level > 0) for level, width in enumerate(widths)
        )
        self.decoders = nn.ModuleList(
            Residual(width, gated=level > 0, quantisable=level > 0) for level, width in enumerate(widths[:-1])
        )
        self.head = near_zero_init(conv(widths[0], outputs))

    def forward(self, planes: Tensor, context: Tensor | None = None) -> Tensor:
        unit = 2 ** len(self.downs)
        features = self.stem(pad_to_multiple(planes, unit).contiguous(memory_format=torch.channels_last))
        skips = []
        for level, down in enumerate(self.downs):
            skips.append(self.encoders[level](features))
            features = down(skips[-1])
            if level == 0 and self.context is not None and context is not None:
                context = pad_to_multiple(context, unit // 2).contiguous(memory_format=torch.channels_last)
                features = features + self.context(context)
        features = self.encoders[-1](features)
        for level in reversed(range(len(self.ups))):
            features = self.decoders[level](self.ups[level](features).add_(skips.pop()))
        return Box.of(planes).cut(self.head(features))
