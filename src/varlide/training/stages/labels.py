"""Degraded views with scores for the student to learn: the degradation model's own, or a VLM's."""

import functools
import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from varlide.media.atomic import atomic_path
from varlide.models.assessor import VIEW
from varlide.models.vlm import BLUR, VISIBILITY, VlmAssessor
from varlide.ops.colour import as_bytes, luma
from varlide.training.chance import seeded
from varlide.training.corpus import Corpus
from varlide.training.degrade import SCENE_MARGIN, Degraded, degrade
from varlide.training.degrade.motion import LONGEST

BATCH = 8
POOL_SIDE = 256


class Labels(NamedTuple):
    views: Tensor
    """N×3×side×side bytes."""
    scores: Tensor
    truth: Tensor
    """N×2: each view's mean value, and the mean length of its motion blur in pixels."""


def _concatenated(batches: list[Labels], device: torch.device) -> Labels:
    return Labels(*(torch.cat(parts).to(device) for parts in zip(*batches, strict=True)))


def _bytes(degraded: Degraded) -> Tensor:
    return as_bytes(degraded.observed).contiguous()


def _truth(degraded: Degraded) -> Tensor:
    return torch.stack([degraded.observed.mean((1, 2, 3)), degraded.motion.norm(dim=1).mean((1, 2))], 1)


def _detail(pictures: Tensor) -> Tensor:
    grey = luma(pictures)
    return grey.diff(dim=2).abs().mean((1, 2, 3)) + grey.diff(dim=3).abs().mean((1, 2, 3)) + 1e-6


def true_labels(corpus: Corpus, count: int) -> Labels:
    """Small crops, scored by what the degradation model did to them."""
    # A view of a large photo is crisper than any photo at its own size, so half come from shrunk ones.
    sources, batches = (corpus, corpus.shrunk(POOL_SIDE + 4 * SCENE_MARGIN)), []
    size = 128 if corpus.device.type == "cuda" else BATCH
    with seeded(0, corpus.device):
        for index in range(math.ceil(count / size)):
            degraded = degrade(sources[index % 2].crops(size, POOL_SIDE + 2 * SCENE_MARGIN))
            truth = _truth(degraded)
            # Lost detail also tells of defocus, which has no motion.
            lost = 1 - _detail(degraded.blurred) / _detail(degraded.sharp)
            blur = (truth[:, 1].log1p() / math.log1p(LONGEST) + lost / 0.85) / 2
            scores = torch.stack([(truth[:, 0] / 0.6).sqrt(), blur], 1).clamp(0.02, 0.98)
            batches.append(Labels(_bytes(degraded), scores, truth))
    return _concatenated(batches, corpus.device)


class Labeller:
    """Has a VLM score degraded crops, and keeps each batch on disk so that none is computed twice."""

    def __init__(self, teacher_name: str, folder: Path) -> None:
        self.teacher_name, self.folder = teacher_name, folder
        # Loaded only when a label is missing.
        self.teacher = functools.cache(lambda device: VlmAssessor(teacher_name, device))

    def label(self, corpus: Corpus, count: int, done: Callable[[int], None] = lambda _count: None) -> Labels:
        """`count` labels, rounded up to whole batches. `done` is told how many there are so far."""
        key = zlib.crc32(repr((self.teacher_name, VISIBILITY, BLUR, VIEW)).encode())
        for photo in corpus.photos:
            key = zlib.crc32(photo[::16, ::16].tobytes(), key)
        batches = []
        for start in range(0, count, BATCH):
            path = self.folder / f"{key:08x}-{start:06}.safetensors"
            if not path.exists():
                with seeded(key + start, corpus.device):
                    degraded = degrade(corpus.crops(BATCH, VIEW + 2 * SCENE_MARGIN, upright=True))
                views = _bytes(degraded)
                made = Labels(views, self.teacher(corpus.device)(views / 255), _truth(degraded))
                with atomic_path(path) as partial:
                    save_file(made._asdict(), partial)
            batches.append(Labels(**load_file(path)))
            done(min(count, start + BATCH))
        return _concatenated(batches, corpus.device)
