"""VAR's convolutional autoencoder, between pictures in -1..1 and latents at a sixteenth of their size."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from varlide.models.layers import conv


def named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class _Norm(nn.GroupNorm):
    def __init__(self, width: int) -> None:
        super().__init__(32, width, eps=1e-6)

    def forward(self, features: Tensor) -> Tensor:
        # The CPU's channels-last kernel errs by 3e-4 at 512 px, and by more on larger maps.
        return super().forward(features.contiguous())


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = _Norm(inputs), conv(inputs, outputs)
        self.norm2, self.conv2 = _Norm(outputs), conv(outputs, outputs)
        self.nin_shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.conv1(functional.silu(self.norm1(features), inplace=True))
        hidden = functional.silu(self.norm2(hidden), inplace=True)
        return self.conv2(hidden).add_(self.nin_shortcut(features))


class _Attention(nn.Module):
    """One head over the whole map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = _Norm(width)
        self.qkv, self.proj_out = nn.Conv2d(width, 3 * width, 1), nn.Conv2d(width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        queries, keys, values = self.qkv(self.norm(features)).flatten(2).mT.contiguous()[:, None].chunk(3, -1)
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        return features + self.proj_out(attended.mT.reshape(features.shape))


class _Level(nn.Module):
    """The blocks at one size, with attention at the deepest, and the step to the next size."""

    def __init__(self, inputs: int, width: int, depth: int, deepest: bool) -> None:
        super().__init__()
        self.block = nn.ModuleList(_Residual(width if index else inputs, width) for index in range(depth))
        self.attn = nn.ModuleList(_Attention(width) if deepest else nn.Identity() for _ in range(depth))
        self.downsample: nn.Module = nn.Identity()
        self.upsample: nn.Module = nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        for block, attention in zip(self.block, self.attn, strict=True):
            features = attention(block(features))
        return self.upsample(self.downsample(features))


def _middle(width: int) -> nn.Sequential:
    return named(block_1=_Residual(width, width), attn_1=_Attention(width), block_2=_Residual(width, width))


def _encoder(widths: Sequence[int], channels: int) -> nn.Sequential:
    deepest = len(widths) - 1
    levels = [
        _Level(widths[max(index - 1, 0)], width, 2, index == deepest) for index, width in enumerate(widths)
    ]
    for level, width in zip(levels[:-1], widths, strict=False):
        level.downsample = named(pad=nn.ZeroPad2d((0, 1, 0, 1)), conv=nn.Conv2d(width, width, 3, stride=2))
    return named(
        conv_in=conv(3, widths[0]),
        down=nn.Sequential(*levels),
        mid=_middle(widths[-1]),
        norm_out=_Norm(widths[-1]),
        activation=nn.SiLU(inplace=True),
        conv_out=conv(widths[-1], channels),
    )


def _decoder(widths: Sequence[int], channels: int) -> nn.Sequential:
    deepest = len(widths) - 1
    # Levels are numbered from the finest, and run from the deepest.
    levels = {
        str(index): _Level(widths[min(index + 1, deepest)], widths[index], 3, index == deepest)
        for index in range(deepest, -1, -1)
    }
    for index, width in enumerate(widths[1:], 1):
        levels[str(index)].upsample = named(enlarge=nn.Upsample(scale_factor=2), conv=conv(width, width))
    return named(
        conv_in=conv(channels, widths[-1]),
        mid=_middle(widths[-1]),
        up=named(**levels),
        norm_out=_Norm(widths[0]),
        activation=nn.SiLU(inplace=True),
        conv_out=conv(widths[0], 3),
    )


class Autoencoder(nn.Module):
    def __init__(self, widths: Sequence[int], channels: int) -> None:
        super().__init__()
        self.encoder, self.quant_conv = _encoder(widths, channels), conv(channels, channels)
        self.post_quant_conv, self.decoder = conv(channels, channels), _decoder(widths, channels)

    def encode(self, picture: Tensor) -> Tensor:
        """The latent that the transformer learnt to predict. Restoring does not need it."""
        return self.quant_conv(self.encoder(picture))

    def decode(self, latent: Tensor) -> Tensor:
        return self.decoder(self.post_quant_conv(latent)).float().clamp(-1, 1)
