"""Reading PNG, TIFF, WebP and AVIF with libvips.

Each reader names its loader, so no other loader ever sees a user's file, and loads from a source, which
libvips does not cache by name.
"""

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyvips
from PIL import PngImagePlugin
from PIL.ExifTags import Base

from varlide.errors import VarlideError
from varlide.media.colour import spaces
from varlide.media.colour.primaries import BT709
from varlide.media.picture import Compression, Metadata, Picture, check_size, grey_if_colourless
from varlide.media.stills import containers, heif, pillow_frames, tiff_tags
from varlide.media.stills.metadata import XMP_KEYWORD, exif_orientation

_TIFF_ALPHA = (1, 2)  # ExtraSamples: premultiplied or not. 0 is anything else, such as a saved selection.
_LAB = ("lab", "labq", "labs")
_EIGHT_BITS = "reduced to 8 bits"


def read_png(path: Path, max_megapixels: float) -> list[Picture]:
    found = list(containers.png_chunks(path))
    chunks = dict(found)
    if b"acTL" in chunks:
        notes = [_EIGHT_BITS] if _open("pngload", path).format == "ushort" else []
        pages = [page.noting(*notes) for page in pillow_frames.read_frames("PNG", path, max_megapixels)]
    else:
        image = _open("pngload", path)
        check_size([(image.width, image.height)], max_megapixels)
        exif = chunks.get(b"eXIf")
        pages = [decode(image, orientation=exif_orientation(exif) if exif else None).with_metadata(exif=exif)]
    text, xmp = [], pages[0].metadata.xmp
    for kind, data in found:
        if kind in containers.PNG_TEXT and data.startswith(XMP_KEYWORD):
            xmp = xmp or _png_text(kind, data)
        elif kind in containers.PNG_TEXT:
            text.append((kind, data))
    return [spaces.from_png_chunks(page.with_metadata(text=tuple(text), xmp=xmp), chunks) for page in pages]


def read_webp(path: Path, max_megapixels: float) -> list[Picture]:
    image = _open("webpload", path)
    check_size([(image.width, image.height)], max_megapixels)
    animated = field(image, "n-pages", 1) > 1
    pages = pillow_frames.read_frames("WEBP", path, max_megapixels) if animated else [decode(image)]
    lossless = containers.webp_is_lossless(path)
    compression = None if lossless else Compression("WebP")
    return [replace(grey_if_colourless(page), lossless=lossless, compression=compression) for page in pages]


def read_avif(path: Path, max_megapixels: float) -> list[Picture]:
    images = _open_pages("heifload", path)
    check_size([(image.width, image.height) for image in images], max_megapixels)
    data = path.read_bytes()
    item = containers.PrimaryItem.parse(data)
    lossy: dict[str, Any] = {"lossless": False, "compression": Compression("AVIF", item.av1_subsampling)}
    pages = [
        replace(grey_if_colourless(decode(image)), bits=image.get("bits-per-sample"), **lossy)
        for image in images
    ]
    pages[0] = heif.with_container(pages[0], item, data)
    return [spaces.from_code_points(page, *(item.code_points or (BT709, 13))) for page in pages]


def read_avif_animation(path: Path, max_megapixels: float) -> list[Picture]:
    frames = pillow_frames.read_frames("AVIF", path, max_megapixels)
    item = containers.PrimaryItem.parse(path.read_bytes())
    notes = [_EIGHT_BITS] if item.av1_is_deep else []
    frames = [replace(frame, compression=Compression("AVIF")).noting(*notes) for frame in frames]
    return [spaces.from_code_points(frame, *(item.code_points or (BT709, 13))) for frame in frames]


def read_tiff(path: Path, max_megapixels: float) -> list[Picture]:
    with path.open("rb") as file:
        directories = list(tiff_tags.read_directories(file))
    tiff_tags.check_pages_are_whole(directories, path.stat().st_size)
    # libvips passes over a tile that fails to decode unless told to fail on warnings. With strips,
    # which need no telling, that would refuse files for harmless flaws in their tags.
    tiled = all(Base.TileOffsets in tags for tags in directories) and bool(directories)
    images = _open_pages("tiffload", path, fail_on="warning" if tiled else "error")
    directories += [{}] * (len(images) - len(directories))
    pages = list(zip(images, directories, strict=False))
    # Scanners add a thumbnail as a page marked "reduced resolution".
    pages = [page for page in pages if not page[1].get(Base.NewSubfileType, 0) & 1] or pages
    check_size([(image.width, image.height) for image, _ in pages], max_megapixels)
    return [
        _decode_tiff_page(image, tags).noting(*tiff_tags.check_jpeg_data(path, tags)) for image, tags in pages
    ]


def _decode_tiff_page(image: pyvips.Image, tags: tiff_tags.Tags) -> Picture:
    extras = tags.get(Base.ExtraSamples, ())
    colours = image.bands - len(extras)
    bands = [*range(colours), *[colours + at for at, kind in enumerate(extras) if kind in _TIFF_ALPHA][:1]]
    if len(bands) == image.bands:
        picture = decode(image)
    else:
        picture = decode(image, bands=bands).noting("extra channels left out")
    return picture.with_metadata(exif=tiff_tags.metadata_from(tags).exif).noting(*tiff_tags.notes_on(tags))


def _png_text(kind: bytes, data: bytes) -> bytes:
    stream = PngImagePlugin.PngStream(io.BytesIO(data))
    stream.call(kind, 0, len(data))
    return "".join(stream.im_text.values()).encode()


def _open(loader: str, path: Path, fail_on: str = "error", **options: Any) -> pyvips.Image:
    """Read the header. Pixels are decoded when they are asked for."""
    source = pyvips.Source.new_from_file(os.fsencode(path))
    return getattr(pyvips.Image, f"{loader}_source")(source, access="sequential", fail_on=fail_on, **options)


def _open_pages(loader: str, path: Path, fail_on: str = "error") -> list[pyvips.Image]:
    # The caller limits the size. libvips' own limits refuse panoramas, and TIFFs stored as one strip.
    first = _open(loader, path, fail_on, unlimited=True)
    count = field(first, "n-pages", 1)
    return (
        [first]
        if count == 1
        else [_open(loader, path, fail_on, page=page, unlimited=True) for page in range(count)]
    )


def field(image: pyvips.Image, name: str, default: Any = None) -> Any:
    return image.get(name) if image.get_typeof(name) else default


def decode(image: pyvips.Image, *, bands: list[int] | None = None, orientation: int | None = None) -> Picture:
    """`orientation` overrules the one that libvips found."""
    try:
        converted = _to_rgb(image[bands] if bands else image)
        if converted.format not in ("uchar", "ushort", "float") or converted.bands > 4:
            raise VarlideError(f"not a photo: {image.bands} channels of type {image.format}")
        orientation = orientation or field(image, "orientation", 1)
        if orientation != 1:
            # Turning needs the whole picture at hand, while the loader streams it from the top.
            converted = converted.copy_memory().copy()
            converted.set_type(pyvips.GValue.gint_type, "orientation", orientation)
            converted = converted.autorot()
        pixels = converted.numpy()
    finally:
        image.invalidate()  # drops the operations on it, and with them the decoder, from libvips' cache
    pixels = pixels.reshape(converted.height, converted.width, converted.bands)
    metadata = Metadata(field(image, "exif-data"), field(image, "xmp-data"), field(image, "iptc-data"))
    dpi = (image.xres * 25.4, image.yres * 25.4) if image.xres > 1 else None
    notes = () if image.interpretation not in ("cmyk", *_LAB) else ("converted to sRGB",)
    icc = field(converted, "icc-profile-data")
    return Picture(pixels, icc, metadata, dpi, notes=notes, orientation=orientation)


def _to_rgb(image: pyvips.Image) -> pyvips.Image:
    """CMYK and Lab as sRGB. Others as they are."""
    if image.interpretation == "cmyk":
        depth = 8 if image.format == "uchar" else 16
        return image.icc_transform("srgb", embedded=True, input_profile="cmyk", depth=depth)
    if image.interpretation in _LAB:
        converted = image.colourspace("rgb16").copy()
        converted.remove("icc-profile-data")
        return converted
    return image
