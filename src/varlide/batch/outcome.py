"""What became of each file, and of the run."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Literal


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

    def to_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass
class Summary:
    """Counts only, so that a run of any length takes no memory here."""

    passed_over: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)

    def add(self, outcome: Outcome) -> None:
        self.statuses[outcome.status] += 1
        self.notes.update(outcome.notes)

    def lines(self, seconds: float) -> list[str]:
        remarks = [f"{_files(count)}: {note}" for note, count in self.notes.items()]
        if self.passed_over:
            remarks.append(f"{_files(self.passed_over)} passed over: not a picture or video by name")
        if skipped := self.statuses["skipped"]:
            remarks.append(f"{_files(skipped)} skipped, as the output exists: --overwrite replaces it")
        counts = ", ".join(
            f"{self.statuses[status]} {status}" for status in ("restored", "skipped", "failed")
        )
        return [*remarks, f"{counts} in {seconds:.1f} s"]


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count} files"
