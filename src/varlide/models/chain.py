"""All the networks as one module."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from varlide.models.assessor import Student
from varlide.models.blender import Blender
from varlide.models.blur import BlurEstimator
from varlide.models.compact import Compact, CompactConfig
from varlide.models.denoiser import ColourCleaner, Denoiser
from varlide.models.judge import Judge
from varlide.models.precision import Precision
from varlide.models.unet import Widths
from varlide.models.vgpm import Vgpm
from varlide.models.vicm import Vicm
from varlide.ops.tiling import halve


@dataclass(frozen=True)
class ChainConfig:
    vicm_width: int = 48
    statistics_width: int = 128
    vgpm_width: int = 16
    backbone: CompactConfig = field(default_factory=CompactConfig)
    denoiser: Widths = (32, 64, 96, 96)
    colour: Widths = (16, 24, 32, 40)
    judge_width: int = 64
    blender: Widths = (24, 40, 56, 64)


class Chain(nn.Module):
    """A new part needs a line here and its sizes in `ChainConfig`. Older files get the shipped one."""

    def __init__(self, config: ChainConfig) -> None:
        super().__init__()
        self.config = config
        self.supplied: set[str] = set()
        """The names of the tensors that its weights file lacked."""
        self.student = Student()
        self.vicm = Vicm(config.vicm_width, config.statistics_width)
        self.blur = BlurEstimator(config.backbone.blur_width)
        self.backbone = Compact(config.backbone)
        self.vgpm = Vgpm(config.vgpm_width)
        self.denoiser = Denoiser(config.denoiser)
        self.colour = ColourCleaner(config.colour)
        self.judge = Judge(config.judge_width)
        self.blender = Blender(config.blender)

    def use_backbone(self, backbone: nn.Module) -> None:
        """Put another backbone between the same VICM and VGPM."""
        self.register_module("backbone", backbone)

    def sharpen(self, toned: Tensor, precision: Precision) -> Tensor:
        """Either backbone's result for whole crops. No gradient passes through the blur estimate."""
        with torch.no_grad():
            blur = self.blur(halve(toned), precision)[0] if self.backbone.spec.reads_blur_field else None
        with precision.fast():
            return self.backbone(toned, blur).sharp

    def external_tensors(self) -> dict[str, Tensor]:
        """The frozen tensors of a published backbone, which no weights file holds: all but λ."""
        if not self.backbone.spec.external_weights:
            return {}
        tensors = self.backbone.state_dict(prefix="backbone.", keep_vars=True)
        return {name: tensor for name, tensor in tensors.items() if not name.endswith(".mix_logit")}
