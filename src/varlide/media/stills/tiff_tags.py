"""EXIF in TIFF structures, which libvips neither reads nor writes. Most RAW files are such structures too."""

import io
import struct
from collections.abc import Container, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from varlide.errors import VarlideError
from varlide.media.picture import Metadata, Picture
from varlide.media.stills.jpeg_segments import END, START, Jpeg
from varlide.media.stills.metadata import EXIF_HEADER, PATHS_LEFT_OUT, PHOTOSHOP_HEADER, has_paths

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

Tags = dict[int, Any]


class TypedTags(dict[int, Any]):
    """Tags with the types that they were stored as. Pillow would guess from the values, and lose a sign."""

    def __init__(self, values: Tags, types: dict[int, int]) -> None:
        super().__init__(values)
        self.types = types


# The tags of a main directory that describe the photo rather than how its pixels are stored.
_DESCRIPTIVE = {
    *(Base.DocumentName, Base.ImageDescription, Base.Make, Base.Model, Base.PageName, Base.Software),
    *(Base.DateTime, Base.DateTimeOriginal, Base.Artist, Base.Copyright, Base.Rating, Base.RatingPercent),
    *(Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject, IFD.Exif, IFD.GPSInfo),
}
# EXIF allows these for compressed pictures alone. A TIFF's own tags say the same.
_JPEG_ONLY: set[int] = {Base.ComponentsConfiguration, Base.CompressedBitsPerPixel, IFD.Interop}
_JPEG_ONLY |= {Base.ExifImageWidth, Base.ExifImageHeight}
_NESTED: dict[int | None, tuple[int, ...]] = {None: (IFD.Exif, IFD.GPSInfo), IFD.Exif: (IFD.Interop,)}
_JPEG = 7  # Compression
_LAYERS, _GEO_KEYS = 37724, 34735  # Photoshop's ImageSourceData, GeoTIFF's GeoKeyDirectory
_BYTE, _LONG, _UNDEFINED, _SIGNED_RATIONAL = 1, 4, 7, 10
# For EXIF that was not read from a file.
_SIGNED = dict.fromkeys(
    (Base.ShutterSpeedValue, Base.BrightnessValue, Base.ExposureBiasValue), _SIGNED_RATIONAL
)
_LITTLE_ENDIAN = b"II*\0\x08\0\0\0"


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
        if Base.IPTCNAA in directory:  # Adobe stores these bytes as numbers, of which Pillow would keep one
            directory.tagtype[Base.IPTCNAA] = _UNDEFINED
        # Pillow decodes text as Latin-1 and would write "?" for each byte beyond ASCII.
        tags = {
            tag: value.encode("latin-1") if isinstance(value, str) and not value.isascii() else value
            for tag, value in directory.items()
        }
        for nested in _NESTED.get(group, ()):
            if isinstance(pointer := tags.pop(nested, None), int) and (found := load(pointer, nested)[0]):
                tags[nested] = found
        return TypedTags(tags, dict(directory.tagtype)), directory.next

    offset, seen = Directory(header).next, set()
    while offset and offset not in seen:
        seen.add(offset)
        tags, offset = load(offset)
        yield tags


def check_pages_are_whole(directories: list[Tags], file_size: int) -> None:
    """libvips takes missing tiles as black, and missing pages as the end."""
    for tags in directories:
        starts, sizes = _data_spans(tags)
        if not starts or np.add(starts, sizes or 0).max() > file_size:
            raise VarlideError("the file is truncated")


def check_jpeg_data(path: Path, tags: Tags) -> set[str]:
    """`Jpeg.check` for each strip or tile of a page that is compressed as JPEG."""
    notes: set[str] = set()
    if tags.get(Base.Compression) == _JPEG:
        shared_tables = tags.get(Base.JPEGTables, START + END)[:-2]
        with path.open("rb") as file:
            for start, size in zip(*_data_spans(tags), strict=False):
                file.seek(start)
                if size:  # a sparse file leaves out blank tiles
                    notes.update(Jpeg.parse(shared_tables + file.read(size)[2:]).check())
    return notes


def _data_spans(tags: Tags) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (
        tags.get(Base.TileOffsets) or tags.get(Base.StripOffsets, ()),
        tags.get(Base.TileByteCounts) or tags.get(Base.StripByteCounts, ()),
    )


def metadata_from(tags: Tags) -> Metadata:
    """The EXIF and XMP of a directory, as other formats hold them."""
    kept, xmp = _descriptive(tags), tags.get(Base.XMLPacket)
    _drop_from_exif(kept, {Base.MakerNote})  # they point into their own file, and in RAW hold previews
    exif = EXIF_HEADER + _LITTLE_ENDIAN + pack_directory(kept, 8) if kept else None
    return Metadata(exif=exif, xmp=xmp.encode() if isinstance(xmp, str) else xmp)


def notes_on(tags: Tags) -> list[str]:
    """What a directory holds that neither its pixels nor `metadata_from` carry."""
    resources = tags.get(Base.ImageResources)
    found = {
        "the camera maker's notes left out": Base.MakerNote in tags.get(IFD.Exif, {}),
        "layers flattened": _LAYERS in tags,
        PATHS_LEFT_OUT: isinstance(resources, bytes) and has_paths(PHOTOSHOP_HEADER + resources),
        "GeoTIFF coordinates left out": _GEO_KEYS in tags,
    }
    return [note for note, applies in found.items() if applies]


def pack_directory(
    tags: Tags, offset: int, header: bytes = _LITTLE_ENDIAN, group: int | None = None
) -> bytes:
    """A directory to lie at `offset`, followed by those nested in it. Strip offsets count from their end."""
    nested = {tag: value for tag, value in tags.items() if isinstance(value, dict)}
    types = _SIGNED | getattr(tags, "types", {}) | dict.fromkeys(nested, _LONG)
    directory = Directory(header, group=group)
    for tag, value in tags.items():
        if tag in types:
            directory.tagtype[tag] = types[tag]
        directory[tag] = 0 if tag in nested else value
    end, tables = offset + len(directory.tobytes(offset)), b""
    for tag, inner in nested.items():
        directory[tag] = end + len(tables)
        tables += pack_directory(inner, end + len(tables), header, tag)
    if Base.StripOffsets in tags:  # to which Pillow adds the end of this directory alone
        directory[Base.StripOffsets] = tuple(
            at + len(tables) for at in np.atleast_1d(tags[Base.StripOffsets]).tolist()
        )
    return directory.tobytes(offset) + tables


def join_pages(pages: list[tuple[bytes, Picture]]) -> bytes:
    """One TIFF from single-page TIFFs, each under a new directory that adds its picture's metadata."""
    header = pages[0][0][:4]
    order = "<" if header.startswith(b"II") else ">"
    parts, offset = [header + struct.pack(order + "I", 8)], 8
    for number, (encoded, picture) in enumerate(pages, 1):
        tags = next(read_directories(io.BytesIO(encoded)))
        metadata = picture.metadata
        if metadata.exif:
            exif = io.BytesIO(metadata.exif.removeprefix(EXIF_HEADER))
            tags |= _descriptive(next(read_directories(exif), {}))
            _drop_from_exif(tags, _JPEG_ONLY)
        tags |= {
            tag: data for tag, data in ((Base.XMLPacket, metadata.xmp), (Base.IPTCNAA, metadata.iptc)) if data
        }
        types: dict[int, int] = {Base.XMLPacket: _BYTE, Base.IPTCNAA: _UNDEFINED}
        table = bytearray(
            pack_directory(TypedTags(tags, types), offset, parts[0])
        )  # the whole page follows it
        padding = bytes(len(encoded) % 2)
        offset += len(table) + len(encoded) + len(padding)
        if number < len(pages):
            struct.pack_into(order + "I", table, 2 + 12 * len(tags), offset)
        parts += [bytes(table), encoded, padding]
    return b"".join(parts)


def _descriptive(tags: Tags) -> Tags:
    return _only(tags, _DESCRIPTIVE)


def _drop_from_exif(tags: Tags, unwanted: set[int]) -> None:
    if IFD.Exif in tags:
        tags[IFD.Exif] = _only(tags[IFD.Exif], tags[IFD.Exif].keys() - unwanted)
        if not tags[IFD.Exif]:
            del tags[IFD.Exif]


def _only(tags: Tags, wanted: Container[int]) -> Tags:
    return TypedTags({tag: value for tag, value in tags.items() if tag in wanted}, getattr(tags, "types", {}))
