"""Encoding JPEG, PNG, TIFF, WebP and AVIF with libvips."""

import struct
import zlib

import numpy as np
import pyvips

from varlide.errors import VarlideError
from varlide.media.picture import Metadata, Picture, to_depth
from varlide.media.stills.metadata import EXIF_HEADER, XMP_KEYWORD, photoshop_resource
from varlide.media.stills.tiff_tags import join_pages

_KEEP = pyvips.enums.ForeignKeep


def encode_jpeg(picture: Picture) -> bytes:
    image = _wrap(picture, to_depth(picture.pixels, np.uint8))
    encoded = image.jpegsave_buffer(Q=95, subsample_mode="off", background=255, keep=_KEEP.ICC)
    # libvips would rewrite the EXIF block, and drop one that is too long without an error.
    metadata = picture.metadata
    segments = [
        _jpeg_segment(b"\xff\xe1", "EXIF", metadata.exif),
        _jpeg_segment(b"\xff\xe1", "XMP", metadata.xmp and b"http://ns.adobe.com/xap/1.0/\0" + metadata.xmp),
        _jpeg_segment(b"\xff\xed", "IPTC", metadata.iptc and photoshop_resource(metadata.iptc)),
        *(_jpeg_segment(b"\xff\xfe", "comment", comment) for comment in metadata.comments),
    ]
    return _insert(encoded, 20 if encoded[6:10] == b"JFIF" else 2, segments)


def encode_png(picture: Picture) -> bytes:
    image = _wrap(picture, _integers(picture.pixels))
    # For photos the filter matters to the size, and harder compression only to the time.
    encoded = image.pngsave_buffer(compression=2, filter="paeth", keep=_KEEP.ICC)
    # libvips would leave out the XMP, and cut keywords at their first space.
    metadata = picture.metadata
    chunks = [kind + data for kind, data in metadata.text]
    chunks += [b"iTXt" + XMP_KEYWORD + bytes(4) + metadata.xmp] if metadata.xmp else []
    chunks += [b"eXIf" + metadata.exif.removeprefix(EXIF_HEADER)] if metadata.exif else []
    framed = [(len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks]
    return _insert(encoded, 33, framed)  # after the signature and IHDR


def encode_webp(picture: Picture) -> bytes:
    image = _wrap(picture, to_depth(picture.pixels, np.uint8))
    quality = {"lossless": True, "Q": 30} if picture.lossless else {"Q": 95, "smart_subsample": True}
    return image.webpsave_buffer(effort=2, exact=True, keep=_attach(image, picture.metadata), **quality)


def encode_avif(picture: Picture) -> bytes:
    image = _wrap(picture, _integers(picture.pixels))
    bits = 8 if image.format == "uchar" else 10 if picture.bits == 10 else 12
    keep = _attach(image, picture.metadata)
    return image.heifsave_buffer(compression="av1", Q=92, bitdepth=bits, effort=1, keep=keep)


def encode_tiff(pages: list[Picture]) -> bytes:
    def encode(page: Picture) -> bytes:
        predictor = "float" if page.pixels.dtype.kind == "f" else "horizontal"
        return _wrap(page, page.pixels).tiffsave_buffer(
            compression="deflate", level=1, predictor=predictor, resunit="inch", keep=_KEEP.ICC
        )

    return join_pages([(encode(page), page) for page in pages])


def _integers(pixels: np.ndarray) -> np.ndarray:
    return to_depth(pixels, np.uint8 if pixels.dtype == np.uint8 else np.uint16)


def _wrap(picture: Picture, pixels: np.ndarray) -> pyvips.Image:
    """A libvips view of the pixels. Without its 16-bit tag, a deep one would be saved with 8 bits."""
    grey, rgb = ("grey16", "rgb16") if pixels.dtype == np.uint16 else ("b-w", "srgb")
    across, down = picture.dpi or (72, 72)
    image = pyvips.Image.new_from_array(pixels).copy(
        interpretation=grey if pixels.shape[2] < 3 else rgb, xres=across / 25.4, yres=down / 25.4
    )
    if picture.icc:
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", picture.icc)
    return image


def _attach(image: pyvips.Image, metadata: Metadata) -> int:
    """Put metadata on the image and return the flags that save it. libvips makes up EXIF where it may."""
    keep = _KEEP.ICC
    for name, data, flag in (("exif-data", metadata.exif, _KEEP.EXIF), ("xmp-data", metadata.xmp, _KEEP.XMP)):
        if data:
            image.set_type(pyvips.GValue.blob_type, name, data)
            keep |= flag
    return keep


def _insert(encoded: bytes, at: int, parts: list[bytes]) -> bytes:
    return b"".join([encoded[:at], *parts, memoryview(encoded)[at:]])


def _jpeg_segment(marker: bytes, name: str, data: bytes | None) -> bytes:
    if not data:
        return b""
    if len(data) > 65533:
        raise VarlideError(f"its {name} is too long for a JPEG: choose another --format, or --strip-metadata")
    return marker + struct.pack(">H", len(data) + 2) + data
