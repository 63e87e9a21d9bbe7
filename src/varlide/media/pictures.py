"""Reading and writing pictures of any format, with their depth, colours and metadata."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyvips

from varlide.errors import VarlideError
from varlide.media import formats
from varlide.media.atomic import Origin, check_not_an_input, result_path
from varlide.media.colour import spaces
from varlide.media.formats import MAX_MEGAPIXELS
from varlide.media.picture import Picture
from varlide.media.stills import containers, heif, jpeg_read, pillow_frames, raw, tiff_tags, vips_read
from varlide.media.stills.gain_map import refitted
from varlide.media.stills.metadata import stale_notes
from varlide.media.stills.quality import encode, with_measured_compression
from varlide.media.stills.writers import Writer, prepared, writer_for

__all__ = ["Picture", "check_writable", "read_pages", "read_picture", "write_pages", "write_picture"]


def read_picture(path: Path, *, max_megapixels: float = MAX_MEGAPIXELS) -> Picture:
    """Decode a file that holds one picture."""
    pages = read_pages(path, max_megapixels=max_megapixels)
    if len(pages) > 1:
        raise VarlideError(
            f"{path}: has {len(pages)} pages or frames, and only `varlide restore` takes those"
        )
    return pages[0]


def read_pages(path: Path, *, max_megapixels: float = MAX_MEGAPIXELS) -> list[Picture]:
    """Decode every page or frame of a file. The size limit is on their sum."""
    path = Path(path)
    with errors_naming(path, "truncated, damaged or of an unsupported kind"):
        origin = Origin.of(path)
        pages = [
            spaces.from_profile(spaces.from_linear_light(replace(page, origins=(origin,)))).noting(
                *stale_notes(page)
            )
            for page in _reader(path)(path, max_megapixels)
        ]
        return with_measured_compression(pages, origin.status.st_size)


def write_picture(
    picture: Picture, path: Path, *, strip_metadata: bool = False, quality: int | None = None
) -> tuple[str, ...]:
    """`write_pages` for one picture."""
    return write_pages([picture], path, strip_metadata=strip_metadata, quality=quality)


def write_pages(
    pages: list[Picture], path: Path, *, strip_metadata: bool = False, quality: int | None = None
) -> tuple[str, ...]:
    """Save pages or frames as one file, atomically, in the format of the path's suffix.

    A lossy format's `quality`, from 1 to 100, by default follows the input's. The colour profile and a gain
    map stay even when metadata is stripped. Returns notes on what reading and writing changed or left out.
    """
    formats.check_quality(quality)
    path = Path(path)
    with errors_naming(path, "could not be encoded"):
        writer, pages, notes = _plan(pages, path, strip_metadata)
        pages = [
            replace(page, gain_map=page.gain_map and refitted(page.gain_map, page.pixels)) for page in pages
        ]
        encoded = encode(pages, writer, quality)
        with result_path(path, _origins(pages), strip_metadata=strip_metadata) as partial_path:
            partial_path.write_bytes(encoded)
    return notes


def check_writable(pages: list[Picture], path: Path, *, strip_metadata: bool = False) -> tuple[str, ...]:
    """Raise or return what `write_pages` would, before the slow work, by encoding a pixel of each page."""
    with errors_naming(path, "could not be encoded"):
        writer, pages, notes = _plan(pages, Path(path), strip_metadata)
        dots = [replace(page, pixels=page.pixels[:1, :1], compression=None, gain_map=None) for page in pages]
        encode(dots, writer, None)
    return notes


def _plan(
    pages: list[Picture], path: Path, strip_metadata: bool
) -> tuple[Writer, list[Picture], tuple[str, ...]]:
    check_not_an_input(path, _origins(pages))
    writer = writer_for(pages, path.suffix.lower())
    pages = [prepared(page, writer, strip_metadata) for page in pages]
    return writer, pages, tuple(dict.fromkeys(note for page in pages for note in page.notes))


def _origins(pages: list[Picture]) -> list[Origin]:
    return list(dict.fromkeys(origin for page in pages for origin in page.origins))


def _reader(path: Path) -> Callable[[Path, float], list[Picture]]:
    """Chosen by content, since phones and browsers save JPEG as .heic and WebP as .jpg."""
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"\xff\xd8"):
        return jpeg_read.read_mpo if path.suffix.lower() == ".mpo" else jpeg_read.read_jpeg
    if head and path.suffix.lower() in formats.RAW:
        return raw.read_raw
    if head.startswith(b"\x89PNG"):
        return vips_read.read_png
    if head.startswith(tiff_tags.SIGNATURES):
        return vips_read.read_tiff
    if head.startswith(b"BM"):
        return partial(pillow_frames.read_frames, "BMP")
    if head[8:12] == b"WEBP":
        return vips_read.read_webp
    if head[4:8] == b"ftyp":
        containers.check_boxes_are_whole(path)
        if head[8:12] == b"avis":
            return vips_read.read_avif_animation
        return vips_read.read_avif if b"avif" in head else heif.read_heif
    raise VarlideError("not a picture in a known format" if head else "the file is empty")


@contextmanager
def errors_naming(path: Path, codec_failure: str) -> Iterator[None]:
    """Whatever a codec raises about a file, as one line that names the file."""
    try:
        yield
    except pyvips.Error as error:
        # libvips keeps one log of errors for the whole process, so the last lines are ours, if any are left.
        lines = re.findall(r"^\w+: (?!load error|bad seek)(.+)", error.detail, re.MULTILINE)
        raise VarlideError(f"{path}: {codec_failure}" + (f" ({lines[-1]})" if lines else "")) from error
    except (
        VarlideError,
        OSError,
        EOFError,
        RuntimeError,
        SyntaxError,
        ValueError,
        LookupError,
        struct.error,
    ) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise VarlideError(f"{path}: {cause.removeprefix(f'{path}: ')}") from error
