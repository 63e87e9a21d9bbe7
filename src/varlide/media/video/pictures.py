"""A short clip's frames as SDR photos, the way a player shows them."""

import re
from collections.abc import Generator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import av
import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from varlide.errors import VarlideError
from varlide.media.colour.spaces import from_code_points
from varlide.media.picture import Metadata, Picture, to_depth
from varlide.media.stills.metadata import EXIF_HEADER
from varlide.media.video.frames import resized
from varlide.media.video.source import decode_frames, deinterlace, open_clip, read_format, read_timeline

_MOST_FRAMES = 600


class ClipPictures:
    """Reading on is quick. Going back decodes the clip from its start."""

    def __init__(self, path: Path, max_megapixels: float) -> None:
        if (count := read_timeline(path, max_megapixels).frames) > _MOST_FRAMES:
            raise VarlideError(
                f"{path}: has {count} frames, and a merge takes a clip of up to {_MOST_FRAMES}"
            )
        self._path, self._stored = path, read_format(path, max_megapixels)
        with open_clip(path) as (clip, _):
            self._metadata = _photo_metadata(clip.metadata)
        self._frames, self._next = self._decode(), 0

    def __len__(self) -> int:
        return self._stored.frames

    def __getitem__(self, number: int) -> Picture:
        if number < self._next:
            self.close()
            self._frames, self._next = self._decode(), 0
        for _ in range(number + 1 - self._next):
            frame = next(self._frames)
        self._next = number + 1
        stored = self._stored
        pixels = to_depth(self._as_shown(stored.to_pixels(frame).clip(0, 1)), np.uint16)
        picture = Picture(pixels, metadata=self._metadata, lossless=False)
        return from_code_points(picture, stored.primaries, stored.transfer)

    def close(self) -> None:
        self._frames.close()

    def _decode(self) -> Generator[av.VideoFrame]:
        with open_clip(self._path) as (clip, video):
            frames = decode_frames(self._path, clip.demux(video))
            yield from deinterlace(frames) if self._stored.interlaced else frames

    def _as_shown(self, upright: np.ndarray) -> np.ndarray:
        """With square pixels, and mirrored if the clip says so."""
        pixels = np.rot90(upright, -self._stored.quarter_turns)
        if (aspect := float(self._stored.pixel_aspect or 1)) != 1:
            pixels = resized(pixels, round(pixels.shape[1] * aspect), pixels.shape[0]).clip(0, 1)
        # The display matrix takes (x, y) to (a x + c y, b x + d y).
        a, b, _, c, d, *_ = self._stored.display_matrix or (1, 0, 0, 0, 1)
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return pixels[:: 1 if d >= 0 else -1, :: 1 if a >= 0 else -1]


def _photo_metadata(clip_tags: dict[str, str]) -> Metadata:
    """The date, place and camera as EXIF."""
    tags = {
        re.sub(r"com\.(apple\.quicktime|android)\.", "", key.lower()): value
        for key, value in clip_tags.items()
    }
    exif = Image.Exif()
    for tag, value in (
        (Base.Make, tags.get("make") or tags.get("manufacturer")),
        (Base.Model, tags.get("model")),
    ):
        if value:
            exif[tag] = value
    with suppress(ValueError):
        # FFmpeg joins the values of a tag that is stored twice.
        dates = tags.get("creationdate") or tags.get("creation_time", "")
        taken = datetime.fromisoformat(dates.partition(";")[0])
        exif[IFD.Exif] = {Base.DateTimeOriginal: f"{taken:%Y:%m:%d %H:%M:%S}"}
        if offset := f"{taken:%z}":
            exif[IFD.Exif][Base.OffsetTimeOriginal] = f"{offset[:3]}:{offset[3:]}"
    place = tags.get("location.iso6709") or tags.get("location", "")
    if match := re.match(r"([+-])(\d{1,2}(?:\.\d+)?)([+-])(\d{1,3}(?:\.\d+)?)(?!\d)", place):
        exif[IFD.GPSInfo] = {
            GPS.GPSVersionID: b"\2\3\0\0",
            GPS.GPSLatitudeRef: "N" if match[1] == "+" else "S",
            GPS.GPSLatitude: _sexagesimal(float(match[2])),
            GPS.GPSLongitudeRef: "E" if match[3] == "+" else "W",
            GPS.GPSLongitude: _sexagesimal(float(match[4])),
        }
    xmp = tags.get("xmp", "").encode(errors="surrogateescape")
    return Metadata(exif=exif.tobytes().removeprefix(EXIF_HEADER) if exif else None, xmp=xmp or None)


def _sexagesimal(degrees: float) -> tuple[float, ...]:
    minutes, seconds = divmod(round(degrees * 3600, 4), 60)
    return *divmod(minutes, 60), round(seconds, 4)
