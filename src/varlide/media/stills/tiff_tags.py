"""EXIF in TIFF structures, which libvips neither reads nor writes. Most RAW files are such structures too."""

import io
import struct
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from varlide.errors import VarlideError
from varlide.media.picture import Metadata, Picture
from varlide.media.stills.metadata import EXIF_HEADER

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

Tags = dict[int, Any]

# The tags of a main directory that describe the photo rather than how its pixels are stored.
_DESCRIPTIVE = {
    *(Base.DocumentName, Base.ImageDescription, Base.Make, Base.Model, Base.PageName, Base.Software),
    *(Base.DateTime, Base.DateTimeOriginal, Base.Artist, Base.Copyright, Base.Rating, Base.RatingPercent),
    *(Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject, IFD.Exif, IFD.GPSInfo),
}
_NESTED: dict[int | None, tuple[int, ...]] = {None: (IFD.Exif, IFD.GPSInfo), IFD.Exif: (IFD.Interop,)}
_BYTE, _UNDEFINED = 1, 7


def read_directories(file: IO[bytes]) -> Iterator[Tags]:
    """Each page's tags, with the EXIF and GPS directories nested in them."""
    header = file.read(8)
    if header.startswith(b"MM\0+"):  # Pillow cannot parse a big-endian BigTIFF
        return
    if header.startswith(b"II+"):
        header += file.read(8)

    def load(offset: int, group: int | None = None) -> tuple[Tags, int]:
        directory = Directory(header, group=group)
        file.seek(offset)
        directory.load(file)
        # Pillow decodes text as Latin-1 and would write "?" for each byte beyond ASCII.
        tags = {
            tag: value.encode("latin-1") if isinstance(value, str) and not value.isascii() else value
            for tag, value in directory.items()
        }
        for nested in _NESTED.get(group, ()):
            if isinstance(pointer := tags.pop(nested, None), int) and (found := load(pointer, nested)[0]):
                tags[nested] = found
        return tags, directory.next

    offset, seen = Directory(header).next, set()
    while offset and offset not in seen:
        seen.add(offset)
        tags, offset = load(offset)
        yield tags


def check_pages_are_whole(directories: list[Tags], file_size: int) -> None:
    """libvips takes missing tiles as black, and missing pages as the end."""
    for tags in directories:
        starts = tags.get(Base.TileOffsets) or tags.get(Base.StripOffsets)
        sizes = tags.get(Base.TileByteCounts) or tags.get(Base.StripByteCounts) or 0
        if not starts or np.add(starts, sizes).max() > file_size:
            raise VarlideError("the file is truncated")


def metadata_from(tags: Tags) -> Metadata:
    """The EXIF and XMP of a directory, as other formats hold them."""
    exif = Image.Exif()
    exif.update(_descriptive(tags))
    # It points into the file that it came from, and in a RAW file it holds previews.
    exif.get(IFD.Exif, {}).pop(Base.MakerNote, None)
    xmp = tags.get(Base.XMLPacket)
    return Metadata(exif=exif.tobytes() if exif else None, xmp=xmp.encode() if isinstance(xmp, str) else xmp)


def join_pages(pages: list[tuple[bytes, Picture]]) -> bytes:
    """One TIFF from single-page TIFFs, each under a new directory that adds its picture's metadata."""
    header = pages[0][0][:4]
    order = "<" if header.startswith(b"II") else ">"
    parts, offset = [header + struct.pack(order + "I", 8)], 8
    for number, (encoded, picture) in enumerate(pages, 1):
        directory = Directory(parts[0])
        directory.update(next(read_directories(io.BytesIO(encoded))))
        metadata = picture.metadata
        if metadata.exif:
            exif = io.BytesIO(metadata.exif.removeprefix(EXIF_HEADER))
            directory.update(_descriptive(next(read_directories(exif), {})))
        for tag, kind, data in (
            (Base.XMLPacket, _BYTE, metadata.xmp),
            (Base.IPTCNAA, _UNDEFINED, metadata.iptc),
        ):
            if data:
                directory.tagtype[tag] = kind
                directory[tag] = data
        # Pillow counts strip offsets from the directory's end, which is where the whole page goes.
        table = bytearray(directory.tobytes(offset))
        padding = bytes(len(encoded) % 2)
        offset += len(table) + len(encoded) + len(padding)
        if number < len(pages):
            struct.pack_into(order + "I", table, 2 + 12 * len(directory), offset)
        parts += [bytes(table), encoded, padding]
    return b"".join(parts)


def _descriptive(tags: Tags) -> Tags:
    return {tag: value for tag, value in tags.items() if tag in _DESCRIPTIVE}
