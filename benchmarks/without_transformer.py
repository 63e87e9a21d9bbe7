"""Train two fresh backbones for the same steps, one with its transformer bypassed, and compare them.

Both start behind the given weights' VICM, blur estimator and tokenizer, and see the same pictures.
"""

import tempfile
from functools import partial
from pathlib import Path

import torch

from varlide.media.formats import find_pictures
from varlide.models.compact import Compact
from varlide.models.transformer import Prediction
from varlide.models.weights import load_chain
from varlide.training.corpus import read_small
from varlide.training.loop import Schedule, fit, start_accelerator, validate
from varlide.training.pretraining import split
from varlide.training.stages.backbone import BackboneStage


def bypass(prefix, _start, quantiser, _choose):
    """No tokens: the prefix goes straight to the refiner."""
    logits = [prefix.new_zeros(len(prefix), count, quantiser.config.codes) for count in quantiser.counts]
    nothing = torch.zeros(*prefix.shape[:2], quantiser.config.channels, device=prefix.device)
    return Prediction(logits, [nothing] * len(logits), prefix)


def unbounded_refiner(backbone, quantised, hidden):
    """With no tokens, the refiner has the whole latent to say."""
    return backbone.refiner(torch.cat([hidden, quantised], dim=-1))


def compare_trainings(folder_of_photos: Path, weights: Path | None, steps: int) -> None:
    accelerator = start_accelerator()
    pixels = [read_small(path) for path in find_pictures(folder_of_photos)]
    photos = split(pixels, accelerator.device)
    for name in ("with", "without"):
        chain = load_chain(weights)
        torch.manual_seed(0)
        tokenizer, chain.backbone = chain.backbone.tokenizer, Compact(chain.config.backbone)
        chain.backbone.tokenizer = tokenizer
        stage = BackboneStage(chain, photos, count=8, side=256)
        if name == "without":
            chain.backbone.transformer.requires_grad_(False).forward = bypass
            chain.backbone._refine = partial(unbounded_refiner, chain.backbone)
            chain.backbone.to_start.requires_grad_(False)
        with tempfile.TemporaryDirectory() as folder:
            fit(stage, Schedule(1e-3, steps), Path(folder), accelerator)
        print(f"{name} the transformer: {validate(stage, 32)['psnr']:.3f} dB", flush=True)
