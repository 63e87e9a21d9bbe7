"""Camera shake, moving objects and defocus."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.psf import transfer
from varlide.training.chance import BatchRng
from varlide.training.degrade.paths import Path, draw_paths

SCENE_MARGIN = 16
"""Scenes are this much larger all round than their pictures, so that blur brings in unseen things."""

LONGEST = 46.0


class Shaken(NamedTuple):
    sharp: Tensor
    blurred: Tensor
    motion: Tensor
    """N×2×H×W: the straight motion nearest to each pixel's blur, across and down, in pixels."""
    psf: Tensor
    """The background's blur in the middle of the frame."""


def inner(scene: Tensor) -> Tensor:
    return scene[..., SCENE_MARGIN:-SCENE_MARGIN, SCENE_MARGIN:-SCENE_MARGIN]


def _lengths(rng: BatchRng, share: float) -> Tensor:
    """Motion vectors in pixels, N×2×1×1. Hand-held cameras pan more often than they tilt."""
    angle = torch.where(rng.chance(0.25), rng.normal(0.25), rng.uniform(0, 2 * math.pi))
    length = (1.5 + LONGEST * rng.uniform() ** 1.6) * rng.chance(share)
    return length * torch.cat([angle.cos(), angle.sin()], dim=1)


def _vary(motion: Tensor, rng: BatchRng, size: int, amount: Tensor | float = 1.0) -> Tensor:
    """Roll, perspective and depth make a motion differ across the frame."""
    spread = amount * rng.log_uniform(0.02, 0.35) * motion.square().sum(1, keepdim=True).sqrt()
    depth = (rng.field(size, 5) * amount * rng.log_uniform(0.01, 0.25)).exp()
    return motion * depth + spread * rng.field(size, 2, channels=2)


def _add_moment(total: Tensor, scene: Tensor, axes: Tensor, point: Tensor, weight: Tensor) -> Tensor:
    """`axes` holds each pixel's own place, and the directions along its motion and beside it."""
    grid = torch.addcmul(axes[0], axes[1], point[..., :1]).addcmul_(axes[2], point[..., 1:])
    moved = functional.grid_sample(scene, grid, padding_mode="reflection", align_corners=False)
    return torch.addcmul(total, moved, weight)


@torch.compiler.disable(recursive=False)  # unrolled, its loop takes minutes to compile
def _smear(scene: Tensor, path: Path, field: Tensor) -> tuple[Tensor, Tensor]:
    """The scene averaged along a path that `field` turns and scales at each pixel, and its straight part."""
    size = scene.shape[-1]
    line = (torch.arange(SCENE_MARGIN, size - SCENE_MARGIN, device=scene.device) + 0.5) * (2 / size) - 1
    along = (field * (2 / size)).permute(0, 2, 3, 1)
    still = torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1).expand_as(along)
    axes = torch.stack([still, along, torch.stack([-along[..., 1], along[..., 0]], dim=-1)])
    total = torch.zeros_like(inner(scene))
    for point, weight in zip(path.points.unbind(1), path.weights.unbind(1), strict=True):
        total = _add_moment(total, scene, axes, point[:, None, None], weight[:, None, None, None])
    straight = (path.axis().T[..., None, None, None] * axes[1:]).sum(0) * (size / 2)
    return total, straight.permute(0, 3, 1, 2)


def shake(scene: Tensor, share: float, hand_share: float = 0.0, moving_share: float = 0.0) -> Shaken:
    """Blur `share` of the scenes, `hand_share` of those along a hand's curved path.

    The first `moving_share` of the batch get a foreground, cut from the last scenes, that moves by itself
    or by parallax.
    """
    rng, size = BatchRng.like(scene), scene.shape[-1] - 2 * SCENE_MARGIN
    camera, path = _lengths(rng, share), draw_paths(rng, hand_share)
    moving = int(moving_share * len(scene))
    few, whole = BatchRng(moving, scene.device), scene.shape[-1]
    parallax = few.chance(0.35)
    own = torch.where(parallax, camera[:moving] * few.log_uniform(0.6, 2), _lengths(few, share))
    camera[:moving] *= torch.where(~parallax & few.chance(0.7), few.uniform(-0.15, 0.2).clamp(min=0), 1)
    # A hand mostly turns the camera, which moves near and far alike.
    field = _vary(camera, rng, size, torch.where(rng.chance(hand_share), 0.3, 1))
    blurred, motion = _smear(scene, path, field)
    shaken = Shaken(inner(scene).clone(), blurred, motion, path.psf(field[..., size // 2, size // 2]))
    if not moving:
        return shaken

    outline = few.field(whole, 5) + few.uniform(0, 0.4) * few.field(whole, 20) - few.uniform(0, 1)
    cover = (outline * 80 + 0.5).clamp(0, 1)
    layer = torch.cat([scene[-moving:].flip(2, 3) * cover, cover], dim=1)
    smeared, own = _smear(layer, draw_paths(few, 0), _vary(own, few, size))
    for picture, front in ((shaken.sharp, inner(layer)), (blurred, smeared)):
        picture[:moving] = torch.addcmul(front[:, :3], picture[:moving], 1 - front[:, 3:])
    motion[:moving] = torch.where(inner(cover) > 0.5, own, motion[:moving])
    return shaken


def shake_evenly(scene: Tensor) -> Shaken:
    """A hand's path, the same at every pixel."""
    rng, padded = BatchRng.like(scene), functional.pad(scene, (SCENE_MARGIN,) * 4, mode="reflect")
    angle = rng.uniform(0, 2 * math.pi)
    motion = rng.log_uniform(5, LONGEST) * torch.cat([angle.cos(), angle.sin()], dim=1)
    psf = draw_paths(rng, 1).psf(motion[..., 0, 0])
    blurred = inner(inner(torch.fft.irfft2(torch.fft.rfft2(padded) * transfer(psf, *padded.shape[2:]))))
    return Shaken(inner(scene), blurred, motion.expand_as(blurred[:, :2]), psf)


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


def defocus_kernels(chosen: Tensor) -> Tensor:
    """Slight and even, as from missed focus. A soft background is a choice, and stays in the targets."""
    rng = BatchRng.like(chosen)
    return round_kernels(torch.where(chosen, rng.log_uniform(0.7, 3.0), 0.05), rng.uniform(1, 3), 9)
