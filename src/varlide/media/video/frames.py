"""A clip's frames as upright RGB pixels and back, with its colour tags and geometry."""

import struct
from dataclasses import dataclass, replace
from typing import Self

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ChromaLocation, ColorRange, Interpolation

# Float keeps the shadow steps that 8-bit RGB would merge before they are brightened.
_RGB = "gbrpf32le"
_EXACT = (
    Interpolation.BICUBIC
    | Interpolation.ACCURATE_RND
    | Interpolation.FULL_CHR_H_INT
    | Interpolation.FULL_CHR_H_INP
)
# Matrix codes of ITU-T H.273.
_BT709, _UNSPECIFIED, _BT601 = 1, 2, 6


@dataclass(frozen=True)
class FrameFormat:
    """How the frames of one clip are stored."""

    frames: int
    sizes: frozenset[tuple[int, int]]
    """The widths and heights of its frames, once cropped."""
    crop: tuple[int, ...]
    """The rows and columns that players hide: top, bottom, left and right."""
    pixel_aspect: av.AVRational
    quarter_turns: int
    display_matrix: list[int] | None
    interlaced: bool
    bits: int
    chroma: str
    chroma_location: int
    matrix: int
    range: int
    primaries: int
    transfer: int

    @classmethod
    def of(cls, frame: av.VideoFrame, video: av.VideoStream) -> Self:
        """As the first frame tells it. Follow with `including` for every frame."""
        display = frame.side_data.get("DISPLAYMATRIX")
        is_rgb = frame.format.is_rgb or frame.format.has_palette
        return cls(
            frames=0,
            sizes=frozenset(),
            crop=struct.unpack("<4I", video.codec_context.coded_side_data.get("frame_cropping", bytes(16))),
            pixel_aspect=video.sample_aspect_ratio,
            quarter_turns=round(frame.rotation / 90),
            display_matrix=np.frombuffer(bytes(display), np.int32).tolist() if display else None,
            interlaced=False,
            bits=max(frame.format.components[0].bits, 8),
            chroma="444" if is_rgb else _chroma_sampling(frame),
            chroma_location=frame.chroma_location or ChromaLocation.LEFT,
            matrix=_BT709 if is_rgb else frame.colorspace,
            range=ColorRange.MPEG if is_rgb else frame.color_range,
            primaries=frame.color_primaries,
            transfer=frame.color_trc,
        )

    def including(self, frame: av.VideoFrame) -> Self:
        top, bottom, left, right = self.crop
        size = frame.width - left - right, frame.height - top - bottom
        interlaced = self.interlaced or frame.interlaced_frame
        return replace(self, frames=self.frames + 1, sizes=self.sizes | {size}, interlaced=interlaced)

    @property
    def size(self) -> tuple[int, int]:
        """The smallest that holds every frame."""
        return max(width for width, _ in self.sizes), max(height for _, height in self.sizes)

    def to_pixels(self, frame: av.VideoFrame) -> np.ndarray:
        """Upright float32 RGB in 0..1, still in the clip's own transfer curve and primaries."""
        if frame.colorspace == _UNSPECIFIED:
            frame.colorspace = self._shown_matrix
        frame.chroma_location = frame.chroma_location or self.chroma_location
        top, bottom, left, right = self.crop
        rgb = frame.to_ndarray(format=_RGB, interpolation=_EXACT)
        shown = rgb[top : frame.height - bottom, left : frame.width - right]
        return np.ascontiguousarray(np.rot90(shown, self.quarter_turns))

    def to_frame(self, pixels: np.ndarray, encoder: av.VideoCodecContext) -> av.VideoFrame:
        stored = _letterboxed(np.rot90(pixels, -self.quarter_turns), *self.size)
        if stored.shape[:2] != (encoder.height, encoder.width):
            odd = (0, encoder.height - stored.shape[0]), (0, encoder.width - stored.shape[1]), (0, 0)
            stored = np.pad(stored, odd, "edge")
        frame = _rgb_frame(stored)
        # The converted frame inherits these tags, which choose the matrix and where colour is sampled.
        frame.colorspace, frame.chroma_location = self._shown_matrix, self.chroma_location
        result = av.VideoFrame(encoder.width, encoder.height, encoder.pix_fmt or "")
        deep = frame.reformat(
            format=f"{result.format.name[: len('yuv420p')]}16le",
            src_color_range=ColorRange.JPEG,
            dst_color_range=self.range or ColorRange.MPEG,
            interpolation=_EXACT,
        )
        # swscale's own rounding is biased by up to half a code value, which turns grey towards green.
        bits = result.format.components[0].bits
        top, step = 2**bits - 1, 2.0 ** (bits - 16)
        scales = top / 65535 if self.range == ColorRange.JPEG else step, step, step
        for fine, plane, scale in zip(deep.planes, result.planes, scales, strict=True):
            _samples(plane, bits)[:] = np.rint(_samples(fine, 16) * np.float32(scale)).clip(0, top)
        result.colorspace, result.color_range = deep.colorspace, deep.color_range
        return result

    @property
    def _shown_matrix(self) -> int:
        """The tagged matrix, or the one that players assume for an untagged clip of this size."""
        if self.matrix != _UNSPECIFIED:
            return self.matrix
        width, height = self.size
        return _BT709 if width >= 1280 or height > 576 else _BT601


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    return _rgb_frame(pixels).to_ndarray(width=width, height=height, interpolation=_EXACT)


def _rgb_frame(pixels: np.ndarray) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format=_RGB)


def _samples(plane: VideoPlane, bits: int) -> np.ndarray:
    rows = np.frombuffer(memoryview(plane), np.uint8 if bits == 8 else "<u2").reshape(plane.height, -1)
    return rows[:, : plane.width]


def _letterboxed(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    scale = min(height / pixels.shape[0], width / pixels.shape[1])
    rows, columns = (round(side * scale) for side in pixels.shape[:2])
    top, left = (height - rows) // 2, (width - columns) // 2
    bars = (top, height - rows - top), (left, width - columns - left), (0, 0)
    return np.pad(resized(pixels, columns, rows), bars)


def _chroma_sampling(frame: av.VideoFrame) -> str:
    if len(frame.format.components) < 3 or frame.format.chroma_height() < frame.height:
        return "420"
    return "422" if frame.format.chroma_width() < frame.width else "444"
