"""Convolution and linear layers in 8-bit integers, which AVX2 multiplies twice as fast as float32.

Scales are measured at each call, so any weights work as they are.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

# Without VNNI, pairs of products are summed in 16 bits: 2 · 255 · 64 is the most that fits.
LARGEST_WEIGHT = 64
FLOAT_OUTPUT: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""


def _to_bytes(features: Tensor) -> tuple[Tensor, float, int]:
    """N×H×W×C as bytes with a border of zeros, the scale, and the zero point."""
    low, high = (bound.item() for bound in features.aminmax())
    step = (max(high, 0) - min(low, 0)) / 254 or 1.0
    # A step that is not finite spoils the result, where it is reported.
    zero = round(-min(low, 0) / step) if math.isfinite(step) else 0
    count, height, width, channels = features.shape
    padded = torch.full((count, height + 2, width + 2, channels), zero, dtype=torch.uint8)
    # torch vectorises the cast to int16, but not the one to bytes.
    padded[:, 1:-1, 1:-1] = torch.add(torch.tensor(zero + 0.5), features, alpha=1 / step).short()
    return padded, step, zero


def _quantise(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Weights as bytes, each output's scale, and the sum of each output's rounded weights."""
    rows = weight.flatten(1)
    scales = rows.abs().amax(1).clamp(min=1e-20) / LARGEST_WEIGHT
    quantised = (rows / scales[:, None]).round_()
    return quantised.to(torch.int8).reshape(weight.shape), scales, scales * quantised.sum(1)


def linear_map(weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
    """`functional.linear` with these weights, rounded once. Each input row gets a scale of its own."""
    quantised, scales, sums = _quantise(weight)
    packed = torch.ops.onednn.qlinear_prepack(quantised, None)
    filters = packed, scales, torch.zeros_like(scales, dtype=torch.long), -128 * sums

    def apply(rows: Tensor) -> Tensor:
        step = torch.maximum(rows.amax(-1, True), -rows.amin(-1, True)).clamp_(min=1e-12) / 127
        rounded = torch.mul(rows, 1 / step).add_(128.5).short().byte()
        product = torch.ops.onednn.qlinear_pointwise(rounded, 1.0, 0, *filters, *FLOAT_OUTPUT)
        return torch.addcmul(bias, product, step, out=product)

    return apply


def convolve(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A 3×3 `conv2d` with a padding of 1, on the CPU. The result is float32, channels-last."""
    padded, step, zero = _to_bytes(features.permute(0, 2, 3, 1))
    quantised, scales, sums = _quantise(weight)
    # oneDNN can subtract the zero point itself, but takes a sixth longer.
    bias = bias - step * zero * sums
    geometry = [1, 1], [0, 0], [1, 1], 1
    packed = torch.ops.onednn.qconv_prepack(quantised, scales, step, 0, *geometry, None)
    inputs = padded.permute(0, 3, 1, 2), step, 0
    filters = packed, scales, torch.zeros_like(scales, dtype=torch.long), bias
    return torch.ops.onednn.qconv2d_pointwise(*inputs, *filters, *geometry, *FLOAT_OUTPUT)


@cache
def works() -> bool:
    """oneDNN's operators are private to torch, so a build may lack them and a release may change them."""
    values = torch.arange(16 * 16 * 9, dtype=torch.float32, device="cpu").sin()
    kernels, rows, bias = values.reshape(16, 16, 3, 3), values.reshape(16, -1), values[:16]
    try:
        pairs = [
            (convolve(kernels, kernels, bias), functional.conv2d(kernels, kernels, bias, padding=1)),
            (linear_map(rows, bias)(rows), functional.linear(rows, rows, bias)),
        ]
        return all((result - exact).norm() < 0.05 * exact.norm() for result, exact in pairs)
    except AttributeError, RuntimeError:
        return False
