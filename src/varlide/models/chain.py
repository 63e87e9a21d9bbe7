"""All of the paper's stages under one roof, and the file that holds their weights."""

from dataclasses import dataclass, field

from torch import nn

from varlide.models.assessor import Student
from varlide.models.blur import BlurEstimator
from varlide.models.compact import Compact, CompactConfig
from varlide.models.vgpm import Vgpm
from varlide.models.vicm import Vicm


@dataclass(frozen=True)
class ChainConfig:
    vicm_width: int = 48
    vgpm_width: int = 16
    backbone: CompactConfig = field(default_factory=CompactConfig)


class Chain(nn.Module):
    def __init__(self, config: ChainConfig) -> None:
        super().__init__()
        self.config = config
        self.student = Student()
        self.vicm = Vicm(config.vicm_width)
        self.blur = BlurEstimator(config.backbone.blur_width)
        self.backbone = Compact(config.backbone)
        self.vgpm = Vgpm(config.vgpm_width)
