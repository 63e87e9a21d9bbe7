"""VGPM: eight bounded steps on the Fourier phase of luma (Eq. 7), gated by the blur score."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.layers import MapEstimator
from varlide.ops.colour import luma
from varlide.ops.curves import STEPS, step_gates
from varlide.ops.fourier import irfft2, rfft2
from varlide.ops.phase import phase_change, turn
from varlide.ops.tracing import known_true

SPECTRUM_SIDE = 64
# A constant F of 0.05 already ruins a picture, and an untrained sigmoid would give 0.5.
INITIAL_LOGIT = -9.0
NEGLIGIBLE_STEP = 1e-6
"""Steps this small cannot move a pixel by one 16-bit level, and are left out."""


class Vgpm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.estimator = MapEstimator(3, 1, width, STEPS)
        self.theta = nn.Sequential(nn.Linear(1, 16), nn.SiLU(), nn.Linear(16, 1))

    def forward(self, picture: Tensor, blur: Tensor) -> tuple[Tensor, Tensor]:
        """The picture (of even width) with its phase changed, and that change in radians."""
        real, imaginary = rfft2(luma(picture))
        with torch.no_grad():
            phase = torch.atan2(imaginary.contiguous(), real + 1e-12)
            area = picture.shape[2] * picture.shape[3]
            power = torch.addcmul(real * real, imaginary, imaginary) / area
            bins = torch.cat([(power + 1e-8).log() / 4 + 2, phase / torch.pi, phase.abs() - 1.5], dim=1)
            view = functional.interpolate(bins, (SPECTRUM_SIDE, SPECTRUM_SIDE), mode="bilinear")
        score = 4 * blur[:, None] - 2
        _, maps = self.estimator(view, score)
        maps, count = (maps + INITIAL_LOGIT).sigmoid(), STEPS * self.theta(score)[:, 0].sigmoid()
        may_skip = not maps.requires_grad and maps.is_cpu
        if may_skip and known_true((maps.amax((2, 3)) * step_gates(count)).max() < NEGLIGIBLE_STEP):
            return picture, torch.zeros_like(phase)
        maps = functional.interpolate(maps, phase.shape[2:], mode="bilinear")
        change = phase_change(phase, maps[:, :, None], count)
        new_real, new_imaginary = turn(real, imaginary, change)
        return picture + irfft2(new_real - real, new_imaginary - imaginary), change
