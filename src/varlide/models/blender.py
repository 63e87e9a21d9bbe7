"""The choice, pixel by pixel, among the denoised picture, the backbone's and the deconvolved one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.unet import UNet, Widths
from varlide.ops.colour import luma
from varlide.ops.nonblind import EVIDENCE, Deconvolved
from varlide.ops.tiling import Box


class Blender(nn.Module):
    def __init__(self, widths: Widths) -> None:
        super().__init__()
        self.unet = UNet(4 * 5, 4 + 3, widths, context=EVIDENCE)

    def forward(self, toned: Tensor, denoised: Tensor, sharp: Tensor, deconvolved: Deconvolved) -> Tensor:
        """At half the size: 2×2 corrections of luma for what deconvolution leaves, and three logits.

        Those are for the backbone's picture, the denoised and the deconvolved one. Sides are multiples of 4.
        """
        grey, soft = luma(sharp), luma(denoised)
        lumas = [(grey - 0.4) / 3, soft - grey, luma(deconvolved.picture) - grey, luma(toned) - soft]
        planes = torch.cat([*lumas, 3 * deconvolved.unexplained], dim=1).mul_(15)
        # Softly bounded, since a failed fit may be wrong by any amount.
        planes = torch.addcmul(planes.new_ones(()), planes, planes, value=1 / 16).rsqrt_().mul_(planes)
        return self.unet(functional.pixel_unshuffle(planes, 2), deconvolved.evidence).float().contiguous()


def weights_of(choice: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """The three pictures' weights. `bias` is added to the deconvolved one's logit."""
    return torch.cat([3 * choice[:, 4:6], 3 * choice[:, 6:] + bias], dim=1).softmax(1)


def with_less_denoised(choice: Tensor, penalty: float) -> Tensor:
    corrections, backbone, denoised, deconvolved = choice.split([4, 1, 1, 1], dim=1)
    return torch.cat([corrections, backbone, denoised - penalty, deconvolved], dim=1)


def mixed(
    choice: Tensor, denoised: Tensor, sharp: Tensor, deconvolved: Tensor, bias: Tensor | None = None
) -> Tensor:
    """The pictures blended as the blender chose. A negative `bias` also takes its correction away."""
    correction = functional.pixel_shuffle(choice[:, :4], 2)
    weights = weights_of(choice) if bias is None else weights_of(choice, bias)
    if bias is not None:
        correction = correction * bias.exp().clamp(max=1)
    weights = functional.interpolate(weights[:, 1:], scale_factor=2, mode="bilinear")
    correction, to_denoised, to_deconvolved = map(Box.of(sharp).cut, (correction, *weights.split(1, dim=1)))
    blend = torch.add(sharp, correction, alpha=0.03).addcmul(denoised - sharp, to_denoised)
    return blend.addcmul(deconvolved - sharp, to_deconvolved)
