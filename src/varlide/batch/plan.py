"""Deciding, before any pixel is read, which file goes where and which needs no work."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from varlide.batch import naming
from varlide.batch.outcome import Outcome
from varlide.batch.placement import Request, find_place
from varlide.batch.record import File, Record
from varlide.errors import VarlideError
from varlide.media import formats


@dataclass(frozen=True, slots=True)
class Job:
    """One file's work. Paths are strings, which are small and travel to other machines."""

    source: str
    target: str
    """Where the result goes, unless another input's result lies there."""
    request: Request
    finished: str | None = None
    """The result's name, if it is done and only its before/after picture is missing."""

    def output(self, name: str) -> str:
        """The path of a file beside the target."""
        return os.path.join(os.path.dirname(self.target), name)  # noqa: PTH118, PTH120


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    settled: list[Outcome] = field(default_factory=list)
    """Files that are done already, or that cannot be."""
    folders: set[str] = field(default_factory=set)
    """Those that results go to."""
    not_media: int = 0
    earlier_results: int = 0


def make_plan(inputs: list[Path], output: Path, request: Request, format_suffix: str | None = None) -> Plan:
    """`output` is a folder for the results, or the result itself if the request allows no other name."""
    plan, record_in = Plan(), lru_cache(64)(Record)
    if request.may_number:
        found = _find(inputs, output, plan, record_in)
        sources = list(found)
        names = naming.output_names(list(found.values()), format_suffix, request.compare)
        targets = [f"{output}{os.sep}{name}" for name in names]
    else:
        sources, targets = [str(inputs[0])], [str(output)]

    protected = set(map(_identity, sources)) - {None}
    for source, target in zip(sources, targets, strict=True):
        folder, wanted = os.path.split(target)
        plan.folders.add(folder)
        asked = (
            request._replace(compare=False) if request.compare and formats.is_video(Path(source)) else request
        )
        try:
            file, record = File(source), record_in(folder)
            if not stat.S_ISREG(file.status.st_mode):
                raise VarlideError("not a regular file")
            names = record.names_for(wanted)
            for path in map(record.path_of, [*names, *map(naming.comparison_name, names * asked.compare)]):
                if _identity(path) in protected:
                    raise VarlideError(f"writing {path} would overwrite an input")
            place = find_place(record, wanted, file, asked)
        except (VarlideError, OSError) as error:
            plan.settled.append(Outcome.failure(source, error))
            continue
        if place.is_complete:
            plan.settled.append(Outcome(source, record.path_of(place.name), "skipped"))
        else:
            plan.jobs.append(Job(source, target, asked, place.name if place.has_result else None))
    return plan


def _find(inputs: list[Path], output: Path, plan: Plan, record_in: Callable[[str], Record]) -> dict[str, str]:
    """Each input file, and its place below the output folder.

    Results of earlier runs that turn up in a folder are left out, unless there is nothing else to restore.
    """
    found, named = dict(_walk(inputs, output, plan)), set(map(str, inputs))

    def is_result(path: str) -> bool:
        folder, name = os.path.split(path)
        with suppress(OSError):
            return path not in named and record_in(folder).holds_result(name)
        return False

    originals = {path: place for path, place in found.items() if not is_result(path)} or found
    plan.earlier_results = len(found) - len(originals)
    return originals


def _walk(inputs: list[Path], output: Path, plan: Plan) -> Iterator[tuple[str, str]]:
    def unreadable(error: OSError) -> None:
        plan.settled.append(Outcome.failure(error.filename, error))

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
                plan.not_media += 1


def _identity(path: str) -> tuple[int, int] | None:
    """What a file has in common with every link to it."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_dev, status.st_ino
