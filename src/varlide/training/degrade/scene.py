"""From a photo to the light of a scene: highlights beyond white, lamps, and nightfall."""

from typing import NamedTuple

import torch
from torch import Tensor

from varlide.ops.colour import luma, raised
from varlide.training.chance import BatchRng
from varlide.training.degrade.camera import Response

LAMPS = 32
SIGNS = 6


def _recolour(photos: Tensor, rng: BatchRng) -> Tensor:
    grey = luma(photos)
    saturation = torch.where(rng.chance(0.04), 0, rng.uniform(0.6, 1.15))
    varied = raised(torch.lerp(grey, photos, saturation).clamp(0, 1), rng.log_uniform(0.75, 1.2))
    # Published photos are punchier than a camera's own; lit interiors are harsher still.
    flat = (varied + rng.uniform(0, 0.1) * (1 - varied)) * rng.uniform(0.7, 1)
    harsh = (raised(varied, rng.uniform(1.2, 2)) * rng.uniform(1.2, 2.2)).clamp(max=1)
    return torch.where(rng.chance(0.35), flat, torch.where(rng.chance(0.2), harsh, varied))


def _lamps(rng: BatchRng, size: int, scale: float, share: Tensor) -> Tensor:
    """Bulbs, tubes, windows and stars, with a glow round the bright ones."""
    lit = rng.chance(rng.uniform() ** 1.5, LAMPS) & rng.chance(share)
    radius = (rng.log_uniform(0.7, 5) * rng.log_uniform(0.4, 2.5, LAMPS) * scale).clamp(min=0.5)
    stretch = (rng.normal(0.7, LAMPS) * rng.chance(0.5, LAMPS)).exp()
    squareness = torch.where(rng.chance(0.3, LAMPS), 6.0, 2.0)
    places = torch.arange(size, device=rng.device)
    down = ((places - rng.uniform(0, size, LAMPS)) / (radius * stretch).clamp(min=0.5))[:, :, 0].abs()
    across = ((places - rng.uniform(0, size, LAMPS)) / (radius / stretch).clamp(min=0.5))[:, :, 0].abs()
    warmth = rng.normal(0.4) + rng.normal(0.4, LAMPS) + 0.2
    tint = torch.cat([warmth, rng.normal(0.2, LAMPS), -1.3 * warmth], dim=2).exp()
    power = (rng.log_uniform(0.5, 12) * rng.log_uniform(0.3, 4, LAMPS) * lit * tint)[..., 0]
    cores = [(-(axis ** squareness[..., 0]).clamp(max=30)).exp() for axis in (down, across)]
    glows = [1 / (1 + axis.square() / 12) ** 2 for axis in (down, across)]
    powers = torch.cat([power, power.sqrt() * rng.log_uniform(0.003, 0.1)[..., 0]], dim=1)
    rows, columns = (torch.cat(pair, dim=1) for pair in zip(cores, glows, strict=True))
    return (powers.mT[:, :, None] * rows.mT[:, None]) @ columns[:, None]


def _sign_shapes(rng: BatchRng, size: int) -> Tensor:
    """N×1×size×size: the cover of a few tilted ellipses and rectangles, with crisp edges."""
    places = torch.arange(size, device=rng.device)
    down, across = (line - rng.uniform(0, size, SIGNS) for line in (places[:, None], places))
    angle, half = rng.normal(0.3, SIGNS), rng.log_uniform(14, 60) * rng.log_uniform(0.5, 1.6, SIGNS)
    stretch = rng.normal(0.4, SIGNS).exp()
    along = (across * angle.cos() + down * angle.sin()).abs() / stretch
    aside = (down * angle.cos() - across * angle.sin()).abs() * stretch
    distance = torch.where(rng.chance(0.5, SIGNS), torch.hypot(along, aside), torch.maximum(along, aside))
    cover = ((half - distance) / rng.uniform(1, 2.5)).clamp(0, 1) * rng.chance(0.65, SIGNS)
    return cover.amax(1, keepdim=True)


def with_signs(light: Tensor, photos: Tensor) -> Tensor:
    """Lanterns and back-lit signs in every fourth scene. They clip, so blur makes them grow."""
    scenes, artwork = light[1::4], photos[:-1:4]
    rng = BatchRng.like(scenes)
    pattern = (artwork / (artwork.mean((1, 2, 3), keepdim=True) + 0.02)).clamp(max=1) ** 3
    face = torch.where(rng.chance(0.4), 1, pattern) * rng.log_uniform(0.8, 8) * rng.normal(0.1, 3).exp()
    surroundings = scenes * rng.log_uniform(0.15, 1)
    light = light.clone()
    light[1::4] = torch.lerp(surroundings, face, _sign_shapes(rng, light.shape[-1]))
    return light


def glare(rng: BatchRng, size: int) -> Tensor:
    """A window, a screen or a bare bulb, so bright that it stays white however dark the room comes out."""
    places, half = torch.linspace(0, 1, size, device=rng.device), rng.log_uniform(0.008, 0.09)
    down, across = ((places - rng.uniform()).abs() / (half * rng.normal(0.4).exp()) for _ in range(2))
    squareness = torch.where(rng.chance(0.5), 8.0, 2.0)
    distance = raised(down.mT**squareness + across**squareness, 1 / squareness)
    core = ((1 - distance) * half * size).clamp(0, 1) * rng.log_uniform(20, 500)
    return (core + rng.log_uniform(0.003, 1) / (1 + distance) ** 3) * rng.normal(0.2, 3).exp()


def _nightfall(rng: BatchRng, size: int) -> Tensor:
    """Pools of coloured light, often under a black sky."""
    pools = rng.field(size, 5) * rng.uniform(0.5, 1.5) + rng.uniform(-3, -1.2)
    warmth = rng.normal(0.45) + 0.15 + rng.field(size, 3) * 0.25
    colour = torch.cat([warmth, 0 * warmth + rng.normal(0.1), -1.3 * warmth], dim=1)
    height = torch.linspace(0, 1, size, device=rng.device)[:, None]
    skyline = rng.uniform(-0.3, 0.6) + 0.12 * rng.field(size, 6)
    sky = ((skyline - height) * rng.log_uniform(8, 80)).sigmoid() * rng.uniform(1.5, 4)
    return (pools + colour - sky).clamp(max=0.7).exp()


def _open_sky(light: Tensor, chosen: Tensor) -> Tensor:
    """A faint, even glow with stars, over some or all of the frame."""
    rng, size = BatchRng.like(light), light.shape[-1]
    height = torch.linspace(0, 1, size, device=rng.device)[:, None]
    cover = ((rng.uniform(0.3, 1.6) + 0.08 * rng.field(size, 6) - height) * 60).sigmoid() * chosen
    glow = rng.log_uniform(1e-4, 2e-2) * (rng.normal(0.3, 3) + rng.field(size, 3) * rng.uniform(0, 0.5)).exp()
    # Stars are lost in a small view of a large photo, so some skies have none.
    stars = torch.rand_like(light[:, :1]) < rng.log_uniform(3e-4, 3e-2) * rng.chance(0.7)
    return torch.lerp(
        light, glow + stars * torch.rand_like(light[:, :1]) ** 3 * rng.log_uniform(0.01, 1), cover
    )


def far_lights(light: Tensor, chosen: Tensor) -> Tensor:
    """A city from afar or a crowd with its phones: mostly black, with clusters of tiny lights."""
    rng, size = BatchRng.like(light), light.shape[-1]
    density = (rng.field(size, 7) * 3 + rng.uniform(-4, -1)).sigmoid() * rng.uniform(0.1, 0.7)
    chance, power = torch.rand_like(light[:, :2]).split(1, dim=1)
    points = (chance < density) * power**3 * rng.log_uniform(0.01, 0.5) * rng.normal(0.25, 3).exp()
    lit = (rng.field(size, 6) * rng.uniform(0.8, 2) + rng.uniform(-5, -3)).clamp(max=0).exp()
    return torch.where(chosen, light.clamp(max=4) * lit + points, light)


class Scene(NamedTuple):
    light: Tensor
    """Linear, and unbounded above."""
    open_sky: Tensor
    """N×1×1×1: whether a night sky fills much of the frame."""


def light_scene(photos: Tensor, response: Response, night_share: float, scale: float = 1.0) -> Scene:
    """`scale` is the size of lamps relative to a one-megapixel photo's."""
    rng, size = BatchRng.like(photos), photos.shape[-1]
    photos = _recolour(photos, rng)
    light = response.decode(photos)
    clipped = ((photos.amax(1, keepdim=True) - 0.95) * 20).clamp(0, 1)
    light = light * (1 + clipped * rng.log_uniform(0.2, 6) * rng.chance(0.5))
    night = rng.chance(night_share)
    light = torch.where(night, light * _nightfall(rng, size), light)
    sky = night & rng.chance(0.25)
    lamp_share = torch.where(night & ~sky, 0.85, 0.3)
    return Scene(_open_sky(light, sky) + _lamps(rng, size, scale, lamp_share), sky)
