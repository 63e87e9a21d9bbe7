"""The formats that are written: how each is encoded, what it can hold, and what it leaves out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from varlide.errors import VarlideError
from varlide.media import formats
from varlide.media.depth import full_scale
from varlide.media.picture import Metadata, Picture
from varlide.media.stills import heif, jpeg_write, motion, pillow_frames, vips_write
from varlide.media.stills.metadata import has_maker_notes, refreshed

Encoder = Callable[[list[Picture], int], bytes]

_NAMES = {"exif": "EXIF", "xmp": "XMP", "iptc": "IPTC", "text": "PNG text", "comments": "JPEG comments"}


@dataclass(frozen=True)
class Writer:
    name: str
    encode: Encoder
    """Takes the pages and a quality, which lossless formats ignore."""
    holds: tuple[str, ...]
    """Fields of `Metadata`, and "gain_map", "alpha", "pages", "animation" and "maker_notes"."""
    bits: int = 8
    longest_side: float = float("inf")
    quality: int | None = None
    """Of a lossy format: one at which no loss is visible."""


def _still(encode: Callable[[Picture, int], bytes]) -> Encoder:
    return lambda pages, quality: encode(pages[0], quality)


def _still_or_animation(
    name: str, still: Callable[[Picture, int], bytes], pages: list[Picture], quality: int
) -> bytes:
    return still(pages[0], quality) if len(pages) == 1 else pillow_frames.encode_frames(name, pages, quality)


_JPEG = Writer(
    "JPEG",
    _still(jpeg_write.encode_jpeg),
    ("exif", "maker_notes", "xmp", "iptc", "comments", "clip", "gain_map"),
    longest_side=65500,
    quality=jpeg_write.FULL_CHROMA_QUALITY,
)
_PNG = Writer(
    "PNG",
    partial(_still_or_animation, "PNG", lambda page, _: vips_write.encode_png(page)),
    ("exif", "maker_notes", "xmp", "text", "alpha", "animation"),
    bits=16,
)
_TIFF = Writer(
    "TIFF", lambda pages, _: vips_write.encode_tiff(pages), ("exif", "xmp", "iptc", "alpha", "pages"), bits=32
)
_WEBP = Writer(
    "WebP",
    partial(_still_or_animation, "WEBP", vips_write.encode_webp),
    ("exif", "xmp", "alpha", "animation"),
    longest_side=16383,
    quality=95,
)
_AVIF = Writer(
    "AVIF",
    partial(_still_or_animation, "AVIF", vips_write.encode_avif),
    ("exif", "xmp", "clip", "alpha", "animation"),
    bits=12,
    longest_side=16384,
    quality=92,
)
_HEIC = Writer(
    "HEIC", heif.encode_heif, ("exif", "maker_notes", "xmp", "clip", "alpha", "pages"), bits=12, quality=65
)
_BMP = Writer("BMP", _still(lambda page, _: pillow_frames.encode_bmp(page)), ("alpha",))
_WRITERS = {
    **dict.fromkeys(formats.JPEG, _JPEG),
    **dict.fromkeys(formats.TIFF, _TIFF),
    **dict.fromkeys(formats.HEIF, _HEIC),
    **{".png": _PNG, ".webp": _WEBP, ".avif": _AVIF, ".bmp": _BMP},
}


def writer_for(pages: list[Picture], suffix: str) -> Writer:
    """The suffix's format, or an error if it cannot hold these pages."""
    if not (writer := _WRITERS.get(suffix)):
        raise VarlideError(f"pictures cannot be written as {suffix or 'a file without a suffix'}")
    if (side := max(max(page.pixels.shape[:2]) for page in pages)) > writer.longest_side:
        raise VarlideError(
            f"{suffix} holds sides of up to {writer.longest_side} px, not {side}: use --format tiff"
        )
    animates = "animation" in writer.holds and pages[-1].duration is not None
    if len(pages) > 1 and "pages" not in writer.holds and not animates:
        raise VarlideError(f"{suffix} cannot hold these {len(pages)} pages or frames: use --format tiff")
    return writer


def prepared(page: Picture, writer: Writer, strip_metadata: bool) -> Picture:
    """The page with only what will be written, all of it true of its pixels, and a note on each loss."""
    metadata, notes = page.metadata, []
    if metadata.clip and (strip_metadata or "clip" not in writer.holds):
        metadata, notes = replace(metadata, clip=None), [motion.LEFT_OUT]
    if strip_metadata:
        metadata = Metadata()
    elif metadata.clip:
        metadata = replace(metadata, clip=motion.for_container(metadata.clip, writer is not _JPEG))
    height, width = page.pixels.shape[:2]
    metadata = refreshed(metadata, width, height, page.orientation)
    if lost := [name for key, name in _NAMES.items() if getattr(metadata, key) and key not in writer.holds]:
        notes.append(f"{', '.join(lost)} left out: not written in {writer.name}")
    if "exif" in writer.holds and "maker_notes" not in writer.holds and has_maker_notes(metadata.exif):
        notes.append(f"the camera maker's notes may be unreadable in {writer.name}")
    gain_map = page.gain_map
    if gain_map and ("gain_map" not in writer.holds or gain_map.base_shape != page.pixels.shape[:2]):
        gain_map, notes = None, [*notes, "gain map left out"]
    return replace(page, metadata=metadata, gain_map=gain_map, orientation=1).noting(
        *notes, *_losses(page, writer)
    )


def _losses(page: Picture, writer: Writer) -> list[str]:
    pixels, losses = page.pixels, []
    if pixels.itemsize > 1 and (page.bits or 16) > writer.bits:
        losses.append(f"reduced to {writer.bits} bits")
    if (
        "alpha" not in writer.holds
        and pixels.shape[2] in (2, 4)
        and pixels[..., -1].min() < full_scale(pixels.dtype)
    ):
        losses.append("transparency made white")
    if page.duration and "animation" not in writer.holds:
        losses.append("the animation's timing left out")
    if page.icc and writer is _BMP:
        losses.append("converted to sRGB")
    return losses
