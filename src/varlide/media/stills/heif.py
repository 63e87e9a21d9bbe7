"""HEIC and HIF, with pillow-heif."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from varlide.errors import import_extra
from varlide.media.colour import spaces
from varlide.media.picture import Metadata, Picture, check_size, grey_if_colourless, to_depth

_TILE = 1024  # a grid, as cameras write it, keeps the encoder's memory small


def read_heif(path: Path, max_megapixels: float) -> list[Picture]:
    container = import_extra("pillow_heif", "heic").open_heif(path, convert_hdr_to_8bit=False)
    check_size([image.size for image in container], max_megapixels)
    return [_decode(image) for image in sorted(container, key=lambda image: not image.info["primary"])]


def encode_heif(pages: list[Picture]) -> bytes:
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
        image.info.update(icc_profile=page.icc, exif=page.metadata.exif, xmp=page.metadata.xmp)
    encoded = io.BytesIO()
    container.save(encoded, quality=80, tile_size=_TILE, enc_params={"preset": "ultrafast"})
    return encoded.getvalue()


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
        notes=("gain map or other embedded pictures left out",) if has_extras else (),
    )
    picture = grey_if_colourless(picture)
    if nclx := info.get("nclx_profile"):
        return spaces.from_code_points(picture, nclx["color_primaries"], nclx["transfer_characteristics"])
    return picture
