"""Which name a result gets, and whether it is needed at all, given what its folder holds already."""

import os
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from varlide.batch import naming
from varlide.batch.record import Entry, File, Record
from varlide.errors import VarlideError


class Request(NamedTuple):
    """What a run asks of one name."""

    recipe: str
    """A digest of the options and weights."""
    compare: bool = False
    overwrite: bool = False
    may_number: bool = True
    """False if the user named the output file."""


class Found(Enum):
    """What lies under a name, as seen by one input."""

    NOTHING = auto()
    DONE = auto()
    OUTDATED = auto()
    EDITED = auto()
    ANOTHERS = auto()
    UNRECORDED = auto()


_OWN = (Found.DONE, Found.OUTDATED, Found.EDITED)
_OBSTACLES = {
    Found.EDITED: "was edited after it was restored",
    Found.ANOTHERS: "holds the result of another input",
    Found.UNRECORDED: "exists, and varlide has no record of writing it",
}


class Place(NamedTuple):
    name: str
    has_result: bool
    is_complete: bool
    """It has its before/after picture too, if one is asked for."""


def find_place(record: Record, wanted: str, source: File, request: Request) -> Place:
    """Where the result of `source` is or goes. Raises if that would cost a file that is not ours to redo."""

    def look(name: str) -> dict[str, Found]:
        names = [name, naming.comparison_name(name)] if request.compare else [name]
        return {each: _look(record, each, source, request.recipe) for each in names}

    for name in record.names_for(wanted) if request.may_number else [wanted]:
        if (found := look(name))[name] in _OWN:
            break
    else:
        name, found = wanted, look(wanted)
        if request.may_number and Found.ANOTHERS in found.values():
            for stem in naming.numbered(Path(wanted).stem):
                name = stem + Path(wanted).suffix
                if set((found := look(name)).values()) == {Found.NOTHING}:
                    break
    if request.overwrite:
        return Place(name, False, False)
    for each, state in found.items():
        if state in _OBSTACLES:
            raise VarlideError(f"{record.path_of(each)} {_OBSTACLES[state]}: --overwrite replaces it")
    return Place(name, found[name] == Found.DONE, set(found.values()) == {Found.DONE})


def publish(
    record: Record, wanted: str, source: File, request: Request, result: Path | None, comparison: Path | None
) -> str:
    """Move finished files to their place, which another run may have changed. Returns the result's name."""
    source_mark = source.mark()
    if File(source.path).stamp != source.stamp:
        raise VarlideError("it changed while it was being restored")
    marks = {path: File(path).mark() for path in (result, comparison) if path}
    with record.lock:
        record.reload()
        place = find_place(record, wanted, source, request)
        if not result and not place.has_result:
            raise VarlideError(f"{record.path_of(place.name)} changed while it was being compared")
        for path, mark in marks.items():
            name = place.name if path == result else naming.comparison_name(place.name)
            entry = Entry(name, wanted if path == result else name, request.recipe, source_mark, mark)
            record.add(entry, durable=True)
            path.replace(record.path_of(name))
            # Renaming changes a file's stamp.
            record.add(entry._replace(result=mark._replace(stamp=File(record.path_of(name)).stamp)))
    return place.name


def _look(record: Record, name: str, source: File, recipe: str) -> Found:
    path, entries = record.path_of(name), record.entries(name)
    try:
        file = File(path)
    except FileNotFoundError, NotADirectoryError:
        return Found.UNRECORDED if os.path.islink(path) else Found.NOTHING  # noqa: PTH114
    if file.status.st_size == 0:
        return Found.OUTDATED if entries and source.matches(entries[0].source) else Found.NOTHING
    if not entries:
        return Found.UNRECORDED
    for entry in entries:
        if file.matches(entry.result) and source.matches(entry.source):
            if entry.recipe != recipe:
                return Found.OUTDATED
            if (file.stamp, source.stamp) != (entry.result.stamp, entry.source.stamp):
                _restamp(record, entry, source, file)
            return Found.DONE
    is_intact = any(file.matches(entry.result) for entry in entries)
    return Found.EDITED if not is_intact and source.matches(entries[0].source) else Found.ANOTHERS


def _restamp(record: Record, entry: Entry, source: File, result: File) -> None:
    """Spare the next run from reading files that were only copied or touched."""
    marks = entry.source._replace(stamp=source.stamp), entry.result._replace(stamp=result.stamp)
    with suppress(OSError):
        record.add(Entry(entry.name, entry.wanted, entry.recipe, *marks))
