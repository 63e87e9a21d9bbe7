"""HEIC and HIF, with pillow-heif."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from varlide.errors import import_extra
from varlide.media.colour import spaces
from varlide.media.picture import (
    EMBEDDED_LEFT_OUT,
    Compression,
    Metadata,
    Picture,
    check_size,
    grey_if_colourless,
    to_depth,
)
from varlide.media.stills import motion
from varlide.media.stills.containers import PrimaryItem, box_spans

_TILE = 1024  # a grid, as cameras write it, keeps the encoder's memory small


def read_heif(path: Path, max_megapixels: float) -> list[Picture]:
    container = import_extra("pillow_heif", "heic").open_heif(path, convert_hdr_to_8bit=False)
    check_size([image.size for image in container], max_megapixels)
    pages = [_decode(image) for image in sorted(container, key=lambda image: not image.info["primary"])]
    data = path.read_bytes()
    return [with_container(pages[0], PrimaryItem.parse(data), data), *pages[1:]]


def with_container(picture: Picture, item: PrimaryItem, data: bytes) -> Picture:
    """Add to the main picture of a HEIF or AVIF file what their decoders do not report."""
    picture = replace(picture, orientation=item.orientation).with_metadata(clip=motion.clip_in_boxes(data))
    if any(kind == b"moov" for kind, _, _ in box_spans(data)) and not picture.metadata.clip:
        picture = picture.noting("image sequence left out")
    return (
        picture.noting(EMBEDDED_LEFT_OUT)
        if item.has_gain_map and EMBEDDED_LEFT_OUT not in picture.notes
        else picture
    )


def encode_heif(pages: list[Picture], quality: int) -> bytes:
    container = import_extra("pillow_heif", "heic").HeifFile()
    for page in pages:
        height, width, channels = page.pixels.shape
        mode = ("L", "LA", "RGB", "RGBA")[channels - 1]
        if page.pixels.dtype == np.uint8:
            pixels = to_depth(page.pixels, np.uint8)
        else:
            bits = 10 if page.bits == 10 else 12
            mode, pixels = f"{mode};{bits}", to_depth(page.pixels, np.uint16, white=2**bits - 1)
        image = container.add_frombytes(mode, (width, height), pixels.tobytes())
        packet = motion.xmp_with_directory(page.metadata, "image/heic")
        image.info.update(icc_profile=page.icc, exif=page.metadata.exif, xmp=packet)
    source = pages[0].compression
    # Every phone decodes 4:2:0.
    chroma = source.subsampling if source and source.format == "HEIC" else "4:2:0"
    encoded = io.BytesIO()
    container.save(
        encoded,
        quality=quality,
        chroma=chroma.replace(":", ""),
        tile_size=_TILE,
        enc_params={"preset": "ultrafast"},
    )
    return motion.appended(encoded.getvalue(), pages[0].metadata.clip)


def _decode(image: Any) -> Picture:
    # libheif has applied the container's rotation. EXIF's orientation only repeats it.
    info = image.info
    has_extras = info.get("aux") or info["depth_images"]
    picture = Picture(
        np.atleast_3d(np.array(image)),
        info.get("icc_profile"),
        Metadata(info["exif"], info.get("xmp")),
        bits=info["bit_depth"],
        lossless=False,
        notes=(EMBEDDED_LEFT_OUT,) if has_extras else (),
        compression=Compression("HEIC", ":".join(str(info.get("chroma") or 420))),
    )
    if info["metadata"]:
        picture = picture.noting("metadata other than EXIF and XMP left out")
    picture = grey_if_colourless(picture)
    if nclx := info.get("nclx_profile"):
        return spaces.from_code_points(picture, nclx["color_primaries"], nclx["transfer_characteristics"])
    return picture
