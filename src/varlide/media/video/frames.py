"""A clip's frames as upright RGB pixels and back, with its colour tags and geometry."""

from dataclasses import dataclass
from typing import Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation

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
    """How the frames of one clip are stored, and so how its result is."""

    width: int
    height: int
    pixel_aspect: av.AVRational
    quarter_turns: int
    display_matrix: list[int] | None
    interlaced: bool
    deep: bool
    chroma: str
    matrix: int
    range: int
    primaries: int
    transfer: int

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_aspect: av.AVRational) -> Self:
        display = frame.side_data.get("DISPLAYMATRIX")
        is_rgb = frame.format.is_rgb or frame.format.has_palette
        return cls(
            width=frame.width,
            height=frame.height,
            pixel_aspect=pixel_aspect,
            quarter_turns=round(frame.rotation / 90),
            display_matrix=np.frombuffer(bytes(display), np.int32).tolist() if display else None,
            interlaced=frame.interlaced_frame,
            deep=frame.format.components[0].bits > 8,
            chroma=_chroma_sampling(frame),
            matrix=_BT709 if is_rgb else frame.colorspace,
            range=ColorRange.MPEG if is_rgb else frame.color_range,
            primaries=frame.color_primaries,
            transfer=frame.color_trc,
        )

    @property
    def pixel_format(self) -> str:
        return f"yuv{self.chroma}p{'10le' if self.deep else ''}"

    def to_pixels(self, frame: av.VideoFrame) -> np.ndarray:
        """Upright float32 RGB in 0..1, still in the clip's own transfer curve and primaries."""
        if frame.colorspace == _UNSPECIFIED:
            frame.colorspace = self._shown_matrix
        rgb = frame.to_ndarray(width=self.width, height=self.height, format=_RGB, interpolation=_EXACT)
        return np.ascontiguousarray(np.rot90(rgb, self.quarter_turns))

    def to_frame(self, pixels: np.ndarray) -> av.VideoFrame:
        stored = np.ascontiguousarray(np.rot90(pixels, -self.quarter_turns))
        frame = av.VideoFrame.from_ndarray(stored, format=_RGB)
        # The converted frame inherits this tag, and the tag chooses the matrix.
        frame.colorspace = self._shown_matrix
        return frame.reformat(
            format=self.pixel_format,
            src_color_range=ColorRange.JPEG,
            dst_color_range=self.range or ColorRange.MPEG,
            interpolation=_EXACT,
        )

    @property
    def _shown_matrix(self) -> int:
        """The tagged matrix, or the one that players assume for an untagged clip of this size."""
        if self.matrix != _UNSPECIFIED:
            return self.matrix
        return _BT709 if self.width >= 1280 or self.height > 576 else _BT601


def _chroma_sampling(frame: av.VideoFrame) -> str:
    # The encoders cannot halve an odd side.
    if frame.width % 2 or frame.height % 2 or frame.format.is_rgb or frame.format.has_palette:
        return "444"
    if len(frame.format.components) < 3 or frame.format.chroma_height() < frame.height:
        return "420"
    return "422" if frame.format.chroma_width() < frame.width else "444"
