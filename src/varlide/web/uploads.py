"""From an uploaded file to a photo that can be held, or straight to its result."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from fastapi import UploadFile

from varlide.errors import VarlideError
from varlide.media import formats
from varlide.media.pictures import read_pages
from varlide.raw import restore_raw
from varlide.web.jobs import Progress
from varlide.web.photos import Choices, Exported, Photo, scratch_file

if TYPE_CHECKING:
    from varlide.restorer import Restorer


class Reader(NamedTuple):
    restorer: Restorer
    max_megapixels: float

    def read(self, upload: UploadFile) -> Photo:
        with _on_disk(upload) as (label, path):
            return Photo(self.restorer, label, read_pages(path, max_megapixels=self.max_megapixels))

    def restore(self, upload: UploadFile, choices: Choices, progress: Progress) -> Exported:
        if choices.suffix != ".dng":
            return self.read(upload).export(choices, progress)
        with _on_disk(upload) as (label, source), scratch_file(Path(label.name), ".dng") as target:
            notes = restore_raw(
                self.restorer,
                source,
                target,
                choices.options,
                strip_metadata=choices.strip_metadata,
                max_megapixels=self.max_megapixels,
                progress=progress,
            )
            return Exported.of(label, target, notes)


@contextmanager
def _on_disk(upload: UploadFile) -> Iterator[tuple[PurePosixPath, Path]]:
    """The upload's name, and a private copy of it."""
    label = _relative_path(upload.filename or "")
    name = Path(label.name)
    if formats.is_video(name):
        raise VarlideError(f"{name}: the page takes photos; restore clips with `varlide restore`")
    with scratch_file(name, name.suffix if formats.is_picture(name) else "") as path:
        with path.open("wb") as copy:
            shutil.copyfileobj(upload.file, copy)
        yield label, path


def _relative_path(filename: str) -> PurePosixPath:
    """An upload's name, which is only a label, made safe to unpack from a ZIP."""
    path = PureWindowsPath("".join(filter(str.isprintable, filename)))  # It takes both kinds of slash.
    parts = [part.replace(":", "_") for part in path.parts if part != path.anchor and part.strip(". ")]
    return PurePosixPath(*parts or ["photo"])
