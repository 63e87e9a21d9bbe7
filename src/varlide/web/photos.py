"""An uploaded photo, held in memory only, and the views and exports made of it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pyvips

from varlide.errors import VarlideError
from varlide.media import formats
from varlide.media.picture import Picture
from varlide.media.pictures import check_writable, write_pages
from varlide.media.stills.vips_write import encode_png
from varlide.ops.tiling import Box
from varlide.options import Options
from varlide.pages import restore_pages
from varlide.web.jobs import Progress
from varlide.web.tiles import KeptTiles

if TYPE_CHECKING:
    from varlide.restorer import Analysis, Restorer

Region = tuple[int, int, int, int]
"""Left, top, width and height."""

_MINIATURE_SIDE = 200


class Choices(NamedTuple):
    options: Options
    suffix: str | None
    quality: int | None
    strip_metadata: bool


class Exported(NamedTuple):
    path: PurePosixPath
    """Its name, below the folders that the upload's name had."""
    data: bytes
    notes: tuple[str, ...]

    @classmethod
    def of(cls, label: PurePosixPath, written: Path, notes: Iterable[str]) -> Self:
        return cls(
            label.with_name(f"{label.stem}-restored{written.suffix}"), written.read_bytes(), tuple(notes)
        )


class Photo:
    """A decoded upload. Views show its first page. For one thread at a time."""

    def __init__(self, restorer: Restorer, label: PurePosixPath, pages: list[Picture]) -> None:
        self._restorer, self.pages = restorer, pages
        self._label, self.name = label, Path(label.name)
        self.pixels = pages[0].pixels
        self.whole: Region = (0, 0, self.pixels.shape[1], self.pixels.shape[0])
        self._analysis: tuple[Options, Analysis] | None = None
        self._finished: tuple[Options, np.ndarray] | None = None

    def analysis(self, options: Options) -> Analysis:
        """One serves every strength, so it is made for the full ones."""
        full = replace(options, denoise=1.0, deblur=1.0)
        if self._analysis is None or self._analysis[0] != full:
            self._analysis = full, self._restorer.analyse(self.pixels, full)
        return self._analysis[1]

    def original(self, region: Region) -> np.ndarray:
        return _crop(self.pixels, region)

    def is_ready(self, region: Region, options: Options, tiles: KeptTiles) -> bool:
        """Whether `restored` can answer without the network."""
        if (self._finished and self._finished[0] == options) or not (options.denoise or options.deblur):
            return True
        return tiles.cover(self.analysis(options), Box.at(*region))

    def release(self, tiles: KeptTiles) -> None:
        if self._analysis:
            tiles.drop(self._analysis[1])

    def restored(
        self, region: Region, options: Options, progress: Progress, tiles: KeptTiles | None = None
    ) -> np.ndarray:
        """Exactly the export's pixels. A whole result is kept, so that zooming and saving it cost nothing."""
        if self._finished and self._finished[0] == options:
            return _crop(self._finished[1], region)
        analysis = self.analysis(options)
        kept = None if tiles is None else tiles.of(analysis)
        pixels = self._restorer.render(
            self.pixels, analysis, options, region, lambda done, total: progress(done / total), kept
        )
        if region == self.whole:
            self._finished = options, pixels
        return pixels

    def draft(self, region: Region, size: int, options: Options) -> np.ndarray:
        """A small copy restored on its own: quick, and only close to the export."""
        pixels = self.pixels
        if region != self.whole:
            # A part must take its tone from the whole.
            pixels = self._restorer.render(pixels, self.analysis(options), options.tone_only(), region)
            options = Options("off", options.denoise, options.deblur)
        small = _shrink(pixels, size)
        return self._restorer.render(small, self._restorer.analyse(small, options), options)

    def as_png(self, pixels: np.ndarray, size: int) -> bytes:
        return encode_png(Picture(_shrink(pixels, size), self.pages[0].icc))

    def miniature(self) -> bytes:
        return self.as_png(self.pixels, _MINIATURE_SIDE)

    def export(self, choices: Choices, progress: Progress, tiles: KeptTiles | None = None) -> Exported:
        """The file that `varlide restore` would write."""
        options, suffix, quality, strip_metadata = choices
        pages = list(self.pages)
        suffix = suffix or (formats.output_suffix(self.name) if formats.is_picture(self.name) else ".png")
        with scratch_file(self.name, suffix) as path:
            check_writable(pages, path, strip_metadata=strip_metadata)
            if len(pages) == 1:
                pixels = self.restored(self.whole, options, progress, tiles)
                pages[0] = replace(pages[0], pixels=pixels).noting(*self.analysis(options).notes)
            else:
                restore_pages(self._restorer, pages, options, progress)
            notes = write_pages(pages, path, strip_metadata=strip_metadata, quality=quality)
            return Exported.of(self._label, path, notes)


@contextmanager
def scratch_file(name: Path, suffix: str) -> Iterator[Path]:
    """A private path for the codecs, which work on files. Their errors come out with the user's name."""
    with TemporaryDirectory(prefix="varlide-") as folder:
        path = Path(folder, f"photo{suffix}")
        try:
            yield path
        except VarlideError as error:
            raise VarlideError(str(error).replace(str(path), str(name))) from error


def _crop(pixels: np.ndarray, region: Region) -> np.ndarray:
    return pixels[Box.at(*region).slices]


def _shrink(pixels: np.ndarray, size: int) -> np.ndarray:
    height, width, channels = pixels.shape
    scale = size / max(width, height)
    if scale >= 1:
        return pixels
    image = pyvips.Image.new_from_array(pixels)
    small = image.resize(max(scale, 1 / width), vscale=max(scale, 1 / height), kernel="linear")
    return small.numpy().reshape(small.height, small.width, channels)
