"""Deciding, before any pixel is read, which file goes where and which needs no work."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from varlide.batch import naming
from varlide.batch.outcome import Outcome
from varlide.media import formats
from varlide.options import ModelChoice, Options


@dataclass(frozen=True)
class Settings:
    """What all the files of a run have in common."""

    options: Options = field(default_factory=Options)
    model: ModelChoice = field(default_factory=ModelChoice)
    strip_metadata: bool = False
    max_megapixels: float = formats.MAX_MEGAPIXELS


@dataclass(frozen=True, slots=True)
class Job:
    """One file's work. Paths are strings, which are small and travel to other machines."""

    source: str
    target: str
    comparison: str | None = None
    comparison_only: bool = False
    """The target is done, and only its before/after picture is missing."""


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    settled: list[Outcome] = field(default_factory=list)
    """Files that are done already, or that cannot be."""
    passed_over: int = 0


def names_a_file(inputs: list[Path], output: Path) -> bool:
    """Whether `output` is the result itself rather than a folder for results."""
    is_media = formats.is_picture(output) or formats.is_video(output)
    return is_media and len(inputs) == 1 and not inputs[0].is_dir() and not output.is_dir()


def make_plan(
    inputs: list[Path],
    output: Path,
    *,
    format_suffix: str | None = None,
    overwrite: bool = False,
    compare: bool = False,
) -> Plan:
    plan = Plan()
    if names_a_file(inputs, output):
        sources, targets = [str(inputs[0])], [str(output)]
    else:
        found = dict(_find(inputs, output, plan))
        sources = list(found)
        names = naming.output_names(list(found.values()), format_suffix, compare)
        targets = [f"{output}{os.sep}{name}" for name in names]

    protected = set(map(_identity, sources)) - {None}
    for source, target in zip(sources, targets, strict=True):
        comparison = (
            naming.comparison_name(target) if compare and not formats.is_video(Path(source)) else None
        )
        existing = [_identity(path) for path in (target, comparison) if path]
        if cause := _not_a_file(source):
            plan.settled.append(Outcome(source, None, "failed", f"{source}: {cause}"))
        elif not protected.isdisjoint(existing):
            error = f"{source}: writing {target} would overwrite an input"
            plan.settled.append(Outcome(source, None, "failed", error))
        elif overwrite or not os.path.isfile(target):  # noqa: PTH113
            plan.jobs.append(Job(source, target, comparison))
        elif not all(existing):
            plan.jobs.append(Job(source, target, comparison, comparison_only=True))
        else:
            plan.settled.append(Outcome(source, target, "skipped"))
    return plan


def _find(inputs: list[Path], output: Path, plan: Plan) -> Iterator[tuple[str, str]]:
    """Each input file, and its place below the output folder."""

    def unreadable(error: OSError) -> None:
        plan.settled.append(Outcome(error.filename, None, "failed", f"{error.filename}: {error.strerror}"))

    inputs = list({os.path.abspath(path): path for path in inputs}.values())  # noqa: PTH100
    lone_folder = len(inputs) == 1 and inputs[0].is_dir()
    for root, label in zip(inputs, [Path()] if lone_folder else naming.labels(inputs), strict=True):
        if not root.is_dir():
            yield str(root), str(label)
            continue
        for path in formats.walk(root, without=output, on_error=unreadable):
            if formats.is_picture(path) or formats.is_video(path):
                yield str(path), os.sep.join((*label.parts, *path.parts[len(root.parts) :]))  # noqa: PTH118
            else:
                plan.passed_over += 1


def _not_a_file(path: str) -> str | None:
    try:
        return None if stat.S_ISREG(os.stat(path).st_mode) else "not a regular file"  # noqa: PTH116
    except OSError as error:
        return error.strerror


def _identity(path: str) -> tuple[int, int] | None:
    """What a file has in common with every link to it."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_dev, status.st_ino
