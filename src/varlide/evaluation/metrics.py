"""Picture metrics. Each takes RGB in 0..1, 3×H×W or N×3×H×W, and gives one figure per picture."""

import torch
from torch import Tensor

from varlide.evaluation.filters import filtered, gaussian, moving_average

SSIM_WINDOW = 11
_PICTURE = (-3, -2, -1)


def decibels(squared_error: Tensor) -> Tensor:
    """Capped at 100, so that a mean stays finite."""
    return -10 * squared_error.clamp(min=1e-10).log10()


def psnr(image: Tensor, reference: Tensor) -> Tensor:
    """In dB over the three channels."""
    return decibels((image - reference).square().mean(_PICTURE))


def match_exposure(image: Tensor, reference: Tensor) -> Tensor:
    """The image after the one gain that gives it the reference's mean, clipped to 0..1."""
    gain = reference.mean(_PICTURE, keepdim=True) / image.mean(_PICTURE, keepdim=True).clamp(min=1e-6)
    return (image * gain).clamp(0, 1)


def ssim(image: Tensor, reference: Tensor) -> Tensor:
    """SSIM of the luma (Wang et al. 2004), over the windows that lie wholly inside the picture."""
    x, y = _luma(image), _luma(reference)
    window = gaussian(1.5, SSIM_WINDOW // 2)

    def local(plane: Tensor) -> Tensor:
        return filtered(plane, window, window)

    mean_x, mean_y = local(x), local(y)
    squares, product = mean_x**2 + mean_y**2, mean_x * mean_y
    variances, covariance = local(x * x + y * y) - squares, local(x * y) - product
    c1, c2 = 0.01**2, 0.03**2
    return ((2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))).mean((-2, -1))


def blur_effect(image: Tensor) -> Tensor:
    """The share of the luma's variation that survives more blur (after Crété-Roffet et al. 2007).

    From 0, sharp, to 1, blurred, along the worse axis. It needs no reference; noise lowers it.
    """
    luma, span = _luma(image), 9
    shares = []
    for axis in (-1, -2):
        softened = moving_average(luma, [1.0] * span, axis).diff(dim=axis).abs()
        steps = luma.diff(dim=axis).abs().narrow(axis, span // 2, softened.shape[axis])
        # The offset makes a flat picture count as blurred.
        shares.append((steps.minimum(softened).sum((-2, -1)) + 1e-6) / (steps.sum((-2, -1)) + 1e-6))
    return torch.maximum(*shares)


def clipped(image: Tensor) -> Tensor:
    """The share of pixels with a channel at white."""
    return (image.amax(-3) >= 1).to(image.dtype).mean((-2, -1))


def _luma(image: Tensor) -> Tensor:
    """BT.601 in studio range, as MATLAB's rgb2ycbcr and so most published figures have it."""
    red, green, blue = image.unbind(-3)
    return (65.481 * red + 128.553 * green + 24.966 * blue + 16) / 255
