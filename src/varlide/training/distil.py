"""The student assessor: first taught the true darkness and blur, then fitted to a VLM's scores."""

import functools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from varlide.atomic import atomic_path
from varlide.models.assessor import VIEW
from varlide.models.chain import Chain
from varlide.models.vlm import BLUR, VISIBILITY, VlmAssessor
from varlide.ops.colour import luma
from varlide.training.chance import seeded
from varlide.training.corpus import Corpus
from varlide.training.degrade import MARGIN, Degraded, degrade
from varlide.training.degrade.motion import LONGEST
from varlide.training.objective import Outcome
from varlide.training.stages.base import Photos, Stage

LABEL_BATCH = 8


def truth(degraded: Degraded) -> Tensor:
    """N×2: each picture's mean value, and the mean length of its motion blur in pixels."""
    return torch.stack([degraded.observed.mean((1, 2, 3)), degraded.motion.norm(dim=1).mean((1, 2))], 1)


def _detail(pictures: Tensor) -> Tensor:
    grey = functional.avg_pool2d(luma(pictures), 2)
    return grey.diff(dim=2).abs().mean((1, 2, 3)) + grey.diff(dim=3).abs().mean((1, 2, 3)) + 1e-6


def _compare(scores: Tensor, wanted: Tensor) -> Outcome:
    visibility, blur = functional.smooth_l1_loss(scores, wanted, reduction="none", beta=0.1).mean(0)
    return Outcome(visibility + blur, {"visibility": visibility, "blur": blur})


class TruthStage(Stage):
    """Labels are too dear to teach the student to see, so it learns that from the degradation model."""

    def __init__(self, chain: Chain, photos: Photos, count: int, side: int = VIEW) -> None:
        super().__init__(chain, photos, count, side)
        self.train_only(chain.student)

    def batch(self, validation: bool) -> tuple[Tensor, Tensor]:
        degraded = degrade(self.crops(validation, MARGIN))
        level, length = truth(degraded).unbind(1)
        # Lost detail also tells of defocus, which has no motion.
        lost = 1 - _detail(degraded.blurred) / _detail(degraded.sharp)
        blur = (length.log1p() / math.log1p(LONGEST) + lost / 0.75) / 2
        return degraded.observed, torch.stack([(level / 0.6).sqrt(), blur], 1).clamp(0.02, 0.98)

    def forward(self, batch: tuple[Tensor, Tensor]) -> Outcome:
        views, wanted = batch
        return _compare(self.chain.student(views), wanted)


class Labels(NamedTuple):
    views: Tensor
    """N×3×side×side bytes, exactly as the teacher saw them."""
    scores: Tensor
    truth: Tensor


@dataclass
class Labeller:
    """Has a teacher score degraded crops, and keeps each batch on disk so that none is paid for twice."""

    teacher_name: str
    folder: Path
    load_teacher: Callable[[str, torch.device], Callable[[Tensor], Tensor]] = VlmAssessor
    side: int = VIEW

    def __post_init__(self) -> None:
        self.teacher = functools.cache(lambda device: self.load_teacher(self.teacher_name, device))

    def label(self, corpus: Corpus, count: int, done: Callable[[int], None] = lambda _count: None) -> Labels:
        """`count` labels, rounded up to whole batches. `done` is told how many there are so far."""
        key = zlib.crc32(repr((self.teacher_name, VISIBILITY, BLUR, self.side)).encode())
        for photo in corpus.photos:
            key = zlib.crc32(photo[::16, ::16].tobytes(), key)
        batches = []
        for start in range(0, count, LABEL_BATCH):
            path = self.folder / f"{key:08x}-{start:06}.safetensors"
            if not path.exists():
                with seeded(key + start, corpus.device):
                    degraded = degrade(corpus.crops(LABEL_BATCH, self.side + 2 * MARGIN, upright=True))
                views = (degraded.observed * 255).round().byte().contiguous()
                made = Labels(views, self.teacher(corpus.device)(views / 255), truth(degraded))
                with atomic_path(path) as partial:
                    save_file(made._asdict(), partial)
            batches.append(Labels(**load_file(path)))
            done(min(count, start + LABEL_BATCH))
        return Labels(*(torch.cat(parts).to(corpus.device) for parts in zip(*batches, strict=True)))
