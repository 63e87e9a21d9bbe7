"""Writing files safely: never half of one under its final name, and never over the input."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from varlide.errors import VarlideError


class Origin(NamedTuple):
    """An input file as it was when it was read. It may be gone by the time its result is written."""

    path: Path
    status: os.stat_result

    @classmethod
    def of(cls, path: Path | str) -> Origin:
        return cls(Path(path).absolute(), Path(path).stat())


@contextmanager
def result_path(path: Path, origins: Sequence[Origin], *, strip_metadata: bool = False) -> Iterator[Path]:
    """`atomic_path` for a file made from `origins`, none of which it may be. Write into the yielded file.

    It is no more accessible than any of them. Unless metadata is stripped, it is dated like the first.
    """
    check_not_an_input(path, origins)
    with atomic_path(path) as partial:
        mode = _create_like(partial, origins)
        yield partial
        # The owner had to write it, even if the input is read-only. Windows cannot replace such a file.
        if os.name == "posix":
            with suppress(OSError):  # FAT and some network shares have no permissions
                partial.chmod(mode)
        if origins and not strip_metadata:
            with suppress(OSError):
                os.utime(partial, ns=(partial.stat().st_atime_ns, origins[0].status.st_mtime_ns))


def check_not_an_input(path: Path, origins: Sequence[Origin]) -> None:
    """Refuse a path that is one of the inputs, through a link or not."""
    for origin in origins:
        with suppress(OSError):
            if origin.path.samefile(path):
                raise VarlideError(f"{path}: writing it would overwrite an input")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which becomes `path` if the block succeeds."""
    path = Path(path)
    with scratch_folder(path.parent) as scratch:
        partial = scratch / f".partial{path.suffix}"
        yield partial
        with partial.open("rb" if os.name == "posix" else "rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden, empty folder in `parent`. A lock tells `remove_leftovers` that it is still in use."""
    outer = parent / f".partial-{secrets.token_hex(6)}"
    outer.mkdir(parents=True)
    try:
        with FileLock(outer / ".lock"):
            (outer / "files").mkdir()
            yield outer / "files"
    finally:
        shutil.rmtree(outer, ignore_errors=True)


def remove_leftovers(folder: Path) -> None:
    """Delete the scratch folders of processes that were killed."""
    # Until `files` exists, a live process may not have taken its lock yet.
    for files in folder.glob(".partial-*/files"):
        with suppress(OSError):  # which a held lock's Timeout is too
            with FileLock(files.with_name(".lock"), timeout=0):
                pass
            shutil.rmtree(files.parent)


def _create_like(path: Path, origins: Sequence[Origin]) -> int:
    """Create an empty file that only those can read who can read every origin. Returns its final mode."""
    path.touch()
    mode = stat.S_IMODE(path.stat().st_mode)  # what the umask allows
    with suppress(OSError):
        if origins and origins[0].status.st_gid != path.stat().st_gid:
            os.chown(path, -1, origins[0].status.st_gid)
    for origin in origins:
        mode &= origin.status.st_mode
        if origin.status.st_gid != path.stat().st_gid:  # to the input, this group is everybody else
            mode &= ~0o070 | (origin.status.st_mode & 0o007) << 3
    with suppress(OSError):
        path.chmod(mode | 0o600)
    return mode
