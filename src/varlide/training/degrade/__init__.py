"""The degradation model: batched, on any device, and repeatable under `chance.seeded`."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.ops.colour import luma, raised
from varlide.ops.curves import trim
from varlide.ops.psf import identity_psf
from varlide.training.chance import BatchRng
from varlide.training.degrade.camera import Darkening, Response
from varlide.training.degrade.motion import (
    SCENE_MARGIN,
    Shaken,
    convolve_each,
    defocus_kernels,
    inner,
    shake,
    shake_evenly,
)
from varlide.training.degrade.scene import far_lights, glare, light_scene, with_signs
from varlide.training.degrade.sensor import add_noise, as_saved

__all__ = ["SCENE_MARGIN", "Degraded", "Faults", "darken", "degrade", "shake_in_daylight"]


class Faults(NamedTuple):
    """How often each fault occurs."""

    motion: float = 0.8
    hand: float = 0.4
    """Of the camera's motions, those along a hand's curved path."""
    foreground: float = 0.4
    defocus: float = 0.15
    darkness: float = 0.7
    noise: float = 1.0
    """A factor on its strength."""
    save: Callable[[Tensor, Tensor], Tensor] = as_saved


USUAL_FAULTS = Faults()


class Degraded(NamedTuple):
    observed: Tensor
    blurred: Tensor
    """`observed` without its noise."""
    sharp: Tensor
    """Without its blur too, and still as dark."""
    bright: Tensor
    """The sharp scene, not darkened."""
    motion: Tensor
    """N×2×H×W: the straight motion nearest to each pixel's blur, across and down, in pixels."""
    psf: Tensor
    """The background's blur in the middle of the frame, with its defocus."""


class Darkened(NamedTuple):
    observed: Tensor
    clean: Tensor
    """`observed` without its noise."""
    bright: Tensor
    dimmed: Tensor
    """N×1×1×1: whether it became dark after the camera's curve, with its hues spared."""


def _enlarge_some(photos: Tensor) -> tuple[Tensor, Tensor]:
    """Make one photo in eight as soft as a 12-megapixel one, and say which."""
    size, chosen = photos.shape[-1], torch.arange(len(photos), device=photos.device) % 8 == 7
    photos = photos.clone()
    for start, factor in ((7, 1.6), (15, 2.8)):
        if start < len(photos):
            part = photos[start::16, :, : round(size / factor), : round(size / factor)]
            photos[start::16] = functional.interpolate(part, (size, size), mode="bicubic").clamp(0, 1)
    return photos, chosen[:, None, None, None]


def _moved(scene: Tensor, faults: Faults) -> Shaken:
    if faults.motion:
        return shake(scene, faults.motion, faults.hand, faults.foreground)
    sharp = inner(scene)
    return Shaken(sharp, sharp, torch.zeros_like(sharp[:, :2]), identity_psf(len(scene), scene.device))


def degrade(photos: Tensor, faults: Faults = USUAL_FAULTS) -> Degraded:
    """Spoil square photos. Each fault is sometimes absent, and some pictures have none.

    The results are 2·SCENE_MARGIN smaller than `photos`, and their side must be a multiple of 16.
    """
    rng = BatchRng.like(photos)
    photos, enlarged = _enlarge_some(photos)
    response = Response.draw(rng)
    scene = with_signs(light_scene(photos, response, night_share=0.2).light, photos)
    spoiled = rng.chance(0.93)

    # Blur made after a camera's curve, as in video, adds up in a less linear space. Curves that
    # compress the highlights more than the camera did have the opposite effect.
    power = torch.where(rng.chance(0.55), rng.uniform(0.45, 0.9), rng.uniform(0.6, 1.5).clamp(min=1))
    sharp, blurred, motion, psf = _moved(raised(scene, power), faults)
    defocus = defocus_kernels(rng.chance(faults.defocus) & ~enlarged)
    blurred, sharp = raised(convolve_each(blurred, defocus).clamp(min=0), 1 / power), raised(sharp, 1 / power)
    blurred, motion = torch.where(spoiled, blurred, sharp), motion * spoiled
    psf = torch.where(spoiled, convolve_each(psf, defocus), identity_psf(1, psf.device))

    bright = response.encode(sharp)
    darkening = Darkening.draw(bright, share=faults.darkness * spoiled)
    dark = darkening.apply(blurred, response)
    observed = faults.save(add_noise(dark, rng.chance(0.88) & spoiled, faults.noise), spoiled)
    return Degraded(observed, dark, darkening.apply(sharp, response), bright, motion, psf)


def shake_in_daylight(photos: Tensor) -> Degraded:
    """One hand's path over the whole of each photo, with little noise. Sizes are as in `degrade`."""
    rng = BatchRng.like(photos)
    photos = torch.where(rng.chance(0.15), luma(photos), photos) * rng.uniform(0.6, 1)
    power = rng.uniform(0, 2).clamp(min=1)
    sharp, blurred, motion, psf = shake_evenly(raised(photos, power))
    sharp, blurred = raised(sharp, 1 / power), raised(blurred.clamp(min=0), 1 / power)
    observed = as_saved(add_noise(blurred, rng.chance(0.9), strength=0.2), rng.chance(0.5))
    return Degraded(observed, blurred, sharp, sharp, motion, psf)


def darken(overviews: Tensor) -> Darkened:
    """Dark and bright versions of whole photos at a small size, where blur and most noise average out."""
    rng = BatchRng.like(overviews)
    response = Response.draw(rng)
    light, open_sky = light_scene(overviews, response, night_share=0.2, scale=0.3)
    distant = rng.chance(0.05) & ~open_sky
    light = far_lights(light, distant) + glare(rng, overviews.shape[-1]) * (rng.chance(0.22) & ~open_sky)
    bright = response.encode(light)
    # A dark sky is no fault of the camera's.
    darkening = Darkening.draw(bright, share=0.74 * ~open_sky)
    dark = darkening.apply(light, response)
    # Such a scene is mostly black even at its best, and a camera shows it darker still.
    dark = torch.where(distant, trim(dark, rng.log_uniform(0.2, 0.4)), dark)
    # Noise and codecs leave a tinted floor under black, which must not be lifted with the scene.
    floor = (rng.uniform(0, 2.5) + rng.normal(0.7, channels=3)).clamp(min=0) / 255
    dark = dark + floor * (1 - dark) * (distant & rng.chance(0.8))
    # Noise that was clipped at black does not average out.
    observed = dark.hypot(rng.uniform(-0.3, 1).clamp(min=0) / 255 * (darkening.exposure[:, :1] != 1))
    observed = add_noise(observed, rng.chance(0.7), strength=0.2)
    return Darkened(observed, dark, bright, darkening.dimming.mean((1, 2, 3), keepdim=True) < 1)
