"""Removing from EXIF, XMP and IPTC what no longer describes a restored, upright picture."""

import re
import struct
from contextlib import suppress
from dataclasses import replace

from PIL.ExifTags import IFD, Base

from varlide.media.picture import Metadata

EXIF_HEADER = b"Exif\0\0"
XMP_KEYWORD = b"XML:com.adobe.xmp\0"  # of a PNG's text chunk

_STALE_XMP = (
    rb"tiff:(?:Orientation|ImageWidth|ImageLength)|exif:Pixel[XY]Dimension|(?:xmp|xap):Thumbnails"
    rb"|(?:hdrgm|HDRGainMap|apdi|GImage|GDepth):\w+|G?Container:Directory|xmpNote:HasExtendedXMP"
    rb"|G?Camera:(?:MotionPhoto|MicroVideo)\w*"
)
_STALE_ATTRIBUTE = re.compile(rb"""\s(?:%s)\s*=\s*(?:"[^"]*"|'[^']*')""" % _STALE_XMP)
_STALE_ELEMENT = re.compile(rb"<(%s)(?=[\s/>])(?:[^>]*/>|.*?</\1\s*>)" % _STALE_XMP, re.DOTALL)


def refreshed(metadata: Metadata, width: int, height: int) -> Metadata:
    """The metadata for upright pixels of this size, without thumbnails or pointers to gain maps."""
    exif, xmp, iptc = metadata.exif, metadata.xmp, metadata.iptc
    return replace(
        metadata,
        exif=exif and _refresh_exif(exif, width, height),
        xmp=xmp and _STALE_ELEMENT.sub(b"", _STALE_ATTRIBUTE.sub(b"", xmp.rstrip(b"\0"))),
        iptc=iptc and _iptc_records(iptc),
    )


def photoshop_resource(iptc: bytes) -> bytes:
    """IPTC records as a JPEG holds them."""
    return (
        b"Photoshop 3.0\0" + struct.pack(">4sH2xI", b"8BIM", 0x0404, len(iptc)) + iptc + bytes(len(iptc) % 2)
    )


def _iptc_records(data: bytes) -> bytes | None:
    """Only the records: Photoshop's other resources include a thumbnail."""
    if not data.startswith(b"Photoshop 3.0\0"):
        return data
    at = 14
    while data[at : at + 4] == b"8BIM" and at + 12 <= len(data):
        start = at + 6 + (data[at + 6] + 2) // 2 * 2 + 4  # past a name that is padded to an even length
        size = int.from_bytes(data[start - 4 : start])
        if data[at + 4 : at + 6] == b"\4\4":
            return data[start : start + size]
        at = start + size + size % 2
    return None


def _refresh_exif(exif: bytes, width: int, height: int) -> bytes | None:
    """Edit in place. Rewriting would move the maker's notes, which hold absolute offsets."""
    data = bytearray(exif.removeprefix(EXIF_HEADER))
    if not data.startswith((b"II*\0", b"MM\0*")):
        return None
    order = "<" if data.startswith(b"II") else ">"

    def number(at: int, code: str = "I") -> int:
        return struct.unpack_from(order + code, data, at)[0]

    def directory(pointer: int) -> tuple[dict[int, int], int]:
        """Where each tag's value is, and where the pointer to the next directory is."""
        start = number(pointer) + 2
        end = start + 12 * number(start - 2, "H")
        return {number(at, "H"): at + 8 for at in range(start, end, 12)}, end

    def store(tags: dict[int, int], values: dict[int, int]) -> None:
        for tag in tags.keys() & values.keys():
            kind, code = (3, "H2x") if values[tag] < 1 << 16 else (4, "I")
            struct.pack_into(f"{order}HI{code}", data, tags[tag] - 6, kind, 1, values[tag])

    # Editors leave pointers that lead nowhere. The rest of such a block is still worth keeping.
    with suppress(struct.error):
        main, link = directory(4)
        store(main, {Base.Orientation: 1, Base.ImageWidth: width, Base.ImageLength: height})
        with suppress(struct.error, KeyError):
            store(directory(main[IFD.Exif])[0], {Base.ExifImageWidth: width, Base.ExifImageHeight: height})
        with suppress(struct.error, KeyError):
            thumbnail = directory(link)[0] if number(link) else {}
            start, size = number(thumbnail[Base.JpegIFOffset]), number(thumbnail[Base.JpegIFByteCount])
            if data[start : start + 2] == b"\xff\xd8":
                data[start : start + size] = b"" if start + size >= len(data) else bytes(size)
        struct.pack_into("I", data, link, 0)
    return EXIF_HEADER + data
