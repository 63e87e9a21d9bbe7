"""Camera shake, moving objects and defocus."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from varlide.training.chance import Dice

MARGIN = 16
"""Scenes are this much larger all round than their pictures, so that blur brings in unseen things."""

MOMENTS = 24
LONGEST = 46.0
MOVING_SHARE = 0.5


def inner(scene: Tensor) -> Tensor:
    return scene[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def _paths(dice: Dice) -> tuple[Tensor, Tensor]:
    """Paths about one unit long and centred on zero, N×MOMENTS×2, and their mean velocity."""
    time = (torch.arange(MOMENTS, device=dice.device) + 0.5) / MOMENTS
    # Footage averaged from a few frames shows separate ghosts.
    frames = torch.where(dice.chance(0.1), dice.uniform(7, 13).floor(), MOMENTS)
    time = ((time * frames).floor() + 0.5) / frames - 0.5
    bend = torch.where(dice.chance(0.35), dice.uniform(0.05, 0.3), dice.uniform(0, 0.04))
    path = torch.cat([time, 0 * time], dim=1)
    for rate in (0.5, 1.0, 2.0):
        wave = (2 * math.pi * (rate * time + dice.uniform(channels=2))).sin()
        path = path + wave * bend * dice.normal(0.5 / rate**1.3, channels=2)
    path = path - path.mean(-1, keepdim=True)
    return path[:, :, 0].mT, (path * time).mean((2, 3)) / time.square().mean((2, 3))


def _lengths(dice: Dice, share: float) -> Tensor:
    """Motion vectors in pixels, N×2×1×1. Hand-held cameras pan more often than they tilt."""
    angle = torch.where(dice.chance(0.25), dice.normal(0.25), dice.uniform(0, 2 * math.pi))
    length = (1.5 + LONGEST * dice.uniform() ** 1.6) * dice.chance(share)
    return length * torch.cat([angle.cos(), angle.sin()], dim=1)


def _vary(motion: Tensor, dice: Dice, size: int) -> Tensor:
    """Roll, perspective and depth make a motion differ across the frame."""
    spread = dice.log_uniform(0.02, 0.35) * motion.square().sum(1, keepdim=True).sqrt()
    depth = (dice.field(size, 5) * dice.log_uniform(0.01, 0.25)).exp()
    return motion * depth + spread * dice.field(size, 2, channels=2)


def _smear(scene: Tensor, field: Tensor) -> tuple[Tensor, Tensor]:
    """Average the scene along a random path, turned and scaled at each pixel by `field`."""
    size = scene.shape[-1]
    path, velocity = _paths(Dice.like(scene))
    line = (torch.arange(MARGIN, size - MARGIN, device=scene.device) + 0.5) * (2 / size) - 1
    still = torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1)
    along = (field * (2 / size)).permute(0, 2, 3, 1).contiguous()
    aside = torch.stack([-along[..., 1], along[..., 0]], dim=-1)
    total = torch.zeros_like(inner(scene))
    for moment in path[:, :, None, None].unbind(1):
        grid = torch.addcmul(still, along, moment[..., :1]).addcmul_(aside, moment[..., 1:])
        total += functional.grid_sample(scene, grid, padding_mode="reflection", align_corners=False)
    velocity = velocity[:, None, None]
    straight = (along * velocity[..., :1] + aside * velocity[..., 1:]) * (size / 2)
    return total / MOMENTS, straight.permute(0, 3, 1, 2)


def shake(scene: Tensor, share: float) -> tuple[Tensor, Tensor, Tensor]:
    """The sharp picture, the blurred one, and each pixel's nearest straight motion (across, down).

    The first pictures of the batch get a foreground, cut from the last ones, that moves by itself
    or by parallax.
    """
    dice, size = Dice.like(scene), scene.shape[-1] - 2 * MARGIN
    camera = _lengths(dice, share)
    moving = int(MOVING_SHARE * len(scene))
    sharp = inner(scene).clone()
    if not moving:
        return sharp, *_smear(scene, _vary(camera, dice, size))

    few, whole = Dice(moving, scene.device), scene.shape[-1]
    outline = few.field(whole, 5) + few.uniform(0, 0.4) * few.field(whole, 20) - few.uniform(0, 1)
    cover = (outline * 80 + 0.5).clamp(0, 1)
    parallax = few.chance(0.35)
    own = torch.where(parallax, camera[:moving] * few.log_uniform(0.6, 2), _lengths(few, share))
    camera[:moving] *= torch.where(~parallax & few.chance(0.7), few.uniform(-0.15, 0.2).clamp(min=0), 1)
    blurred, motion = _smear(scene, _vary(camera, dice, size))

    layer = torch.cat([scene[-moving:].flip(2, 3) * cover, cover], dim=1)
    smeared, own = _smear(layer, _vary(own, few, size))
    for picture, front in ((sharp, inner(layer)), (blurred, smeared)):
        picture[:moving] = torch.addcmul(front[:, :3], picture[:moving], 1 - front[:, 3:])
    motion[:moving] = torch.where(inner(cover) > 0.5, own, motion[:moving])
    return sharp, blurred, motion


def convolve_each(pictures: Tensor, kernels: Tensor) -> Tensor:
    """Convolve each picture with its own kernel, N×1×k×k."""
    count, channels = pictures.shape[:2]
    padded = functional.pad(pictures, (kernels.shape[-1] // 2,) * 4, mode="replicate")
    weights = kernels.expand(-1, channels, -1, -1).flatten(0, 1)[:, None]
    return functional.conv2d(padded.flatten(0, 1)[None], weights, groups=count * channels).reshape(
        pictures.shape
    )


def round_kernels(radius: Tensor, hardness: Tensor | float, size: int) -> Tensor:
    """From Gaussians (hardness 1) towards discs. A tiny radius gives the identity."""
    line = (torch.arange(size, device=radius.device) - size // 2).square()
    kernels = (-(((line[:, None] + line) / radius.square()) ** hardness).clamp(max=30)).exp()
    return kernels / kernels.sum((2, 3), keepdim=True)


def defocus(light: Tensor, chosen: Tensor) -> Tensor:
    """Slight and even, as from missed focus. A soft background is a choice, and stays in the targets."""
    dice = Dice.like(light)
    radius = torch.where(chosen, dice.log_uniform(0.7, 3.0), 0.05)
    return convolve_each(light, round_kernels(radius, dice.uniform(1, 3), 9))
