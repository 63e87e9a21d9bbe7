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
from varlide.media.atomic import atomic_path
from varlide.media.colour import spaces
from varlide.media.formats import MAX_MEGAPIXELS
from varlide.media.picture import Metadata, Picture
from varlide.media.stills import containers, heif, pillow_frames, raw, tiff_tags, vips_read, vips_write
from varlide.media.stills.metadata import refreshed

__all__ = ["Picture", "check_writable", "read_pages", "read_picture", "write_pages", "write_picture"]

_STILL_ENCODERS = {
    **dict.fromkeys(formats.JPEG, vips_write.encode_jpeg),
    ".png": vips_write.encode_png,
    ".webp": vips_write.encode_webp,
    ".avif": vips_write.encode_avif,
    ".bmp": pillow_frames.encode_bmp,
}
_LONGEST_SIDES = {**dict.fromkeys(formats.JPEG, 65500), ".webp": 16383, ".avif": 16384}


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
    with _errors_naming(path, "truncated, damaged or of an unsupported kind"):
        pages = _reader(path)(path, max_megapixels)
        return [spaces.from_profile(spaces.from_linear_light(page)) for page in pages]


def write_picture(picture: Picture, path: Path, *, strip_metadata: bool = False) -> None:
    """Save a picture atomically, in the format of the path's suffix."""
    write_pages([picture], path, strip_metadata=strip_metadata)


def write_pages(pages: list[Picture], path: Path, *, strip_metadata: bool = False) -> None:
    """Save pages or frames as one file. The colour profile stays even when metadata is stripped."""
    path = Path(path)
    with _errors_naming(path, "could not be encoded"):
        encoded = _encode(pages, path.suffix.lower(), strip_metadata)
        with atomic_path(path) as partial_path:
            partial_path.write_bytes(encoded)


def check_writable(pages: list[Picture], path: Path, *, strip_metadata: bool = False) -> None:
    """Raise now what `write_pages` would raise after the slow work, by encoding one pixel of each page."""
    suffix, side = path.suffix.lower(), max(max(page.pixels.shape[:2]) for page in pages)
    with _errors_naming(path, "could not be encoded"):
        if side > (limit := _LONGEST_SIDES.get(suffix, side)):
            raise VarlideError(f"{suffix} holds sides of up to {limit} px, not {side}: use --format tiff")
        _encode([replace(page, pixels=page.pixels[:1, :1]) for page in pages], suffix, strip_metadata)


def _reader(path: Path) -> Callable[[Path, float], list[Picture]]:
    """Chosen by content, since phones and browsers save JPEG as .heic and WebP as .jpg."""
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"\xff\xd8"):
        return (
            partial(pillow_frames.read_frames, "JPEG")
            if path.suffix.lower() == ".mpo"
            else vips_read.read_jpeg
        )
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
            return partial(pillow_frames.read_frames, "AVIF")
        return vips_read.read_avif if b"avif" in head else heif.read_heif
    raise VarlideError("not a picture in a known format" if head else "the file is empty")


def _encode(pages: list[Picture], suffix: str, strip_metadata: bool) -> bytes:
    pages = [
        replace(
            page,
            metadata=Metadata() if strip_metadata else refreshed(page.metadata, *page.pixels.shape[1::-1]),
        )
        for page in pages
    ]
    if suffix in formats.TIFF:
        return vips_write.encode_tiff(pages)
    if suffix in formats.HEIF:
        return heif.encode_heif(pages)
    if suffix not in _STILL_ENCODERS:
        raise VarlideError(f"pictures cannot be written as {suffix or 'a file without a suffix'}")
    if len(pages) == 1:
        return _STILL_ENCODERS[suffix](pages[0])
    if suffix in (".png", ".webp", ".avif") and pages[-1].duration is not None:
        return pillow_frames.encode_frames(suffix[1:].upper(), pages)
    raise VarlideError(f"{suffix} cannot hold these {len(pages)} pages or frames: use --format tiff")


@contextmanager
def _errors_naming(path: Path, codec_failure: str) -> Iterator[None]:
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
        raise VarlideError(f"{path}: {cause}") from error
