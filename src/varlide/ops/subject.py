"""Where a picture's subject is: wherever there is detail, and not in a plain sky, black or white."""

from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import lightness

VISIBLE_CONTRAST = 0.06
"""Between neighbouring pixels of the overview, relative to their level."""


def detail_weights(overview: Tensor) -> Tensor:
    """N×1×H/2×W/2, from near 0 where the picture is plain to 1 where it has texture, at any exposure."""
    level = lightness(overview)
    # Without the offset, the noise of a black sky would count as texture.
    logs = (level + 0.25 * level.mean((2, 3), keepdim=True) + 0.02).log()
    around = functional.pad(logs, (1, 1, 1, 1), mode="replicate")
    across, down = around[..., 1:-1, :].diff(dim=3).abs(), around[..., 1:-1].diff(dim=2).abs()
    # The smaller of a pixel's two steps, so that the plain side of a skyline stays plain.
    steps = across[..., 1:].minimum(across[..., :-1]) + down[..., 1:, :].minimum(down[..., :-1, :])
    textured = (steps / VISIBLE_CONTRAST).square().clamp(max=1)
    share = functional.avg_pool2d(textured, 6, stride=2, padding=2, count_include_pad=False)
    return (share / 0.6).clamp(max=1).square() + 0.005


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((2, 3), keepdim=True) / (weights.sum((2, 3), keepdim=True) + 1e-6)


def subject_of(overview: Tensor) -> Tensor:
    """The overview with its plain parts painted in the average colour of the rest."""
    weights = functional.interpolate(detail_weights(overview), scale_factor=2.0).clamp(max=1)
    return weighted_mean(overview, weights).lerp(overview, weights)
