"""The one training loop: budget, schedule, validation, checkpoints and resuming."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from PIL import Image
from torch import Tensor

from varlide.errors import VarlideError, import_extra
from varlide.media.atomic import atomic_path
from varlide.models.chain import Chain
from varlide.ops.colour import as_bytes
from varlide.training.chance import seeded
from varlide.training.checkpoint import (
    CHECKPOINT,
    LOG,
    SHEET,
    CannotResume,
    Checkpoint,
    fingerprint,
    read_checkpoint,
    set_aside,
    write_checkpoint,
)
from varlide.training.objective import Objective
from varlide.training.optimiser import Optimiser

if TYPE_CHECKING:
    from accelerate import Accelerator

Report = Callable[[float, dict[str, float]], None]
"""Told the share of the run that is done, and figures to show."""
ChainValidation = Callable[[Chain], dict[str, float]]
"""Figures of the whole chain, which are logged beside the stage's own."""


@dataclass(frozen=True)
class Schedule:
    """A run ends after `steps` or `minutes`, whichever comes first."""

    rate: float
    steps: int | None = None
    minutes: float | None = None
    warm_up: float = 0.03
    halvings: tuple[float, ...] | None = None
    """Shares of the run at which the rate halves. Without them it falls to zero over the last 70%."""
    muon: bool = True
    validation_batches: int = 2
    checkpoint_seconds: float = 300
    seed: int = 0

    def progress(self, step: int, seconds: float) -> float:
        return max(step / self.steps if self.steps else 0, seconds / 60 / self.minutes if self.minutes else 0)

    def rate_at(self, progress: float) -> float:
        rising = min(1, 0.02 + progress / self.warm_up) if self.warm_up else 1
        if self.halvings is None:
            return self.rate * rising * min(1, (1 - progress) / 0.7)
        return self.rate * rising * 0.5 ** sum(progress >= share for share in self.halvings)


def start_accelerator(device: str | None = None) -> Accelerator:
    """One process, or this one's part in `accelerate launch` or `torchrun`."""
    accelerate = import_extra("accelerate", "train")
    on_cpu = device == "cpu" or not torch.cuda.is_available()
    if device not in (None, "cpu", "cuda") or (device == "cuda" and on_cpu):
        raise VarlideError(f"cannot train on {device}: use cpu, or pick GPUs with CUDA_VISIBLE_DEVICES")
    return accelerate.Accelerator(cpu=on_cpu, mixed_precision="no")


@torch.no_grad()
@torch.compiler.set_stance("force_eager")
def validate(objective: Objective, batches: int, sheet: Path | None = None) -> dict[str, float]:
    """Mean figures over batches that are the same every time. `sheet` gets the first one's pictures."""
    totals: dict[str, float] = {}
    for index in range(batches):
        with seeded(index, next(objective.parameters()).device):
            result = objective(objective.batch(validation=True))
        for name, value in {"loss": result.loss, **result.figures}.items():
            totals[name] = totals.get(name, 0) + value.item() / batches
        if sheet and result.pictures and index == 0:
            grid = torch.cat([torch.cat(list(batch[:8]), dim=2) for batch in result.pictures], dim=1)
            pixels = as_bytes(grid).permute(1, 2, 0).cpu().numpy()
            with atomic_path(sheet) as partial:
                Image.fromarray(pixels).save(partial, quality=92)
    return totals


def _replayed(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record a step as a CUDA graph: launching its thousands of small kernels takes longer than they run."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        loss = step()

    def replay() -> Tensor:
        graph.replay()
        return loss

    return replay


class _Run:
    """A run's state, and its checkpoint."""

    def __init__(self, objective: Objective, schedule: Schedule, folder: Path) -> None:
        self.objective, self.schedule, self.folder = objective, schedule, folder
        self.optimiser = Optimiser(objective, schedule.muon)
        self.trained = {name: value for name, value in objective.named_parameters() if value.requires_grad}
        self.optimised = list(self.trained)
        self.step, self.seconds = 0, 0.0
        self.start = fingerprint(objective.chain)

    def resume(self, accelerator: Accelerator) -> None:
        """Go on from the folder's checkpoint. One that does not apply is set aside."""
        reason = None
        if (self.folder / CHECKPOINT).exists():
            try:
                self._load(read_checkpoint(self.folder, self.objective))
            except CannotResume as error:
                reason = str(error)
        # Every process must have read it before the first one moves it.
        accelerator.wait_for_everyone()
        if reason and accelerator.is_main_process:
            set_aside(self.folder, reason)

    @torch.no_grad()
    def _load(self, checkpoint: Checkpoint) -> None:
        for name, tensor in checkpoint.trained.items():
            self.objective.get_parameter(name).copy_(tensor)
        # The optimiser's state is stored by position, so it starts afresh for another set of tensors.
        if checkpoint.optimised == self.optimised:
            self.optimiser.load_state_dict(checkpoint.optimiser)
        # A tensor that the stage no longer trains keeps what it has learnt, in later checkpoints too.
        self.trained |= {name: self.objective.get_parameter(name) for name in checkpoint.trained}
        self.step, self.seconds = checkpoint.step, checkpoint.seconds

    def save(self, validate_chain: ChainValidation | None) -> dict[str, float]:
        checkpoint = Checkpoint(
            self.start, self.step, self.seconds, {**self.trained}, self.optimised, self.optimiser.state_dict()
        )
        write_checkpoint(checkpoint, self.folder)
        figures = validate(self.objective, self.schedule.validation_batches, self.folder / SHEET)
        if validate_chain:
            figures |= validate_chain(self.objective.chain)
        with (self.folder / LOG).open("a") as log:
            line = {"step": self.step, "seconds": self.seconds, "rate": self.optimiser.rate.item(), **figures}
            print(json.dumps(line), file=log)
        return figures


def fit(
    objective: Objective,
    schedule: Schedule,
    folder: Path,
    accelerator: Accelerator,
    report: Report = lambda _done, _figures: None,
    validate_chain: ChainValidation | None = None,
) -> None:
    """Train until the budget is spent, going on from a checkpoint in `folder` that began at these weights."""
    device, alone = accelerator.device, accelerator.num_processes == 1
    objective.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    run = _Run(objective, schedule, folder)
    run.resume(accelerator)
    model = objective if alone else accelerator.prepare(objective)

    def step() -> Tensor:
        with torch.no_grad():
            batch = objective.batch(validation=False)
        objective.zero_grad()
        loss = model(batch).loss
        loss.backward()
        run.optimiser.step()
        return loss.detach()

    def elapsed() -> float:
        seconds = time.monotonic() - started
        # Processes must agree on the time, or one would stop while the others wait for it.
        return seconds if alone else accelerator.reduce(torch.tensor(seconds, device=device), "mean").item()

    seed = hash((schedule.seed, accelerator.process_index, run.step)) % 2**32
    with seeded(seed, device), torch.backends.cudnn.flags(enabled=True, benchmark=True):
        replay = device.type == "cuda" and alone and objective.replayable
        take_step = _replayed(step) if replay else step
        started, saved = time.monotonic() - run.seconds, run.seconds
        while (progress := schedule.progress(run.step, run.seconds)) < 1:
            run.optimiser.rate.fill_(schedule.rate_at(progress))
            loss = take_step()
            run.step += 1
            if not replay or run.step % 8 == 0:
                report(progress, {"loss": loss.item()})
            run.seconds = elapsed()
            if (
                schedule.progress(run.step, run.seconds) >= 1
                or run.seconds - saved > schedule.checkpoint_seconds
            ):
                saved = run.seconds
                if accelerator.is_main_process:
                    report(progress, {"step": run.step, **run.save(validate_chain)})
    accelerator.wait_for_everyone()
