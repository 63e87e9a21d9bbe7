"""The compact VAR backbone: prefix encoder, next-scale prediction, refiner and decoder."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.backbones import COMPACT
from varlide.models.blur import BlurField
from varlide.models.layers import conv, near_zero_init, stack
from varlide.models.quantiser import QuantiserConfig
from varlide.models.streaks import AlongMotion, tap_grid
from varlide.models.tokenizer import Tokenizer
from varlide.models.transformer import Prediction, Transformer, TransformerConfig
from varlide.ops.tiling import Box, from_windows, pad_to_multiple, to_windows

MAX_RESIDUAL = 0.25
"""About the quantiser's own error. An unbounded refiner learns to bypass the tokens."""


@dataclass(frozen=True)
class CompactConfig:
    widths: tuple[int, int, int, int] = (32, 64, 128, 192)
    """Channels at 1/2, 1/4, 1/8 and 1/16 of the picture's size."""
    encoder_depths: tuple[int, int, int, int] = (1, 1, 2, 2)
    decoder_depths: tuple[int, int, int, int] = (2, 2, 2, 2)
    blur_width: int = 128
    quantiser: QuantiserConfig = field(default_factory=QuantiserConfig)
    transformer: TransformerConfig = field(default_factory=TransformerConfig)


class Restored(NamedTuple):
    """The result, and what only training reads."""

    sharp: Tensor
    """With neither noise nor blur."""
    denoised: Tensor
    """With the blur left in: an auxiliary target."""
    prediction: Prediction
    latent: Tensor
    """The predicted codes with the refiner's residual, per window."""


class Compact(nn.Module):
    spec = COMPACT

    def __init__(self, config: CompactConfig) -> None:
        super().__init__()
        widths, width, channels = config.widths, config.transformer.width, config.quantiser.channels
        self.window = config.quantiser.sides[-1]
        self.downs = nn.ModuleList(
            [conv(16, widths[0]), *(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))]
        )
        self.encoders = nn.ModuleList(
            stack(size, depth, gated=level > 1, quantisable=True)
            for level, (size, depth) in enumerate(zip(widths, config.encoder_depths, strict=True))
        )
        self.read_blur = nn.Conv2d(config.blur_width, widths[2], 1)
        self.along_down, self.along_up = AlongMotion(widths[1]), AlongMotion(widths[1])
        self.to_prefix = nn.Conv2d(widths[3], width, 1)
        self.to_start = nn.Linear(width, width)
        self.tokenizer = Tokenizer(config.quantiser)
        self.transformer = Transformer(config.transformer, config.quantiser)
        self.refiner = nn.Sequential(
            nn.Linear(width + channels, width), nn.SiLU(), nn.Linear(width, channels)
        )
        self.from_latent = nn.Linear(channels, widths[3])
        # int8 errors in the last level would show as a faint grain.
        self.decoders = nn.ModuleList(
            stack(size, depth, gated=level > 0, quantisable=level > 0)
            for level, (size, depth) in enumerate(zip(widths, config.decoder_depths, strict=True))
        )
        self.ups = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.head = near_zero_init(conv(widths[0], 24))

    def _encode(self, picture: Tensor, blur: BlurField, taps: Tensor) -> list[Tensor]:
        views = torch.cat([functional.pixel_unshuffle(picture - 0.5, 2), blur.correction], dim=1).mul_(4)
        features, levels = views.contiguous(memory_format=torch.channels_last), []
        for level, (down, encoder) in enumerate(zip(self.downs, self.encoders, strict=True)):
            features = down(features)
            if level == 1:
                features = self.along_down(features, taps)
            if level == 2:
                motion = functional.interpolate(
                    self.read_blur(blur.embedding), features.shape[2:], mode="bilinear"
                )
                features = features + motion.to(features.dtype)
            features = encoder(features)
            levels.append(features)
        return levels

    def _greedy(self, logits: Tensor, _scale: int) -> Tensor:
        return self.tokenizer.quantiser.straight_through(logits.argmax(-1), logits)

    def _refine(self, quantised: Tensor, hidden: Tensor) -> Tensor:
        residual = self.refiner(torch.cat([hidden, quantised], dim=-1))
        return quantised + MAX_RESIDUAL * (residual / MAX_RESIDUAL).tanh()

    def forward(self, picture: Tensor, blur: BlurField) -> Restored:
        """Restore a toned picture, given its blur field."""
        taps = tap_grid(blur.axis, picture.shape[2] // 4, picture.shape[3] // 4, stride=4)
        *skips, coarsest = self._encode(picture, blur, taps)
        grid = pad_to_multiple(self.to_prefix(coarsest), self.window)
        prefix = to_windows(grid, self.window)
        start, quantiser = self.to_start(prefix.mean(1)), self.tokenizer.quantiser
        prediction = self.transformer(prefix, start, quantiser, self._greedy)
        latent = self._refine(prediction.sums[-1], prediction.hidden)

        merged = self.from_latent(latent)
        features = self.decoders[3](Box.of(coarsest).cut(from_windows(merged, *grid.shape[2:])))
        for level in (2, 1, 0):
            features = self.ups[level](features).add_(skips.pop())
            features = self.decoders[level](self.along_up(features, taps) if level == 1 else features)
        changes = functional.pixel_shuffle(self.head(features), 2).contiguous()
        denoised = torch.add(picture, changes[:, :3], alpha=0.25)
        return Restored(torch.add(picture, changes[:, 3:], alpha=0.25), denoised, prediction, latent)
