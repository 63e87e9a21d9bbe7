"""Pre-training from clean photos: the stages in their order, with their default settings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from varlide.engine.source import Source
from varlide.models.chain import Chain
from varlide.training.adapt.reference_free import LazySource, Recipe, ReferenceFree
from varlide.training.chance import seeded
from varlide.training.corpus import Corpus
from varlide.training.degrade import SCENE_MARGIN, degrade
from varlide.training.loop import ChainValidation, Report, Schedule, fit
from varlide.training.objective import Objective
from varlide.training.settings import StageName, Training
from varlide.training.stages.backbone import BackboneStage, PooledBackboneStage
from varlide.training.stages.base import Photos
from varlide.training.stages.blender import BlenderStage
from varlide.training.stages.blur import BlurStage
from varlide.training.stages.contrast import ContrastStage
from varlide.training.stages.denoiser import ColourStage, DenoiserStage
from varlide.training.stages.exposure import ExposureStage
from varlide.training.stages.judge import JudgeStage
from varlide.training.stages.phase import PhaseStage
from varlide.training.stages.student import Distillation, train_student
from varlide.training.stages.tokenizer import TokenizerStage

if TYPE_CHECKING:
    from accelerate import Accelerator

HELD_OUT_EVERY = 40


class StageDefaults(NamedTuple):
    share: float
    """Of the time, when all stages run."""
    rate: float
    cpu_batch: int
    gpu_batch: int
    cpu_side: int = 128
    gpu_side: int = 384
    finetune_rate: float | None = None
    """For the shipped weights on a CPU, where small batches at `rate` would make them worse."""


STAGES: dict[StageName, StageDefaults] = {
    "student": StageDefaults(0.02, 4e-3, 32, 32),
    "tokenizer": StageDefaults(0.01, 3e-3, 32, 256, finetune_rate=5e-5),
    "exposure": StageDefaults(0.05, 2e-3, 24, 256),
    "contrast": StageDefaults(0.01, 3e-3, 96, 256),
    "denoiser": StageDefaults(0.15, 2e-3, 6, 48, cpu_side=192, gpu_side=256, finetune_rate=5e-5),
    "colour": StageDefaults(0.04, 2e-3, 20, 80, cpu_side=384, finetune_rate=1e-4),
    "blur": StageDefaults(0.04, 2e-3, 8, 32, cpu_side=320, finetune_rate=1.5e-4),
    "backbone": StageDefaults(0.48, 1e-3, 6, 16, cpu_side=256, finetune_rate=5e-5),
    "judge": StageDefaults(0.05, 2e-3, 48, 128, cpu_side=448, gpu_side=448, finetune_rate=2e-4),
    "blender": StageDefaults(0.13, 2e-3, 10, 48, cpu_side=384, finetune_rate=1e-4),
    "phase": StageDefaults(0.01, 2e-3, 4, 16),
    "reference-free": StageDefaults(0.01, 2e-5, 2, 8),
}
CROP_STAGES = {
    "denoiser": DenoiserStage,
    "colour": ColourStage,
    "blur": BlurStage,
    "judge": JudgeStage,
    "blender": BlenderStage,
    "phase": PhaseStage,
}


def split(photos: Sequence[np.ndarray], device: torch.device) -> Photos:
    """Hold out one photo in HELD_OUT_EVERY. A single photo serves as both sets."""
    training = [photo for index, photo in enumerate(photos) if index % HELD_OUT_EVERY]
    return Photos(Corpus(training or photos, device), Corpus(photos[::HELD_OUT_EVERY], device))


def _dark_pictures(corpus: Corpus, count: int, side: int) -> list[LazySource]:
    with seeded(0, corpus.device):
        batches = [
            degrade(corpus.crops(8, side + 2 * SCENE_MARGIN, upright=True)) for _ in range(0, count, 8)
        ]
    return [partial(Source.of_tensor, picture) for batch in batches for picture in batch.observed.split(1)]


def objective_for(stage: StageName, chain: Chain, photos: Photos, settings: Training) -> Objective:
    on_gpu = photos.training.device.type == "cuda"
    count = settings.batch or (STAGES[stage].gpu_batch if on_gpu else STAGES[stage].cpu_batch)
    side = settings.side or (STAGES[stage].gpu_side if on_gpu else STAGES[stage].cpu_side)
    if stage == "tokenizer":
        return TokenizerStage(chain, photos, count)
    if stage == "exposure":
        return ExposureStage(chain, photos, count)
    if stage == "contrast":
        return ContrastStage(chain, photos, count)
    if stage in CROP_STAGES:
        return CROP_STAGES[stage](chain, photos, count, side)
    if stage == "backbone" and on_gpu:
        # The judge is fitted to the estimator, which may change only if the judge learns again afterwards.
        return BackboneStage(chain, photos, count, side, with_estimator=settings.stage == "all")
    if stage == "backbone":
        return PooledBackboneStage(chain, photos, count, side)
    pictures = [_dark_pictures(corpus, min(256, 4 * len(corpus.photos)), side) for corpus in photos]
    recipe = Recipe(side, count, overviews=4 * count, base_exposure=None, colour=0)
    objective = ReferenceFree(chain, chain.student, pictures[0], pictures[1], recipe)
    chain.vicm.camera.requires_grad_(False)
    return objective


def pretrain(
    stage: StageName,
    chain: Chain,
    photos: Photos,
    settings: Training,
    folder: Path,
    accelerator: Accelerator,
    report: Report,
    from_shipped: bool = False,
    validate_chain: ChainValidation | None = None,
) -> None:
    """Run one stage on `chain`, or go on with it from `folder`."""
    defaults = STAGES[stage]
    chain.to(accelerator.device)
    minutes = settings.minutes * (defaults.share if settings.stage == "all" else 1)
    finetune = defaults.finetune_rate if from_shipped and accelerator.device.type == "cpu" else None
    schedule = Schedule(
        settings.rate or finetune or defaults.rate, settings.steps, minutes, seed=settings.seed
    )
    if stage == "student":
        recipe = Distillation(truth=schedule)
        train_student(chain, photos, folder, accelerator, report, recipe, validate_chain)
        return
    objective = objective_for(stage, chain, photos, settings)
    if settings.compile:
        objective.compile_steps()
    fit(objective, schedule, folder, accelerator, report, validate_chain)
