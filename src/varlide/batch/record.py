"""The hidden record, in each folder of results, of which content, options and weights made each file.

It is a file of JSON lines that is only ever appended to. A line is written before its file gets its name,
and the file's own bytes say which line applies, so a kill at any moment leaves the two in agreement.
"""

import hashlib
import json
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from varlide.batch.naming import folded

RECORD = ".varlide-record"


class Mark(NamedTuple):
    """What the record knows a file by. Of its path and dates, nothing can be read back."""

    size: int
    digest: str
    stamp: str


class File:
    """A file as it is now. Its bytes are read only if its size and stamp leave a doubt."""

    def __init__(self, path: str | Path) -> None:
        self.path, self.status = path, os.stat(path)  # noqa: PTH116 (strings keep 100,000 files quick)

    @cached_property
    def stamp(self) -> str:
        """Changes with every write, even one that puts the modification time back."""
        status = self.status
        facts = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    @cached_property
    def digest(self) -> str:
        with Path(self.path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]

    def mark(self) -> Mark:
        return Mark(self.status.st_size, self.digest, self.stamp)

    def matches(self, mark: Mark) -> bool:
        return self.stamp == mark.stamp or (self.status.st_size == mark.size and self.digest == mark.digest)


class Entry(NamedTuple):
    name: str
    wanted: str
    """The name that it would have had, if it was not taken."""
    recipe: str
    source: Mark
    result: Mark


class Record:
    """One folder's record, as of the last `reload`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder, self._path = os.fspath(folder), Path(folder, RECORD)
        self._entries: dict[str, list[Entry]] = {}
        self._numbered: dict[str, dict[str, None]] = {}
        self._read_up_to = 0
        self.reload()

    def path_of(self, name: str) -> str:
        return os.path.join(self.folder, name)  # noqa: PTH118

    def entries(self, name: str) -> list[Entry]:
        """What was written under this name, the latest first."""
        return self._entries.get(folded(name), [])

    def names_for(self, wanted: str) -> list[str]:
        """A name, and the numbered ones that have been given out in its place."""
        return [wanted, *self._numbered.get(folded(wanted), ())]

    def holds_result(self, name: str) -> bool:
        """Whether the file of this name is a result that nobody has edited."""
        if entries := self.entries(name):
            with suppress(OSError):
                file = File(self.path_of(name))
                return any(file.matches(entry.result) for entry in entries)
        return False

    def reload(self) -> None:
        """Read the lines that were added since the last time."""
        with suppress(FileNotFoundError, NotADirectoryError), self._path.open("rb") as file:
            was_replaced = os.fstat(file.fileno()).st_size < self._read_up_to
            file.seek(0 if was_replaced else self._read_up_to)
            for line in file:
                if not line.endswith(b"\n"):  # another run is writing it, or was killed
                    break
                self._read_up_to = file.tell()
                with suppress(ValueError, TypeError):  # a damaged line only makes its file a stranger
                    name, wanted, recipe, source, result = json.loads(line.decode())
                    self._remember(Entry(name, wanted, recipe, Mark(*source), Mark(*result)))

    @cached_property
    def lock(self) -> FileLock:
        """Keeps other threads and runs, on any machine, from changing the record or the results."""
        return FileLock(f"{self._path}.lock")

    def add(self, entry: Entry, *, durable: bool = False) -> None:
        with self.lock, self._path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            is_torn = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * is_torn + json.dumps(entry, separators=(",", ":")).encode() + b"\n")
            if durable:
                file.flush()
                os.fsync(file.fileno())

    def _remember(self, entry: Entry) -> None:
        earlier = self.entries(entry.name)
        files = entry.source.digest, entry.result.digest
        self._entries[folded(entry.name)] = [
            entry,
            *(other for other in earlier if (other.source.digest, other.result.digest) != files),
        ]
        if entry.name != entry.wanted:
            self._numbered.setdefault(folded(entry.wanted), {})[entry.name] = None
