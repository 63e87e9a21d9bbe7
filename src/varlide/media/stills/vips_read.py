"""Reading JPEG, PNG, TIFF, WebP and AVIF with libvips.

Each reader names its loader, so no other loader ever sees a user's file, and loads from a source, which
libvips does not cache by name.
"""

import io
import os
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyvips
from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base

from varlide.errors import VarlideError
from varlide.media.colour import spaces
from varlide.media.colour.primaries import ADOBE_RGB, BT709
from varlide.media.picture import Metadata, Picture, check_size, grey_if_colourless
from varlide.media.stills import containers, pillow_frames, tiff_tags
from varlide.media.stills.jpeg_segments import COMMENT, Jpeg
from varlide.media.stills.metadata import XMP_KEYWORD

_EXTRAS = {
    "gain map or other embedded pictures left out": (b"MPF\0", b"hdrgm:"),
    "motion photo's clip left out": (b"Camera:MotionPhoto", b"Camera:MicroVideo"),
}
_TIFF_ALPHA = (1, 2)  # ExtraSamples: premultiplied or not. 0 is anything else, such as a saved selection.


def read_jpeg(path: Path, max_megapixels: float) -> list[Picture]:
    data = path.read_bytes()
    jpeg = Jpeg.parse(data)
    source = pyvips.Source.new_from_memory(jpeg.stream())
    image = pyvips.Image.jpegload_source(source, access="sequential", fail_on="error")
    check_size([(image.width, image.height)], max_megapixels)
    notes = jpeg.check()
    notes += tuple(note for note, marks in _EXTRAS.items() if any(mark in data[: 1 << 18] for mark in marks))
    comments = tuple(jpeg.find(COMMENT))
    picture = _with_metadata(replace(_decode(image), lossless=False, notes=notes), comments=comments)
    # A camera set to Adobe RGB embeds no profile, and says so only in EXIF.
    if _field(image, "exif-ifd4-InteroperabilityIndex", "").startswith("R03"):
        picture = spaces.with_space(picture, "Compatible with Adobe RGB (1998)", ADOBE_RGB, (563 / 256,))
    return [picture]


def read_png(path: Path, max_megapixels: float) -> list[Picture]:
    found = list(containers.png_chunks(path))
    chunks = dict(found)
    if b"acTL" in chunks:
        pages = pillow_frames.read_frames("PNG", path, max_megapixels)
    else:
        image = _open("pngload", path)
        check_size([(image.width, image.height)], max_megapixels)
        exif = chunks.get(b"eXIf")
        pages = [_with_metadata(_decode(image, orientation=_orientation(exif)), exif=exif)]
    text, xmp = [], pages[0].metadata.xmp
    for kind, data in found:
        if kind in containers.PNG_TEXT and data.startswith(XMP_KEYWORD):
            xmp = xmp or _png_text(kind, data)
        elif kind in containers.PNG_TEXT:
            text.append((kind, data))
    return [spaces.from_png_chunks(_with_metadata(page, text=tuple(text), xmp=xmp), chunks) for page in pages]


def read_webp(path: Path, max_megapixels: float) -> list[Picture]:
    image = _open("webpload", path)
    check_size([(image.width, image.height)], max_megapixels)
    animated = _field(image, "n-pages", 1) > 1
    pages = pillow_frames.read_frames("WEBP", path, max_megapixels) if animated else [_decode(image)]
    lossless = containers.webp_is_lossless(path)
    return [replace(grey_if_colourless(page), lossless=lossless) for page in pages]


def read_avif(path: Path, max_megapixels: float) -> list[Picture]:
    images = _open_pages("heifload", path)
    check_size([(image.width, image.height) for image in images], max_megapixels)
    code_points = containers.avif_code_points(path) or (BT709, 13)
    pages = [
        replace(grey_if_colourless(_decode(image)), bits=image.get("bits-per-sample"), lossless=False)
        for image in images
    ]
    return [spaces.from_code_points(page, *code_points) for page in pages]


def read_tiff(path: Path, max_megapixels: float) -> list[Picture]:
    with path.open("rb") as file:
        directories = list(tiff_tags.read_directories(file))
    tiff_tags.check_pages_are_whole(directories, path.stat().st_size)
    images = _open_pages("tiffload", path)
    directories += [{}] * (len(images) - len(directories))
    pages = list(zip(images, directories, strict=False))
    # Scanners add a thumbnail as a page marked "reduced resolution".
    pages = [page for page in pages if not page[1].get(Base.NewSubfileType, 0) & 1] or pages
    check_size([(image.width, image.height) for image, _ in pages], max_megapixels)
    return [_decode_tiff_page(image, tags) for image, tags in pages]


def _decode_tiff_page(image: pyvips.Image, tags: tiff_tags.Tags) -> Picture:
    extras = tags.get(Base.ExtraSamples, ())
    colours = image.bands - len(extras)
    bands = [*range(colours), *[colours + at for at, kind in enumerate(extras) if kind in _TIFF_ALPHA][:1]]
    if len(bands) == image.bands:
        picture = _decode(image)
    else:
        picture = replace(_decode(image, bands=bands), notes=("extra channels left out",))
    return _with_metadata(picture, exif=tiff_tags.metadata_from(tags).exif)


def _with_metadata(picture: Picture, **fields: Any) -> Picture:
    return replace(picture, metadata=replace(picture.metadata, **fields))


def _png_text(kind: bytes, data: bytes) -> bytes:
    stream = PngImagePlugin.PngStream(io.BytesIO(data))
    stream.call(kind, 0, len(data))
    return "".join(stream.im_text.values()).encode()


def _orientation(exif: bytes | None) -> int:
    tags = Image.Exif()
    with suppress(SyntaxError, struct.error):  # damaged EXIF must not cost the picture
        tags.load(exif or b"")
    return int(tags[Base.Orientation]) if tags.get(Base.Orientation) in range(1, 9) else 1


def _open(loader: str, path: Path, **options: Any) -> pyvips.Image:
    """Read the header. Pixels are decoded when they are asked for."""
    source = pyvips.Source.new_from_file(os.fsencode(path))
    return getattr(pyvips.Image, f"{loader}_source")(source, access="sequential", fail_on="error", **options)


def _open_pages(loader: str, path: Path) -> list[pyvips.Image]:
    # The caller limits the size. libvips' own limits refuse panoramas, and TIFFs stored as one strip.
    first = _open(loader, path, unlimited=True)
    count = _field(first, "n-pages", 1)
    return (
        [first] if count == 1 else [_open(loader, path, page=page, unlimited=True) for page in range(count)]
    )


def _field(image: pyvips.Image, name: str, default: Any = None) -> Any:
    return image.get(name) if image.get_typeof(name) else default


def _decode(image: pyvips.Image, *, bands: list[int] | None = None, orientation: int = 1) -> Picture:
    """`orientation` is for a file in which libvips found none."""
    try:
        converted = _to_rgb(image[bands] if bands else image)
        if converted.format not in ("uchar", "ushort", "float") or converted.bands > 4:
            raise VarlideError(f"not a photo: {image.bands} channels of type {image.format}")
        orientation = _field(image, "orientation", orientation)
        if orientation != 1:
            # Turning needs the whole picture at hand, while the loader streams it from the top.
            converted = converted.copy_memory().copy()
            converted.set_type(pyvips.GValue.gint_type, "orientation", orientation)
            converted = converted.autorot()
        pixels = converted.numpy()
    finally:
        image.invalidate()  # drops the operations on it, and with them the decoder, from libvips' cache
    pixels = pixels.reshape(converted.height, converted.width, converted.bands)
    metadata = Metadata(_field(image, "exif-data"), _field(image, "xmp-data"), _field(image, "iptc-data"))
    dpi = (image.xres * 25.4, image.yres * 25.4) if image.xres > 1 else None
    return Picture(pixels, _field(converted, "icc-profile-data"), metadata, dpi)


def _to_rgb(image: pyvips.Image) -> pyvips.Image:
    """CMYK and Lab as sRGB. Others as they are."""
    if image.interpretation == "cmyk":
        depth = 8 if image.format == "uchar" else 16
        return image.icc_transform("srgb", embedded=True, input_profile="cmyk", depth=depth)
    if image.interpretation in ("lab", "labq", "labs"):
        converted = image.colourspace("rgb16").copy()
        converted.remove("icc-profile-data")
        return converted
    return image
