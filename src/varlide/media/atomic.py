"""Writing files so that a kill or a full disk never leaves half of one under its final name."""

import os
import secrets
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with the same suffix, that becomes `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_partial_prefix(path)}-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Delete what killed processes left of their attempts to write `paths`."""
    prefixes = defaultdict(set)
    for path in paths:
        prefixes[path.parent].add(_partial_prefix(path))
    for folder, ours in prefixes.items():
        with suppress(OSError):
            for leftover in folder.glob(".partial-*"):
                if leftover.name.rpartition("-")[0] in ours:
                    leftover.unlink()


def _partial_prefix(path: Path) -> str:
    # A checksum rather than the name, which may already be as long as the file system allows.
    return f".partial-{zlib.crc32(os.fsencode(path.name)):08x}"
