"""Removing from EXIF, XMP and IPTC what no longer describes a restored, upright picture."""

import re
import struct
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base

from varlide.media.picture import EMBEDDED_LEFT_OUT, Metadata, Picture
from varlide.media.stills import motion, xmp
from varlide.media.stills.orientation import ORIENTATIONS, transposes, upright_box
from varlide.media.stills.regions import OTHER_REGIONS, with_upright_regions

EXIF_HEADER = b"Exif\0\0"
XMP_KEYWORD = b"XML:com.adobe.xmp\0"  # of a PNG's text chunk
XMP_HEADER, XMP_EXTENSION_HEADER = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
PHOTOSHOP_HEADER = b"Photoshop 3.0\0"
PATHS_LEFT_OUT = "Photoshop's paths left out"

_STALE_XMP = (
    rb"tiff:(?:Orientation|ImageWidth|ImageLength)|exif:Pixel[XY]Dimension|(?:xmp|xap):Thumbnails"
    rb"|(?:hdrgm|HDRGainMap|apdi|GImage|GDepth|Device):\w+|G?Container:Directory|xmpNote:HasExtendedXMP"
    rb"|G?Camera:(?:MotionPhoto|MotionPhotoVersion|MicroVideoOffset)"
)
_ABOUT_THE_CLIP = rb"G?Camera:(?:MotionPhoto|MicroVideo)\w*"
_IPTC_RESOURCE, _PATH_RESOURCES = 0x0404, range(0x07D0, 0x0BB7)
_SUBJECT_AREA, _SUBJECT_LOCATION = 0x9214, 0xA214


def refreshed(metadata: Metadata, width: int, height: int, orientation: int = 1) -> Metadata:
    """The metadata for pixels of this size, turned upright by this orientation, without thumbnails.

    The pointers to a gain map and a clip go too. Whoever writes those adds new ones.
    """
    exif, packet, iptc = metadata.exif, metadata.xmp, metadata.iptc
    if packet:
        stale = [_STALE_XMP, *[_ABOUT_THE_CLIP] * (not metadata.clip), *[OTHER_REGIONS] * (orientation != 1)]
        packet = with_upright_regions(
            xmp.without(packet.rstrip(b"\0"), b"|".join(stale)), orientation, width, height
        )
    if iptc and iptc.startswith(PHOTOSHOP_HEADER):  # whose other resources include a thumbnail
        iptc = _photoshop_resources(iptc).get(_IPTC_RESOURCE)
    return replace(
        metadata, exif=exif and _refresh_exif(exif, width, height, orientation), xmp=packet, iptc=iptc
    )


def stale_notes(picture: Picture) -> list[str]:
    """What `refreshed` will remove that is more than a thumbnail or a pointer."""
    metadata = picture.metadata
    packet = metadata.xmp or b""
    found = {
        EMBEDDED_LEFT_OUT: re.search(rb"G(?:Image|Depth):Data", packet),
        motion.LEFT_OUT: motion.is_declared(packet) and not metadata.clip,
        "IPTC's or ACDSee's regions left out": picture.orientation != 1 and re.search(OTHER_REGIONS, packet),
        PATHS_LEFT_OUT: has_paths(metadata.iptc or b""),
    }
    return [note for note, applies in found.items() if applies and note not in picture.notes]


def has_paths(resources: bytes) -> bool:
    return any(number in _PATH_RESOURCES for number in _photoshop_resources(resources))


def iptc_resource(iptc: bytes) -> bytes:
    """IPTC records as a JPEG holds them."""
    return struct.pack(">4sH2xI", b"8BIM", _IPTC_RESOURCE, len(iptc)) + iptc + bytes(len(iptc) % 2)


def exif_orientation(exif: bytes | None) -> int:
    found = _exif_tag(exif, Base.Orientation)
    return int(found) if found in ORIENTATIONS else 1


def has_maker_notes(exif: bytes | None) -> bool:
    return bool(_exif_tag(exif, Base.MakerNote))


def _exif_tag(exif: bytes | None, tag: int) -> Any:
    tags = Image.Exif()
    with suppress(SyntaxError, struct.error):  # damaged EXIF must not cost the picture
        tags.load(exif or b"")
        return tags[tag] if tag in tags else tags.get_ifd(IFD.Exif).get(tag)
    return None


def _photoshop_resources(data: bytes) -> dict[int, bytes]:
    at, resources = len(PHOTOSHOP_HEADER), {}
    while data[at : at + 4] == b"8BIM" and at + 12 <= len(data):
        start = at + 6 + (data[at + 6] + 2) // 2 * 2 + 4  # past a name that is padded to an even length
        size = int.from_bytes(data[start - 4 : start])
        resources[int.from_bytes(data[at + 4 : at + 6])] = data[start : start + size]
        at = start + size + size % 2
    return resources


def _refresh_exif(exif: bytes, width: int, height: int, orientation: int) -> bytes | None:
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

    def turn(at: int) -> None:
        """Turn a subject's x and y, which a diameter, or a width and a height, may follow."""
        count = number(at - 4)
        if number(at - 6, "H") == 3 and count in (2, 3, 4):
            at = number(at) if count > 2 else at
            x, y, *size = struct.unpack_from(f"{order}{count}H", data, at)
            across, down = (height, width) if transposes(orientation) else (width, height)
            x, y, _, _ = upright_box(min(x / across, 1), min(y / down, 1), 0, 0, orientation)
            size = size[::-1] if transposes(orientation) else size
            struct.pack_into(f"{order}{count}H", data, at, round(x * width), round(y * height), *size)

    # Editors leave pointers that lead nowhere. The rest of such a block is still worth keeping.
    with suppress(struct.error):
        main, link = directory(4)
        store(main, {Base.Orientation: 1, Base.ImageWidth: width, Base.ImageLength: height})
        with suppress(struct.error, KeyError):
            shot = directory(main[IFD.Exif])[0]
            store(shot, {Base.ExifImageWidth: width, Base.ExifImageHeight: height})
            for tag in shot.keys() & {_SUBJECT_AREA, _SUBJECT_LOCATION} if orientation != 1 else ():
                turn(shot[tag])
        with suppress(struct.error, KeyError):
            thumbnail = directory(link)[0] if number(link) else {}
            start, size = number(thumbnail[Base.JpegIFOffset]), number(thumbnail[Base.JpegIFByteCount])
            if data[start : start + 2] == b"\xff\xd8":
                data[start : start + size] = b"" if start + size >= len(data) else bytes(size)
        struct.pack_into("I", data, link, 0)
    return EXIF_HEADER + data
