"""Encoding PNG, TIFF, WebP and AVIF with libvips."""

import zlib

import numpy as np
import pyvips

from varlide.media.picture import Picture, to_depth
from varlide.media.stills import motion
from varlide.media.stills.metadata import EXIF_HEADER, XMP_KEYWORD
from varlide.media.stills.tiff_tags import join_pages

_KEEP = pyvips.enums.ForeignKeep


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
    return b"".join([encoded[:33], *framed, memoryview(encoded)[33:]])  # after the signature and IHDR


def encode_webp(picture: Picture, quality: int) -> bytes:
    image = _wrap(picture, to_depth(picture.pixels, np.uint8))
    options = {"lossless": True, "Q": 30} if picture.lossless else {"Q": quality, "smart_subsample": True}
    keep = _attach(image, picture.metadata.exif, picture.metadata.xmp)
    return image.webpsave_buffer(effort=2, exact=True, keep=keep, **options)


def encode_avif(picture: Picture, quality: int) -> bytes:
    image, metadata, source = _wrap(picture, _integers(picture.pixels)), picture.metadata, picture.compression
    encoded = image.heifsave_buffer(
        compression="av1",
        Q=quality,
        bitdepth=8 if image.format == "uchar" else 10 if picture.bits == 10 else 12,
        effort=1,
        subsample_mode="off" if source and source.subsampling != "4:2:0" else "auto",
        keep=_attach(image, metadata.exif, motion.xmp_with_directory(metadata, "image/avif")),
    )
    return motion.appended(encoded, metadata.clip)


def encode_tiff(pages: list[Picture]) -> bytes:
    def encode(page: Picture) -> bytes:
        predictor = "float" if page.pixels.dtype.kind == "f" else "horizontal"
        # TIFF 6.0 has no deflate, but its LZW makes deep photos larger than they are uncompressed.
        compression = "lzw" if page.pixels.dtype == np.uint8 else "deflate"
        return _wrap(page, page.pixels).tiffsave_buffer(
            compression=compression, level=1, predictor=predictor, resunit="inch", keep=_KEEP.ICC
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


def _attach(image: pyvips.Image, exif: bytes | None, xmp: bytes | None) -> int:
    """Put metadata on the image and return the flags that save it. libvips makes up EXIF where it may."""
    keep = _KEEP.ICC
    for name, data, flag in (("exif-data", exif, _KEEP.EXIF), ("xmp-data", xmp, _KEEP.XMP)):
        if data:
            image.set_type(pyvips.GValue.blob_type, name, data)
            keep |= flag
    return keep
