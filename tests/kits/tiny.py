"""A small untrained chain, and photos to feed it."""

from functools import partial

import numpy as np
import torch
from skimage import data

from varlide.engine.source import Source
from varlide.models.chain import Chain, ChainConfig
from varlide.models.compact import CompactConfig
from varlide.models.quantiser import QuantiserConfig
from varlide.models.transformer import TransformerConfig
from varlide.training.adapt.reference_free import Recipe, ReferenceFree
from varlide.training.corpus import Corpus
from varlide.training.stages.base import Photos

CPU = torch.device("cpu")
SMALL_VALIDATION = ["--validation-side", "64"]
BACKBONE = CompactConfig(
    widths=(16, 16, 16, 16),
    encoder_depths=(1, 1, 1, 1),
    decoder_depths=(1, 1, 1, 1),
    blur_width=16,
    quantiser=QuantiserConfig(codes=32, channels=8, sides=(1, 2, 4), filters=(0, 0, None)),
    transformer=TransformerConfig(width=32, depth=2, heads=2),
)


def tiny_chain(seed=0, backbone=BACKBONE, **sizes):
    torch.manual_seed(seed)
    small = dict.fromkeys(("denoiser", "colour", "blender"), (16, 16)) | {"judge_width": 8}
    return Chain(ChainConfig(vicm_width=16, vgpm_width=8, backbone=backbone, **small | sizes))


def photos():
    return [np.ascontiguousarray(photo()[::2, ::2]) for photo in (data.astronaut, data.coffee, data.chelsea)]


def planes(pixels):
    return torch.from_numpy(np.array(pixels)).permute(2, 0, 1)[None] / 255


def corpus():
    return Photos(Corpus(photos(), CPU), Corpus(photos(), CPU))


def reference_free(chain):
    pictures = [partial(Source.of_tensor, planes(photo // 5)) for photo in photos()]
    return ReferenceFree(chain, chain.student, pictures, pictures, Recipe(64, 1, 3, base_exposure=0.45))


def decibels(first, second):
    return -10 * np.log10(np.mean((first / 255 - second / 255) ** 2) + 1e-10)
