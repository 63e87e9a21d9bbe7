"""A stage's checkpoint: its format, whether it still applies, and setting it aside when it does not."""

import itertools
import logging
import pickle
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import torch
from torch import Tensor

from varlide.errors import VarlideError
from varlide.media.atomic import atomic_path
from varlide.models.chain import Chain
from varlide.training.objective import Objective

FORMAT = 2
CHECKPOINT, LOG, SHEET = "checkpoint.pt", "log.jsonl", "validation.jpg"
SUPERSEDED = "the weights that it began from have been trained further"


class Checkpoint(NamedTuple):
    start: dict[str, int]
    """The `fingerprint` of the chain when the stage began."""
    step: int
    seconds: float
    trained: dict[str, Tensor]
    """By their names in the objective."""
    optimised: list[str]
    """The names of those that the optimiser holds, in its order."""
    optimiser: dict[str, Any]


class CannotResume(Exception):
    """Says why."""


def fingerprint(chain: Chain) -> dict[str, int]:
    """A checksum for each tensor, so that a release can add tensors without changing the others'."""
    return {name: _checksum([tensor]) for name, tensor in _stored_tensors(chain).items()}


def write_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    with atomic_path(folder / CHECKPOINT) as partial:
        torch.save({"format": FORMAT, **checkpoint._asdict()}, partial)


def read_checkpoint(folder: Path, objective: Objective) -> Checkpoint:
    """In today's format, and checked against an objective that has not been trained yet."""
    path = folder / CHECKPOINT
    try:
        with path.open("rb") as file:
            state = _unpickled(file)
        version = state.pop("format")
        if version > FORMAT:
            raise VarlideError(f"{path}: a checkpoint of format {version} needs a newer varlide")
        for older in range(version, FORMAT):
            MIGRATIONS[older](state, objective.chain)
        checkpoint = Checkpoint(**state)
    except (AttributeError, KeyError, TypeError) as error:
        raise CannotResume("it is not one of varlide's checkpoints") from error
    now = fingerprint(objective.chain)
    if any(now.get(name, checksum) != checksum for name, checksum in checkpoint.start.items()):
        raise CannotResume(SUPERSEDED)
    shapes = {name: parameter.shape for name, parameter in objective.named_parameters()}
    for name, tensor in checkpoint.trained.items():
        if shapes.get(name) != tensor.shape:
            raise CannotResume(f"its tensor {name} does not fit this stage")
    return checkpoint


def set_aside(folder: Path, reason: str) -> None:
    """Move the checkpoint, with its log and pictures, into a new folder beside it."""
    names = (folder / f"set-aside-{number}" for number in itertools.count(1))
    aside = next(name for name in names if not name.exists())
    aside.mkdir()
    for name in (LOG, SHEET, CHECKPOINT):
        if (folder / name).exists():
            (folder / name).rename(aside / name)
    # A warning reaches stderr even in a program that has not set up logging.
    logging.getLogger(__name__).warning(
        f"{folder / CHECKPOINT}: moved to {aside}, because {reason}. The stage starts again."
    )


def _from_format_1(state: dict[str, Any], chain: Chain) -> None:
    """Format 1 had one checksum over a stage's modules, and named the student without its chain."""
    tensors = _stored_tensors(chain)
    # The prefixes of those modules: in most stages, then in student, contrast and reference-free.
    layouts = ([""], ["student."], ["", "vicm.second."], ["", "vicm."])
    checksums = (
        _checksum(tensor for prefix in layout for name, tensor in tensors.items() if name.startswith(prefix))
        for layout in layouts
    )
    if state["start"] not in checksums:
        raise CannotResume(SUPERSEDED)
    state["start"] = fingerprint(chain)
    state["trained"] = {
        "chain." + name.removeprefix("chain."): tensor for name, tensor in state["trained"].items()
    }
    state["optimised"] = list(state["trained"])


MIGRATIONS = {1: _from_format_1}
"""From each released format to the next, in place."""


def _unpickled(file: BinaryIO) -> Any:
    try:
        return torch.load(file, "cpu", weights_only=True)
    except (OSError, RuntimeError, LookupError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise CannotResume("it is damaged") from error


def _stored_tensors(chain: Chain) -> dict[str, Tensor]:
    """Without those that the run's starting weights lack, which change with the shipped ones."""
    return {name: tensor for name, tensor in chain.state_dict().items() if name not in chain.supplied}


def _checksum(tensors: Iterable[Tensor]) -> int:
    checksum = 0
    for tensor in tensors:
        checksum = zlib.crc32(tensor.cpu().contiguous().numpy().data, checksum)
    return checksum
