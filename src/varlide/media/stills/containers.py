"""The few facts in PNG, WebP, AVIF and HEIF containers that their decoders do not report."""

import struct
from collections.abc import Iterator
from pathlib import Path

from varlide.errors import VarlideError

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


def avif_code_points(path: Path) -> tuple[int, int] | None:
    """The primaries and transfer of the primary item. A gain map in the same file has others."""
    meta = dict(_boxes(dict(_boxes(memoryview(path.read_bytes())))[b"meta"][4:]))
    primary = int.from_bytes(meta[b"pitm"][4:])
    item_properties = dict(_boxes(meta[b"iprp"]))
    properties = list(_boxes(item_properties[b"ipco"]))
    for index in _associations(item_properties[b"ipma"], primary):
        kind, body = properties[index - 1]
        if kind == b"colr" and body[:4] == b"nclx":
            return int.from_bytes(body[4:6]), int.from_bytes(body[6:8])
    return None


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        size, kind = struct.unpack_from(">I4s", data)
        start, end = (16, int.from_bytes(data[8:16])) if size == 1 else (8, size or len(data))
        yield kind, data[start:end]
        data = data[max(start, end) :]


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
