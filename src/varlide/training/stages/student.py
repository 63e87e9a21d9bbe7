"""The student assessor: first taught the true darkness and blur, then fitted to a VLM's scores."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from varlide.models.chain import Chain
from varlide.options import ModelChoice
from varlide.training.chance import BatchRng
from varlide.training.loop import ChainValidation, Report, Schedule, fit
from varlide.training.objective import Objective, StepResult
from varlide.training.stages.base import Photos
from varlide.training.stages.labels import Labeller, Labels, true_labels

if TYPE_CHECKING:
    from accelerate import Accelerator


class StudentStage(Objective):
    """Fits the student, or only its two heads, to a fixed set of labels."""

    def __init__(
        self, chain: Chain, training: Labels, held_out: Labels, heads_only: bool, count: int = 32
    ) -> None:
        super().__init__()
        self.chain, self.labels, self.count = chain, (training, held_out), count
        student = chain.student
        self.train_only(*((student.visibility, student.blur) if heads_only else (student,)))

    def batch(self, validation: bool) -> tuple[Tensor, Tensor]:
        views, scores, _ = self.labels[validation]
        chosen = torch.randint(len(views), (self.count,), device=views.device)
        views, rng = views[chosen], BatchRng(self.count, views.device)
        if not validation:
            views = torch.where(rng.chance(0.5), views.mT, views)
            for axis in (2, 3):
                views = torch.where(rng.chance(0.5), views.flip(axis), views)
        return views / 255, scores[chosen]

    def forward(self, batch: tuple[Tensor, Tensor]) -> StepResult:
        views, wanted = batch
        errors = functional.smooth_l1_loss(self.chain.student(views), wanted, reduction="none", beta=0.3)
        visibility, blur = errors.mean(0)
        return StepResult(visibility + blur, {"visibility": visibility, "blur": blur})


class TruthStage(StudentStage):
    """A VLM's labels are too costly for pre-training, so that uses the degradation model's ground truth.

    Degrading a view costs ten times as much as learning from it, so a pool of them is made once.
    """

    def __init__(self, chain: Chain, photos: Photos, steps: int | None, count: int = 32) -> None:
        most = 12_000 if photos.training.device.type == "cuda" else 4800
        pool = min(most, steps * count // 4) if steps else most
        training, held_out = true_labels(photos.training, pool), true_labels(photos.held_out, min(pool, 128))
        super().__init__(chain, training, held_out, heads_only=False, count=count)


@dataclass(frozen=True)
class Distillation:
    """The recipe. On a CPU, the labels are most of its cost."""

    teacher: str = ModelChoice.vlm
    labels: int = 256
    held_out_labels: int = 128
    truth: Schedule = field(default_factory=lambda: Schedule(4e-3, steps=2000))
    fitting: Schedule = field(default_factory=lambda: Schedule(1e-3, steps=100, muon=False))


def train_student(
    chain: Chain,
    photos: Photos,
    folder: Path,
    accelerator: Accelerator,
    report: Report = lambda _done, _figures: None,
    recipe: Distillation | None = None,
    validate_chain: ChainValidation | None = None,
) -> None:
    """Label, pre-train and fit `chain.student`. Called again with the same folder, it goes on from there."""
    recipe = recipe or Distillation()
    labeller, total = Labeller(recipe.teacher, folder / "labels"), recipe.held_out_labels + recipe.labels

    def part(start: float, share: float) -> Report:
        return lambda done, figures: report(start + share * done, figures)

    # Labels come first, so that a teacher that cannot be loaded fails at once.
    with accelerator.main_process_first():
        labelling = part(0, 0.75 / total)
        held_out = labeller.label(photos.held_out, recipe.held_out_labels, lambda made: labelling(made, {}))
        training = labeller.label(
            photos.training, recipe.labels, lambda made: labelling(recipe.held_out_labels + made, {})
        )
    truth = TruthStage(chain, photos, recipe.truth.steps)
    fit(truth, recipe.truth, folder / "truth", accelerator, part(0.75, 0.2))
    stage = StudentStage(chain, training, held_out, heads_only=True)
    fit(stage, recipe.fitting, folder / "teacher", accelerator, part(0.95, 0.05), validate_chain)
