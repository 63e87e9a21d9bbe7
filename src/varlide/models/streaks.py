"""A layer that reads features along the estimated motion."""

import torch
from torch import Tensor, nn
from torch.nn import functional

CHANNELS = 12
TAPS = (0.25, 0.5, 1.0)
"""Distances, in lengths of the motion. A streak's ends lie at 0.5, and ringing at 1."""


def tap_grid(axis: Tensor, height: int, width: int, stride: int) -> Tensor:
    """Where each feature's taps lie, on both sides, for `grid_sample`: (N·2·taps)×H×W×2.

    `axis` holds each cell's motion in pixels with its angle doubled. Then a motion equals its
    reverse, and neighbours can be interpolated.
    """
    cos, sin = functional.interpolate(axis, (height, width), mode="bilinear").unbind(1)
    length = (cos * cos + sin * sin).sqrt()
    across = (length * (length + cos) / 2).clamp(min=0).sqrt()
    down = (length * (length - cos) / 2).clamp(min=0).sqrt()
    step = torch.stack([across / width, torch.where(sin < 0, -down, down) / height], dim=-1) * (2 / stride)
    lines = [(torch.arange(size, device=axis.device) + 0.5) * (2 / size) - 1 for size in (width, height)]
    still = torch.stack(torch.meshgrid(*lines, indexing="xy"), dim=-1)
    return torch.stack([still + side * tap * step for side in (1, -1) for tap in TAPS], dim=1).flatten(0, 1)


class AlongMotion(nn.Module):
    """One set of weights serves every direction and length, which convolutions must learn one by one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pick = nn.Conv2d(width, CHANNELS, 1)
        self.merge = nn.Conv2d(2 * len(TAPS) * CHANNELS, width, 1)

    def forward(self, features: Tensor, grid: Tensor) -> Tensor:
        # `grid_sample` shares only the batch among threads, so each tap is a picture of its own.
        picked = self.pick(features).float().contiguous()[:, None].expand(-1, 2 * len(TAPS), -1, -1, -1)
        taps = functional.grid_sample(picked.flatten(0, 1), grid, padding_mode="border", align_corners=False)
        ahead, behind = taps.unflatten(0, (-1, 2, len(TAPS))).unbind(1)
        # As products with the planes, `merge` yields channels-last features without a transposing copy.
        even, odd = (part.flatten(1, 2).flatten(2).mT for part in (ahead + behind, (ahead - behind).abs()))
        weight = self.merge.weight.reshape(-1, 2, CHANNELS, len(TAPS)).mT.flatten(1)
        for_even, for_odd = weight.T.expand(even.shape[0], -1, -1).chunk(2, dim=1)
        merged = torch.baddbmm(torch.baddbmm(self.merge.bias, even, for_even), odd, for_odd)  # type: ignore[arg-type]
        return features + merged.unflatten(1, features.shape[2:]).permute(0, 3, 1, 2)
