"""A JPEG stream as its segments, and libjpeg's verdict on whether it is damaged."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

import simplejpeg

from varlide.errors import VarlideError

START, END = b"\xff\xd8", b"\xff\xd9"
APP0, APP1, APP2, APP13, APP14, COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE
MAX_SEGMENT = 65533

_SEQUENTIAL_FRAMES, _SCAN = (0xC0, 0xC1), 0xDA
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # not the restart markers, which lie within a scan
# A camera that omits the end marker may also cut the last few 8×8 blocks short. Zeros complete them.
_PADDING = bytes(128)


class Segment(NamedTuple):
    marker: int
    data: bytes
    offset: int = 0
    """Where the data starts in the file that it was read from."""

    def packed(self) -> bytes:
        return bytes([0xFF, self.marker]) + (len(self.data) + 2).to_bytes(2) + self.data

    @property
    def is_metadata(self) -> bool:
        return self.marker >= APP0


@dataclass(frozen=True)
class Jpeg:
    """One picture of a file, without the stray bytes between its header's segments."""

    header: list[Segment]
    """Up to the first scan's own header."""
    scans: bytes
    """The compressed data, without the end marker."""
    end: int
    """Where whatever follows the picture starts."""
    has_end_marker: bool

    @classmethod
    def parse(cls, data: bytes, start: int = 0) -> Self:
        header: list[Segment] = []
        at, scans_start = start + 2, None
        while (found := _MARKER.search(data, at)) and found[0] not in (START, END):
            marker, body = found[0][1], found.end() + 2
            at = found.end() + max(int.from_bytes(data[found.end() : body]), 2)
            if scans_start is None:
                header.append(Segment(marker, data[body:at], body))
                scans_start = at if marker == _SCAN else None
        if scans_start is None:
            raise VarlideError("the file is truncated")
        stop = found.start() if found else len(data)
        closed = data[stop : stop + 2] == END
        return cls(header, data[scans_start:stop], stop + 2 * closed, closed)

    def find(self, marker: int, prefix: bytes = b"") -> list[bytes]:
        """The data of each such segment, after the prefix."""
        return [
            s.data[len(prefix) :] for s in self.header if s.marker == marker and s.data.startswith(prefix)
        ]

    def stream(self, header: list[Segment] | None = None) -> bytes:
        """The picture as a file of its own, with this header or another."""
        padding = _PADDING if self._is_sequential and not self.has_end_marker else b""
        return b"".join([START, *(s.packed() for s in header or self.header), self.scans, padding, END])

    def check(self) -> tuple[str, ...]:
        """Raise if libjpeg warns of damage. Returns a note if it only passed over bytes in the scans.

        libvips loses the warnings about a picture's last rows, which is where a gap in the data shows.
        """
        # libjpeg reports only its first warning, so nothing in the header may cause a harmless one.
        *header, scan = (segment for segment in self.header if not segment.is_metadata)
        if self._is_sequential:
            scan = scan._replace(data=scan.data[:-3] + b"\0\x3f\0")  # unused, and some phones write zeros
        try:
            simplejpeg.decode_jpeg(self.stream([*header, scan]), "GRAY", min_height=1, min_width=1)
        except ValueError as error:
            warning = str(error)
            if "extraneous bytes" in warning:
                note = "stray bytes in the compressed data passed over: look for damage"
                return (note,) if self.has_end_marker else ()
            if warning.startswith(("Corrupt JPEG data", "Premature end")):
                raise VarlideError(f"truncated or damaged ({warning})") from error
            # Anything else, such as rare subsampling, is for the decoder proper to accept or refuse.
        return ()

    @property
    def _is_sequential(self) -> bool:
        return any(segment.marker in _SEQUENTIAL_FRAMES for segment in self.header)
