"""Carry an MP4's or MOV's own metadata boxes into its result.

FFmpeg drops some (Android's place, XMP, the 360° flags), and moves others to where phones do not look.
"""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_SPHERICAL = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")
# The projection, the stereo layout, and the display and room that an HDR clip was made for.
_VIEWING = (b"sv3d", b"st3d", b"mdcv", b"amve")
_TO_SAMPLE_ENTRY = (b"mdia", b"minf", b"stbl", b"stsd")
# The bytes that precede the boxes inside a sample description, and inside its entry for a picture.
_STSD_FIELDS, _ENTRY_FIELDS = 8, 78

Box = tuple[bytes, bytes]
"""A type and its content."""


@dataclass(frozen=True)
class Boxes:
    """What goes into the file, its movie, its video track and that track's sample entry."""

    file: list[Box]
    movie: list[Box]
    track: list[Box]
    entry: list[Box]
    has_unknown: bool = False

    @classmethod
    def read(cls, path: Path, strip_metadata: bool) -> Self:
        with path.open("rb") as file:
            top = [
                (kind, file.read(size)) for kind, size in _walk(file) if kind in (b"moov", b"meta", b"uuid")
            ]
        movie = _split(_find(top, b"moov"))
        tracks = (_split(body) for kind, body in movie if kind == b"trak")
        track = next((boxes for boxes in tracks if _find(boxes, b"mdia", b"hdlr")[8:12] == b"vide"), [])
        entries = _split(_find(track, *_TO_SAMPLE_ENTRY)[_STSD_FIELDS:])[:1]
        entry = [box for _, body in entries for box in _split(body[_ENTRY_FIELDS:]) if box[0] in _VIEWING]
        sphere = [body for kind, body in track if kind == b"uuid" and body.startswith(_SPHERICAL)]
        if strip_metadata:
            undated = (re.sub(rb"(?s)<(\w+:Timestamp)>.*?</\1>", b"", body) for body in sphere)
            return cls([], [], [(b"uuid", body) for body in undated], entry)
        return cls(
            [(kind, body) for kind, body in top if kind == b"meta" or body.startswith(_XMP)],
            [box for box in movie if box[0] in (b"udta", b"meta")],
            [box for box in track if box[0] == b"meta"] + [(b"uuid", body) for body in sphere],
            entry,
            has_unknown=any(kind == b"uuid" and not body.startswith(_XMP) for kind, body in top + movie),
        )

    @property
    def placeholder(self) -> dict[str, str]:
        """A tag for the muxer to write. The boxes take its room, so no sample moves in the file."""
        return {"comment": " " * (len(_join(self.file + self.movie + self.track + self.entry)) + 8)}

    def write(self, path: Path) -> None:
        """Replace the tags of a file that was written with the placeholder, and with its video first."""
        with path.open("rb+") as file:
            size = next(size for kind, size in _walk(file) if kind == b"moov")
            start = file.tell() - 8
            movie = [box for box in _split(file.read(size)) if box[0] != b"udta"]
            at = [kind for kind, _ in movie].index(b"trak")
            movie[at] = b"trak", self._with_entry(movie[at][1], _TO_SAMPLE_ENTRY) + _join(self.track)
            new = _join([(b"moov", _join(movie + self.movie)), *self.file])
            file.seek(start)
            file.write(new + _join([(b"free", bytes(size - len(new)))]))

    def _with_entry(self, content: bytes, path: tuple[bytes, ...]) -> bytes:
        if not path:
            ((kind, entry),) = _split(content[_STSD_FIELDS:])
            inner = _join(_split(entry[_ENTRY_FIELDS:]) + self.entry)
            return content[:_STSD_FIELDS] + _join([(kind, entry[:_ENTRY_FIELDS] + inner)])
        return _join(
            [
                (kind, self._with_entry(body, path[1:]) if kind == path[0] else body)
                for kind, body in _split(content)
            ]
        )


def _walk(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each box's type and size, with the file at its content. Ends at bytes that are no box."""
    end, at = file.seek(0, io.SEEK_END), 0
    while at + 8 <= end:
        file.seek(at)
        size, kind = struct.unpack(">I4s", file.read(8))
        at += int.from_bytes(file.read(8)) if size == 1 else size or end - at
        if not file.tell() <= at <= end:
            return
        yield kind, at - file.tell()


def _split(content: bytes) -> list[Box]:
    file = io.BytesIO(content)
    return [(kind, file.read(size)) for kind, size in _walk(file)]


def _join(boxes: list[Box]) -> bytes:
    return b"".join(struct.pack(">I4s", len(body) + 8, kind) + body for kind, body in boxes)


def _find(boxes: list[Box], kind: bytes, *inner: bytes) -> bytes:
    content = next((body for found, body in boxes if found == kind), b"")
    return _find(_split(content), *inner) if inner else content
