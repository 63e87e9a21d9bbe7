"""What became of each file, and of the run."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Literal

from varlide.errors import VarlideError

NUMBERED = "written under a numbered name, as another input's result has its own"


@dataclass(frozen=True, slots=True)
class Outcome:
    """One file's result. The fields are the keys of a --json line."""

    input: str
    output: str | None
    status: Literal["restored", "skipped", "failed"]
    error: str | None = None
    notes: tuple[str, ...] = ()
    seconds: float | None = None
    visibility: float | None = None
    blur: float | None = None
    shake: str | None = None

    @classmethod
    def failure(cls, source: str, error: Exception) -> Outcome:
        """An error as one line that starts with the input's name."""
        if isinstance(error, OSError) and error.strerror:
            cause = f"{error.filename2 or error.filename or source}: {error.strerror}"
        else:
            cause = str(error) if isinstance(error, VarlideError) else f"{type(error).__name__}: {error}"
        prefix = f"{source}: "
        return cls(source, None, "failed", prefix + " ".join(cause.removeprefix(prefix).splitlines()))

    def to_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass
class Summary:
    """Counts only, so that a run of any length takes no memory here."""

    not_media: int = 0
    earlier_results: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)

    def add(self, outcome: Outcome) -> None:
        self.statuses[outcome.status] += 1
        self.notes.update(outcome.notes)

    def lines(self, seconds: float) -> list[str]:
        remarks = [f"{_files(count)}: {note}" for note, count in self.notes.items()]
        if self.not_media:
            remarks.append(f"{_files(self.not_media)} passed over: not a picture or video by name")
        if self.earlier_results:
            remarks.append(f"{_files(self.earlier_results)} passed over: written by an earlier run")
        if skipped := self.statuses["skipped"]:
            remarks.append(f"{_files(skipped)} skipped: restored before, with these options and weights")
        counts = ", ".join(
            f"{self.statuses[status]} {status}" for status in ("restored", "skipped", "failed")
        )
        return [*remarks, f"{counts} in {seconds:.1f} s"]


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count} files"
