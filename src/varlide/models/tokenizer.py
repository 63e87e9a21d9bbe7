"""The compact backbone's tokenizer. Restoring uses only its quantiser; training needs the rest."""

from torch import Tensor, nn
from torch.nn import functional

from varlide.models.layers import Residual, conv
from varlide.models.quantiser import Quantiser, QuantiserConfig

STRIDE = 16
SHRINK = 4
"""Tokens describe a picture this many times smaller; finer detail reaches the decoder directly."""


class Tokenizer(nn.Module):
    def __init__(self, config: QuantiserConfig, width: int = 48) -> None:
        super().__init__()
        patch = STRIDE // SHRINK
        self.encoder = nn.Sequential(
            nn.Conv2d(3, width, patch, patch), Residual(width), nn.Conv2d(width, config.channels, 1)
        )
        self.quantiser = Quantiser(config)
        self.decoder = nn.Sequential(
            conv(config.channels, width), Residual(width), nn.ConvTranspose2d(width, 3, patch, patch)
        )

    def encode(self, picture: Tensor) -> Tensor:
        # Bounded, so that the latent cannot outgrow the codebook.
        return self.encoder(4 * functional.avg_pool2d(picture, SHRINK) - 2).tanh()

    def decode(self, latent: Tensor) -> Tensor:
        return self.decoder(latent) / 2 + 0.5
