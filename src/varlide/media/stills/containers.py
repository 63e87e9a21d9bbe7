"""The few facts in PNG, WebP, AVIF and HEIF containers that their decoders do not report."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from varlide.errors import VarlideError
from varlide.media.stills.orientation import ORIENTATIONS, upright

PNG_TEXT = (b"iTXt", b"tEXt", b"zTXt")
_PNG_WANTED = (b"acTL", b"cHRM", b"cICP", b"eXIf", b"gAMA", b"sRGB", *PNG_TEXT)


def png_chunks(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """The colour, animation and metadata chunks. libvips sees none that follow the pixels."""
    with path.open("rb") as file:
        file.seek(8)
        while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
            size, kind = struct.unpack(">I4s", header)
            end = file.tell() + size + 4
            if kind in _PNG_WANTED:
                yield kind, file.read(size)
            file.seek(end)


def webp_is_lossless(path: Path) -> bool:
    """Whether the picture, or an animation's first frame, is stored without loss."""
    with path.open("rb") as file:
        file.seek(12)
        while len(header := file.read(8)) == 8 and not header.startswith((b"VP8 ", b"VP8L")):
            size, kind = int.from_bytes(header[4:], "little"), header[:4]
            file.seek(16 if kind == b"ANMF" else size + size % 2, 1)  # a frame holds chunks of its own
    return header.startswith(b"VP8L")


def check_boxes_are_whole(path: Path) -> None:
    """libheif fills in the missing tiles of a truncated HEIF or AVIF without a word."""
    end, at = path.stat().st_size, 0
    with path.open("rb") as file:
        while len(header := file.read(16)) == 16:
            size, kind, long_size = struct.unpack(">I4sQ", header)
            at += max(long_size if size == 1 else size or end - at, 8)
            if at > end and kind in (b"meta", b"mdat"):  # some phones append data that is no box
                raise VarlideError("the file is truncated")
            file.seek(min(at, end))


def box_spans(data: bytes | memoryview, at: int = 0) -> Iterator[tuple[bytes, int, int]]:
    """Each box's type, and where its content starts and ends."""
    while at + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        header, size = (
            (16, int.from_bytes(data[at + 8 : at + 16])) if size == 1 else (8, size or len(data) - at)
        )
        yield kind, at + header, at + max(header, size)
        at += max(header, size)


@dataclass(frozen=True)
class PrimaryItem:
    """The properties of a HEIF's or AVIF's main picture. A gain map in the same file has others."""

    properties: list[tuple[bytes, memoryview]]
    has_gain_map: bool

    @classmethod
    def parse(cls, data: bytes) -> Self:
        boxes = next((body[4:] for kind, body in _boxes(memoryview(data)) if kind == b"meta"), None)
        if boxes is None or b"pitm" not in (meta := dict(_boxes(boxes))):  # an animation needs no still
            return cls([], has_gain_map=False)
        item_properties = dict(_boxes(meta[b"iprp"]))
        properties = list(_boxes(item_properties[b"ipco"]))
        indices = _associations(item_properties[b"ipma"], int.from_bytes(meta[b"pitm"][4:]))
        return cls([properties[index - 1] for index in indices], b"tmap" in bytes(meta[b"iinf"]))

    @property
    def code_points(self) -> tuple[int, int] | None:
        """The primaries and the transfer."""
        for kind, body in self.properties:
            if kind == b"colr" and body[:4] == b"nclx":
                return int.from_bytes(body[4:6]), int.from_bytes(body[6:8])
        return None

    @property
    def av1_subsampling(self) -> str:
        return {3: "4:2:0", 2: "4:2:2"}.get(self._av1_flags >> 2 & 3, "4:4:4")

    @property
    def av1_is_deep(self) -> bool:
        return bool(self._av1_flags & 0x40)

    @property
    def _av1_flags(self) -> int:
        """A grid has no configuration of its own, and counts as 8 bits with 4:2:0."""
        return next((body[2] for kind, body in self.properties if kind == b"av1C"), 0b1100)

    @property
    def orientation(self) -> int:
        """The EXIF orientation that equals the rotation and mirroring which the decoder applies."""
        shown = stored = np.arange(4).reshape(2, 2)
        for kind, body in self.properties:
            if kind == b"irot":
                shown = np.rot90(shown, body[0] & 3)
            elif kind == b"imir":
                shown = np.flip(shown, axis=body[0] & 1)
        return next(turn for turn in ORIENTATIONS if np.array_equal(upright(stored, turn), shown))


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    return ((kind, data[start:end]) for kind, start, end in box_spans(data))


def _associations(ipma: memoryview, item: int) -> list[int]:
    """An item's properties, counted from 1 (ISO/IEC 23008-12, 9.3)."""
    id_size, index_size = (4 if ipma[0] else 2), 1 + ipma[3] % 2
    at = 8
    while at < len(ipma):
        start = at + id_size + 1
        end = start + ipma[start - 1] * index_size
        if int.from_bytes(ipma[at : at + id_size]) == item:
            essential = 1 << (8 * index_size - 1)
            indices = (
                int.from_bytes(ipma[i : i + index_size]) % essential for i in range(start, end, index_size)
            )
            return [index for index in indices if index]
        at = end
    return []
