"""BMP, MPO and animations, with Pillow. libvips lacks BMP and sees one frame of an MPO, APNG or AVIF clip."""

import io
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from PIL import Image, ImageOps, ImageSequence, PngImagePlugin

from varlide.media.picture import Metadata, Picture, check_size, to_depth
from varlide.media.stills.metadata import exif_orientation


def read_frames(kind: str, path: Path, max_megapixels: float) -> list[Picture]:
    """Every frame of a file in the format that Pillow calls `kind`."""
    Image.init()
    # Not Image.open, which has a size limit of its own.
    with path.open("rb") as file, Image.OPEN[kind][0](file, "") as image:
        check_size([image.size] * getattr(image, "n_frames", 1), max_megapixels)
        return [_decode(frame, lossless=kind in ("BMP", "PNG")) for frame in ImageSequence.Iterator(image)]


def encode_frames(kind: str, frames: list[Picture], quality: int = 0) -> bytes:
    first, *others = (_to_pillow(frame.pixels) for frame in frames)
    head = frames[0]
    carried = {"icc_profile": head.icc, "exif": head.metadata.exif, "xmp": head.metadata.xmp, "dpi": head.dpi}
    options: dict[str, Any] = {name: value for name, value in carried.items() if value}
    options |= {"quality": quality, "subsampling": "4:4:4"}  # for the formats that take them
    if others:
        durations = [round(frame.duration or 0) for frame in frames]
        options |= {"save_all": True, "append_images": others, "duration": durations, "loop": head.loops}
    text = PngImagePlugin.PngInfo()
    for chunk in head.metadata.text:
        text.add(*chunk)
    encoded = io.BytesIO()
    first.save(encoded, kind, lossless=head.lossless, pnginfo=text, **options)
    return encoded.getvalue()


def encode_bmp(picture: Picture) -> bytes:
    if picture.icc:  # a BMP is read as sRGB
        image = pyvips.Image.new_from_array(to_depth(picture.pixels, np.uint8), interpretation="auto").copy()
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", picture.icc)
        picture = replace(
            picture, pixels=image.icc_transform("srgb").numpy().reshape(image.height, image.width, -1)
        )
    channels = picture.pixels.shape[2]
    if channels % 2:
        return encode_frames("BMP", [picture])
    rgba = picture.pixels[..., [0, 0, 0, 1]] if channels == 2 else picture.pixels
    bare = encode_frames("DIB", [replace(picture, pixels=rgba)])
    # Readers ignore the fourth byte unless a version 4 header names it as alpha. Pillow before 13.1 has none.
    masks = struct.pack("<4I4s48x", 0xFF0000, 0xFF00, 0xFF, 0xFF000000, b"BGRs")
    start = struct.pack("<2sI4xII", b"BM", 14 + len(bare) + len(masks), 54 + len(masks), 40 + len(masks))
    return start + bare[4:16] + struct.pack("<I", 3) + bare[20:40] + masks + bare[40:]


def _to_pillow(pixels: np.ndarray) -> Image.Image:
    pixels = to_depth(pixels, np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _decode(frame: Image.Image, lossless: bool) -> Picture:
    frame.load()
    info = frame.info
    mode = ("L" if frame.mode in ("1", "L", "LA") else "RGB") + ("A" if frame.has_transparency_data else "")
    pixels = np.atleast_3d(np.array(ImageOps.exif_transpose(frame).convert(mode)))
    return Picture(
        pixels,
        info.get("icc_profile"),
        Metadata(info.get("exif"), info.get("xmp")),
        dpi=info.get("dpi") if all(info.get("dpi", ())) else None,
        lossless=lossless,
        duration=info.get("duration"),
        loops=info.get("loop", 0),
        orientation=exif_orientation(info.get("exif")),
    )
