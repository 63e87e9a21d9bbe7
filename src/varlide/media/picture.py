"""A decoded picture, and what every decoder and encoder needs to know about it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from varlide.errors import VarlideError
from varlide.media.atomic import Origin
from varlide.media.depth import full_scale

EMBEDDED_LEFT_OUT = "gain map or other embedded pictures left out"


@dataclass(frozen=True)
class Clip:
    """A motion photo's MP4."""

    video: bytes = field(repr=False)
    offset: int
    """Where it was in its file."""
    before: bytes = field(default=b"", repr=False)
    after: bytes = field(default=b"", repr=False)
    """What the phone wrapped it in, up to the end of the file."""
    in_boxes: bool = False
    """Whether that wrapping is for HEIF and AVIF rather than JPEG."""


@dataclass(frozen=True)
class Metadata:
    """What --strip-metadata removes."""

    exif: bytes | None = None
    xmp: bytes | None = None
    iptc: bytes | None = None
    text: tuple[tuple[bytes, bytes], ...] = ()
    """A PNG's text chunks as they were stored: each one's type and data."""
    comments: tuple[bytes, ...] = ()
    """A JPEG's COM segments."""
    clip: Clip | None = None
    """It has a time, a place and voices of its own."""


@dataclass(frozen=True)
class Compression:
    """How a lossy file was compressed, which its result should match."""

    format: str
    subsampling: str = "4:2:0"
    tables: np.ndarray | None = None
    """A JPEG's quantisation steps for luma and chroma, 2×64."""
    size: int = 0
    """The file's bytes, without metadata."""
    mean: float = 0
    """The mean level, from 0 to 1, which later tells whether the picture was brightened."""


@dataclass(frozen=True)
class GainMap:
    """How much brighter an HDR screen shows each pixel. The tuples hold a number for each channel."""

    picture: Picture
    brightness: np.ndarray
    """The luma of the pixels that it was made for, at its own size."""
    base_shape: tuple[int, ...]
    """Their height and width."""
    lowest: tuple[float, ...]
    highest: tuple[float, ...]
    """The gains, in stops, that the map's black and white stand for."""
    gamma: tuple[float, ...]
    sdr_offset: tuple[float, ...]
    hdr_offset: tuple[float, ...]
    headroom: tuple[float, ...]
    """The stops of a screen's headroom at which the map starts to apply, and applies in full."""
    in_base_colours: bool


@dataclass(frozen=True)
class Picture:
    """One picture, page or frame."""

    pixels: np.ndarray
    """H×W×C, upright and gamma-encoded: grey or RGB, then any alpha. uint8, uint16, or float32 in 0..1."""
    icc: bytes | None = None
    """The colour profile. None stands for sRGB."""
    metadata: Metadata = Metadata()
    dpi: tuple[float, float] | None = None
    bits: int | None = None
    """How many bits a sample had in a HEIF or AVIF file."""
    lossless: bool = True
    """Whether the file kept every pixel exactly, so that a WebP should too."""
    duration: float | None = None
    """For a frame of an animation, its time on screen in milliseconds."""
    loops: int = 0
    """How often the animation plays, with 0 for ever."""
    notes: tuple[str, ...] = ()
    """What was converted or left out in reading, for the user to know."""
    orientation: int = 1
    """The EXIF orientation that turned the pixels upright. Writing turns the metadata's regions likewise."""
    compression: Compression | None = None
    gain_map: GainMap | None = None
    """As it was read. Writing fits it to the pixels."""
    origins: tuple[Origin, ...] = ()
    """The files that it came from. Writing never replaces them, and takes their permissions and date."""

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def with_metadata(self, **fields: Any) -> Self:
        return replace(self, metadata=replace(self.metadata, **fields))


def check_size(sizes: Iterable[tuple[int, int]], max_megapixels: float) -> None:
    """Refuse a file by its pages' sizes, before anything is decoded."""
    megapixels = sum(width * height for width, height in sizes) / 1e6
    if megapixels > max_megapixels:
        raise VarlideError(
            f"{megapixels:.4g} megapixels, over the limit of {max_megapixels:g} (see --max-megapixels)"
        )


def grey_if_colourless(picture: Picture) -> Picture:
    """WebP, AVIF and HEIF decoders may hand over grey as three equal channels."""
    pixels = picture.pixels
    has_rgb_profile = picture.icc and picture.icc[16:20] != b"GRAY"
    if has_rgb_profile or pixels.shape[2] < 3 or any((row[:, 1:3] != row[:, :1]).any() for row in pixels):
        return picture
    return replace(picture, pixels=pixels[..., 2:].copy())


def to_depth(pixels: np.ndarray, dtype: type[np.unsignedinteger], white: int | None = None) -> np.ndarray:
    """Round to an integer type, a few rows at a time so that no float copy of the picture is made."""
    scale = (white or full_scale(dtype)) / full_scale(pixels.dtype)
    if pixels.dtype == dtype and scale == 1:
        return np.ascontiguousarray(pixels)
    result = np.empty(pixels.shape, dtype)
    for top in range(0, len(pixels), 32):
        result[top : top + 32] = pixels[top : top + 32] * np.float32(scale) + 0.5
    return result


def rgb_bytes(pixels: np.ndarray) -> np.ndarray:
    return to_depth(pixels[..., [0, 1, 2] if pixels.shape[2] >= 3 else [0, 0, 0]], np.uint8)
