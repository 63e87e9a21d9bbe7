"""The paper's parts, untrained, and a frozen backbone that only denoises."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from varlide.models.blur import BlurField
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.models.transformer import Transformer
from varlide.models.vgpm import Vgpm
from varlide.models.vicm import Curves, Vicm, overview_features
from varlide.ops.curves import STEPS
from varlide.ops.deconvolution import CELL
from varlide.ops.tiling import halve

PRECISION = Precision.best_for(torch.device("cpu"))


class CurveParts(NamedTuple):
    psi_i: bool = True
    theta_v: bool = True
    v: bool = True


class ScoreAlone(nn.Module):
    """Θ_v as the paper has it. `Vicm` hands it v after a summary of the picture."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, 32), nn.SiLU(), nn.Linear(32, 2))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs[:, -1:])


class PaperVicm(Vicm):
    """Without what varlide adds: the statistics head, saturation, coupling and the camera's curves."""

    def __init__(self, width: int, parts: CurveParts) -> None:
        super().__init__(width, statistics_width=1)
        self.parts, self.theta = parts, ScoreAlone()
        del self.second
        self.camera.requires_grad_(False)

    def forward(self, overview: Tensor, visibility: Tensor) -> Curves:
        # An estimator that sees nothing learns one set of curves for all pictures.
        features = [feature * self.parts.psi_i for feature in overview_features(overview)]
        predicted = self.predict(features, visibility if self.parts.v else torch.full_like(visibility, 0.5))
        if not self.parts.theta_v:
            none = torch.zeros_like(visibility)
            predicted = predicted._replace(steps=none + STEPS, exposure_offset=none)
        curves = self.curves(predicted)
        ones = torch.ones_like(curves.tone.saturation)
        return curves._replace(tone=curves.tone._replace(saturation=ones, coupling=0 * ones))


def paper_vgpm(width: int, theta_b: bool) -> Vgpm:
    vgpm = Vgpm(width)
    if not theta_b:
        vgpm.theta.register_forward_hook(lambda _module, _score, logit: torch.full_like(logit, torch.inf))
    return vgpm


class DenoisingBackbone(nn.Module):
    """The compact backbone's output that leaves blur in, when it is told that nothing moved."""

    def __init__(self, shipped: Chain, sharp_photos: Tensor) -> None:
        super().__init__()
        self.backbone, config = copy.deepcopy(shipped.backbone).requires_grad_(False), shipped.config.backbone
        self.backbone.transformer.mix_logit = Transformer(config.transformer, config.quantiser).mix_logit
        with torch.no_grad():
            mean = shipped.blur.estimate(halve(sharp_photos), Precision())[0].mean((0, 2, 3), keepdim=True)
        self.still = mean * mean.square().mean().rsqrt()

    def without_frequency_rope(self) -> DenoisingBackbone:
        other = copy.deepcopy(self)
        other.backbone.transformer.mix_logit.data.fill_(-torch.inf)
        return other

    def forward(self, toned: Tensor) -> Tensor:
        count, _, height, width = toned.shape
        cells = height // (2 * CELL), width // (2 * CELL)
        field = BlurField(
            toned.new_zeros(count, 4, height // 2, width // 2),
            self.still.expand(count, -1, *cells),
            toned.new_zeros(count, 2, *cells),
        )
        with PRECISION.fast():
            return self.backbone(toned, field).denoised
