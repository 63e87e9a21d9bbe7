"""What the files in tests/stored were made from. It runs under the release that wrote them, too."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from varlide.models.precision import Precision

STORED = Path(__file__).parents[1] / "stored"
PLACEHOLDER = "<folder>"
"""Stands for the working folder in a run's settings."""

_COMMON = ["photos", "--weights", "weights.safetensors", "--side", "64", "--batch", "1", "--device", "cpu"]
COMMANDS = {
    "backbone": ["train", *_COMMON, "--stage", "backbone"],
    "contrast": ["train", *_COMMON, "--stage", "contrast"],
    "adapted": ["adapt", *_COMMON, "--preset", "paper"],
}
STEPS = 2
"""How far each stored run has got."""


def command(name, steps=STEPS):
    return [*COMMANDS[name], "--rate", "0.003", "-o", f"{name}.safetensors", "--steps", str(steps)]


def drawn(side):
    """1×3×side×side: waves and hard edges."""
    down, across = torch.meshgrid(*[torch.linspace(0, 1, side)] * 2, indexing="ij")
    waves = torch.stack([(rate * (across + down**2)).sin() for rate in (9, 23, 41)])
    return (0.2 + 0.1 * waves + 0.1 * (across > down + 0.25))[None]


def write_photos():
    Path("photos").mkdir()
    for index in range(8):
        pixels = drawn(96 + index)[0].permute(1, 2, 0).numpy() * 255
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{index}.png")


@torch.no_grad()
def network_outputs(chain):
    """What each network makes of a fixed input, whatever the renderer does with it."""
    picture, score = drawn(128), torch.tensor([0.3])
    curves = chain.vicm(picture, score)
    field, logits = chain.blur(functional.avg_pool2d(picture, 2), Precision())
    restored = chain.backbone(picture, field)
    maps = {
        "blur.correction": field.correction,
        "backbone.sharp": restored.sharp,
        "backbone.denoised": restored.denoised,
        "vgpm": chain.vgpm(picture, score)[0],
    }
    outputs = {
        "student": chain.student(picture),
        "vicm.steps": curves.steps,
        "vicm.lift": curves.tone.lift[..., ::8],
        "vicm.coupling": curves.tone.coupling,
        "blur.logits": logits[:, ::25],
        "backbone.latent": restored.latent,
    }
    return outputs | {name: planes[..., ::9, ::9] for name, planes in maps.items()}
