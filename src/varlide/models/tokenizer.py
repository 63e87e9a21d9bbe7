"""The compact backbone's tokenizer. Restoring uses only its quantiser; training needs the rest."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.layers import Residual, conv
from varlide.models.quantiser import Quantiser, QuantiserConfig
from varlide.ops.colour import luma
from varlide.ops.tiling import block_means, halve

STRIDE = 16
SHRINK = 4
"""Tokens describe a picture this many times smaller; finer detail reaches the decoder directly."""
COLOURS = 3
PLANES = COLOURS + 3 * 4
ENERGY_FLOOR = 2e-6
"""The energy of a third of an 8-bit level."""


def _energies(picture: Tensor) -> Tensor:
    """Each token's log energy, from −1 to about 2: in three octaves of luma, and in chroma."""
    grey = luma(picture)
    squares = [block_means(block_means(grey, side).square(), STRIDE // side) for side in (1, 2, 4, 8)]
    chroma = halve(picture - grey)
    varying = block_means(chroma.square(), STRIDE // 2) - block_means(chroma, STRIDE // 2).square()
    energies = torch.cat([-torch.cat(squares, dim=1).diff(dim=1), varying.mean(1, keepdim=True)], dim=1)
    return (energies.clamp(min=0) + ENERGY_FLOOR).log() / 4 + 2.3


def token_target(observed: Tensor, blurred: Tensor, sharp: Tensor) -> Tensor:
    """What the tokens encode: the sharp picture's colours, and the energy of its detail, noise and blur.

    Tokens of colour alone tell the decoder less than its input does, and it learns to ignore them.
    """
    energies = torch.cat([_energies(part) for part in (sharp, observed - blurred, blurred - sharp)], dim=1)
    colours = block_means(sharp, SHRINK)
    return torch.cat([colours, functional.interpolate(energies, colours.shape[2:]) + 0.5], dim=1)


class Tokenizer(nn.Module):
    """A VQ autoencoder of `token_target`."""

    def __init__(self, config: QuantiserConfig, width: int = 48) -> None:
        super().__init__()
        patch = STRIDE // SHRINK
        self.encoder = nn.Sequential(
            nn.Conv2d(PLANES, width, patch, patch), Residual(width), nn.Conv2d(width, config.channels, 1)
        )
        self.quantiser = Quantiser(config)
        self.decoder = nn.Sequential(
            conv(config.channels, width), Residual(width), nn.ConvTranspose2d(width, PLANES, patch, patch)
        )

    def encode(self, target: Tensor) -> Tensor:
        # Bounded, so that the latent cannot outgrow the codebook.
        return self.encoder(4 * target - 2).tanh()

    def decode(self, latent: Tensor) -> Tensor:
        return self.decoder(latent) / 2 + 0.5
