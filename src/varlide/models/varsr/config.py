"""VARSR's sizes, as published, and the choices made when it generates."""

from dataclasses import dataclass

from varlide.models.quantiser import QuantiserConfig
from varlide.models.transformer import TransformerConfig

STRIDE = 16
"""Pixels to a token of the finest scale."""
HEAD_SIZE = 64


@dataclass(frozen=True)
class VarsrConfig:
    depth: int = 24
    """The number of blocks, and of heads."""
    quantiser: QuantiserConfig = QuantiserConfig(  # noqa: RUF009
        codes=4096,
        channels=32,
        sides=(1, 2, 3, 4, 6, 9, 13, 18, 24, 32),
        filters=(0, 0, 1, 1, 1, 2, 2, 3, 3, None),
    )
    autoencoder_widths: tuple[int, int, int, int, int] = (160, 160, 320, 320, 640)
    prefix_widths: tuple[int, int, int, int, int] = (32, 128, 256, 512, 1536)
    refiner_width: int = 1024
    refiner_depth: int = 6

    @property
    def transformer(self) -> TransformerConfig:
        return TransformerConfig(
            width=HEAD_SIZE * self.depth,
            depth=self.depth,
            heads=self.depth,
            expansion=4,
            rope_base=10000.0,
            aligned_prefix=False,
        )


@dataclass(frozen=True)
class Sampling:
    guidance: float = 6.0
    """How hard the last scale and the refiner are pushed away from the class of poor pictures."""
    top_k: int = 1
    """Each token is drawn from this many of the likeliest codes."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.top_k < 1:
            raise ValueError(f"top_k must be at least 1, not {self.top_k}")
