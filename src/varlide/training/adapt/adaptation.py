"""Reference-free training on a user's own photos, and the check that it did no harm."""

import copy
import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from varlide.engine.source import Source
from varlide.evaluation.metrics import clipped, psnr
from varlide.options import Options
from varlide.restorer import Restorer
from varlide.training.adapt.reference_free import Recipe, ReferenceFree
from varlide.training.loop import Report, Schedule, fit, validate
from varlide.training.settings import Adapting

if TYPE_CHECKING:
    from accelerate import Accelerator

FEWEST_PHOTOS = 8
MAX_HELD_OUT = 16
PAPER_EPOCHS = 200
PAPER_HALVINGS = (100, 150, 180, 190)
CHECKED_SIDE = 384


class Drift(NamedTuple):
    """How the adapted model differs from its start, on photos that it did not learn from."""

    loss_before: float
    loss_after: float
    likeness: float
    """The lowest PSNR between the two results, after a gain for each channel."""
    exposure: float
    """The largest change of a picture's mean."""
    newly_clipped: float
    colour: float
    """The largest change of the balance between two channels, as a share."""

    def failed_checks(self) -> list[str]:
        checks = {
            "the loss on held-out photos did not fall": self.loss_after <= self.loss_before,
            "detail or contrast changed, not just colour": self.likeness >= 28,
            "the exposure moved": self.exposure <= 0.06,
            "highlights were lost": self.newly_clipped <= 0.01,
            "the colour balance moved further than a camera's cast would": self.colour <= 0.35,
        }
        return [fault for fault, passed in checks.items() if not passed]


def plan(settings: Adapting, photos: int, processes: int) -> tuple[Recipe, Schedule]:
    if settings.preset == "camera":
        recipe = Recipe(
            settings.side or 128, settings.batch or 2, overviews=16, base_exposure=None, camera_only=True
        )
        return recipe, Schedule(settings.rate or 2e-4, settings.steps or 200, muon=False, seed=settings.seed)
    count = settings.batch or 4
    steps = settings.steps or math.ceil(PAPER_EPOCHS * photos / (count * processes))
    halvings = tuple(epoch / PAPER_EPOCHS for epoch in PAPER_HALVINGS)
    schedule = Schedule(settings.rate or 1e-4, steps, warm_up=0, halvings=halvings, muon=False)
    recipe = Recipe(
        settings.side or 512, count, overviews=count, base_exposure=0.45, tone_anchor=0.2, colour=0.05
    )
    return recipe, dataclasses.replace(schedule, seed=settings.seed)


def _planes(pixels: np.ndarray) -> torch.Tensor:
    source = Source.of_pixels(pixels, torch.device("cpu"))
    return source.read(source.whole)


def _middle(restorer: Restorer, pixels: np.ndarray) -> torch.Tensor:
    height, width = (min(CHECKED_SIDE, length) for length in pixels.shape[:2])
    region = ((pixels.shape[1] - width) // 2, (pixels.shape[0] - height) // 2, width, height)
    return _planes(restorer.render(pixels, restorer.analyse(pixels, Options()), Options(), region))


def _toned(restorer: Restorer, pixels: np.ndarray) -> torch.Tensor:
    step = math.ceil(max(pixels.shape[:2]) / CHECKED_SIDE)
    return _planes(restorer(pixels[::step, ::step], denoise=0, deblur=0))


def _compare(before: torch.Tensor, after: torch.Tensor) -> tuple[float, ...]:
    gains = (before.mean((2, 3), keepdim=True) + 1e-3) / (after.mean((2, 3), keepdim=True) + 1e-3)
    moved, lost = (after.mean() - before.mean()).abs(), clipped(after) - clipped(before)
    return (
        psnr(after * gains, before).item(),
        moved.item(),
        lost.item(),
        (gains.max() / gains.min() - 1).item(),
    )


def adapt_to(
    restorer: Restorer,
    photos: Sequence[Path],
    read: Callable[[Path], np.ndarray],
    settings: Adapting,
    folder: Path,
    accelerator: Accelerator,
    report: Report,
) -> Drift:
    """Train `restorer.chain` in place."""
    start = copy.copy(restorer)
    shared = {id(tensor): tensor for tensor in restorer.chain.external_tensors().values()}
    start.chain = copy.deepcopy(restorer.chain, shared)
    settings = dataclasses.replace(settings, side=settings.side or restorer.chain.backbone.spec.crop_side)
    checked = photos[:: max(4, math.ceil(len(photos) / MAX_HELD_OUT))]
    learned = [path for path in photos if path not in checked]

    def source(path: Path) -> Source:
        return Source.of_pixels(read(path), restorer.device)

    recipe, schedule = plan(settings, len(learned), accelerator.num_processes)
    training, held_out = ([partial(source, path) for path in paths] for paths in (learned, checked))
    assessor = restorer.assessor or restorer.chain.student
    objective = ReferenceFree(restorer.chain, assessor, training, held_out, recipe)
    before = validate(objective, schedule.validation_batches)["loss"]
    fit(objective, schedule, folder, accelerator, report)
    after = validate(objective, schedule.validation_batches)["loss"]
    compared = [
        _compare(render(start, pixels), render(restorer, pixels))
        for pixels in map(read, checked)
        for render in (_middle, _toned)
    ]
    likeness, *changes = zip(*compared, strict=True)
    return Drift(before, after, min(likeness), *map(max, changes))
