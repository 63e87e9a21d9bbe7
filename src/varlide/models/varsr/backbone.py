"""VARSR as a backbone: overlapping windows become one latent, which is decoded and given its colour back."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from varlide.models.backbones import VARSR
from varlide.models.blur import BlurField
from varlide.models.layers import conv
from varlide.models.quantiser import Quantiser
from varlide.models.transformer import Prediction, Transformer
from varlide.models.varsr.autoencoder import Autoencoder
from varlide.models.varsr.config import STRIDE, Sampling, VarsrConfig
from varlide.models.varsr.refiner import STEPS, Refiner, guided
from varlide.ops.tiling import Box, from_windows, to_windows

MIX_LOGIT = -6.0
"""λ starts at 0.001: VARSR was trained at 0, where the logit would have no gradient."""


class Generated(NamedTuple):
    sharp: Tensor


class PrefixEncoder(nn.Module):
    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.conv_in = conv(3, widths[0])
        self.blocks = nn.ModuleList()
        for fine, coarse in pairwise(widths):
            self.blocks.extend([conv(fine, fine), conv(fine, coarse, stride=2)])
        self.conv_out = conv(widths[-1], outputs)

    def forward(self, features: Tensor) -> Tensor:
        for layer in (self.conv_in, *self.blocks):
            features = functional.silu(layer(features), inplace=True)
        return self.conv_out(features)


def windows(whole: Box, side: int) -> list[Box]:
    """Squares that overlap by a quarter, the last of each row and column flush with the edge."""

    def starts(length: int) -> list[int]:
        return [*range(0, length - side, side - side // 4), length - side]

    return [Box(x, y, x + side, y + side) for y in starts(whole.height) for x in starts(whole.width)]


def _gaussian(side: int, device: torch.device) -> Tensor:
    """A window's weights. Their centre lies half a token low, as in VARSR's own tiling."""
    index = torch.arange(side, device=device)
    squared = (index[:, None] - side / 2).square() + (index - (side - 1) / 2).square()
    return torch.exp(-squared / (2 * (0.1 * side) ** 2))


def match_colour(picture: Tensor, model: Tensor) -> Tensor:
    """Give each channel the mean and the standard deviation that it has in `model`."""
    variance, mean = torch.var_mean(picture, (2, 3), correction=0, keepdim=True)
    wanted_variance, wanted_mean = torch.var_mean(model, (2, 3), correction=0, keepdim=True)
    return (picture - mean) * ((wanted_variance + 1e-5) / (variance + 1e-5)).sqrt() + wanted_mean


class Varsr(nn.Module):
    spec = VARSR

    def __init__(self, config: VarsrConfig) -> None:
        super().__init__()
        width, channels = config.transformer.width, config.quantiser.channels
        self.sampling = Sampling()
        self.side = config.quantiser.sides[-1]
        self.prefix = PrefixEncoder(config.prefix_widths, width)
        # Good pictures, then poor ones.
        self.classes = nn.Parameter(0.02 * torch.randn(2, width))
        self.quantiser = Quantiser(config.quantiser)
        self.transformer = Transformer(config.transformer, config.quantiser)
        nn.init.constant_(self.transformer.mix_logit, MIX_LOGIT)
        self.condition_norm = nn.LayerNorm(width, eps=1e-6)
        self.refiner = Refiner(channels, width, config.refiner_width, config.refiner_depth)
        self.autoencoder = Autoencoder(config.autoencoder_widths, channels)

    def _draw(self, logits: Tensor, generator: torch.Generator) -> Tensor:
        """Code vectors for 1×tokens×codes."""
        best, tokens = logits.detach().topk(min(self.sampling.top_k, logits.shape[-1]))
        if self.sampling.top_k > 1:
            drawn = torch.multinomial(best[0].softmax(-1).cpu(), 1, generator=generator)
            tokens = tokens.gather(-1, drawn[None].to(tokens.device))
        return self.quantiser.straight_through(tokens[..., 0], logits)

    def predict(self, window: Tensor, generator: torch.Generator) -> tuple[Prediction, Tensor]:
        """One window's scales, as a batch of the two classes, and the last scale's code vectors."""
        chosen: list[Tensor] = []

        def choose(logits: Tensor, scale: int) -> Tensor:
            strength = self.sampling.guidance * scale / (len(self.transformer.sides) - 1)
            chosen.append(self._draw(guided(logits, strength), generator))
            return chosen[-1].expand(2, -1, -1)

        prefix = to_windows(self.prefix(window), self.side).expand(2, -1, -1)
        return self.transformer(prefix, self.classes, self.quantiser, choose), chosen[-1]

    def _window_latent(self, window: Tensor, generator: torch.Generator) -> Tensor:
        prediction, codes = self.predict(window, generator)
        draws = torch.randn(STEPS, *codes.shape, generator=generator).to(codes.device)
        # The refiner's first step magnifies errors 20,000 times: too much for gradients or for bfloat16.
        with torch.no_grad(), torch.autocast(codes.device.type, enabled=False):
            conditions = self.condition_norm(prediction.hidden + self.transformer.embed(codes))
            residual = self.refiner(conditions, self.sampling.guidance, draws)
        return from_windows(prediction.sums[-1][:1] + residual, self.side, self.side)

    def latent(self, picture: Tensor) -> Tensor:
        """The blended latent of one picture in -1..1 that is whole tokens, and a window or more, in size."""
        # A generator for each picture, on the CPU: the same draws in any thread, batch or device.
        generator = torch.Generator().manual_seed(self.sampling.seed)
        whole, gaussian = Box.of(picture).shrunk(STRIDE), _gaussian(self.side, picture.device)
        total = picture.new_zeros(1, self.quantiser.config.channels, whole.height, whole.width)
        weights = picture.new_zeros(whole.height, whole.width)
        for box in windows(whole, self.side):
            box.cut(total).add_(gaussian * self._window_latent(box.enlarged(STRIDE).cut(picture), generator))
            box.cut(weights).add_(gaussian)
        return total / weights

    def forward(self, picture: Tensor, blur: BlurField | None = None) -> Generated:
        """Restore toned pictures, N×3×H×W in 0..1, of any size. VARSR has no use for a blur field."""
        whole = Box.of(picture)
        tokens = whole.shrunk(STRIDE)
        right = max(tokens.width, self.side) * STRIDE - whole.width
        bottom = max(tokens.height, self.side) * STRIDE - whole.height
        padded = functional.pad(2 * picture - 1, (0, right, 0, bottom), mode="replicate")
        # Training redoes each step for its gradient, so that it holds one step's activations at a time.
        latents = (checkpoint(self.latent, one, use_reentrant=False) for one in padded.split(1))
        decoded = torch.cat(
            [checkpoint(self.autoencoder.decode, one, use_reentrant=False) for one in latents]
        )
        return Generated(match_colour((whole.cut(decoded) + 1) / 2, picture).clamp(0, 1))
