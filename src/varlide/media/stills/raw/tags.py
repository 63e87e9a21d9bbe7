"""The tags of a RAW file: its EXIF, wherever the maker has put it, and what a DNG says about its pixels."""

import io
import re
from enum import IntEnum
from typing import Any

import numpy as np
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from varlide.media.stills.tiff_tags import SIGNATURES, Tags, TypedTags, read_directories

_HEAD = 1 << 20  # makers put their EXIF before the pixels
_EMBEDDED_EXIF = re.compile(rb"(?:Exif\0\0|\0TTW....)(?=II\*\0|MM\0\*)", re.DOTALL)  # RAF and RW2; MRW
_TIFF_IN_ALL_BUT_NAME = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0")  # ORF; Panasonic's first RAW


class Dng(IntEnum):
    """The tags of DNG 1.6 and 1.7 that Pillow has no name for."""

    CalibrationIlluminant3 = 52529
    CameraCalibration3 = 52530
    ColorMatrix3 = 52531
    ForwardMatrix3 = 52532
    IlluminantData1 = 52533
    IlluminantData2 = 52534
    IlluminantData3 = 52535
    ProfileHueSatMapData3 = 52537
    ProfileGainTableMap = 52525
    ProfileGainTableMap2 = 52544
    ProfileHueSatMapEncoding = 51107
    ProfileLookTableEncoding = 51108
    BaselineExposureOffset = 51109
    DefaultBlackRender = 51110
    DefaultUserCrop = 51125


def main_tags(data: bytes) -> Tags:
    """The main directory, with the EXIF and GPS directories in it. Empty if the file has none."""
    if data.startswith(SIGNATURES):
        return _first_directory(data)
    head = data[:_HEAD]
    if head[4:12] == b"ftypcrx ":  # CR3 has a TIFF structure for each directory
        boxes = {name: head.partition(b"CMT%d" % name)[2] for name in (1, 2, 4)}
        tags, exif, gps = map(_first_directory, boxes.values())
        exif[Base.MakerNote] = b""  # CMT3, which is left out like any other maker's
        tags |= {tag: inner for tag, inner in ((IFD.Exif, exif), (IFD.GPSInfo, gps)) if inner}
        return tags
    if found := _EMBEDDED_EXIF.search(head):
        return _first_directory(head[found.end() :])
    if head.startswith(_TIFF_IN_ALL_BUT_NAME):
        return _first_directory((b"II*\0" if head.startswith(b"II") else b"MM\0*") + data[4:])
    return {}


def shot_tags(raw: Any) -> Tags:
    """What LibRaw knows of the shot, for files from before EXIF."""
    shot = raw.other
    numbers = {
        Base.ExposureTime: shot.shutter_speed,
        Base.FNumber: shot.aperture,
        Base.FocalLength: shot.focal_length,
    }
    exif = {tag: IFDRational(value) for tag, value in numbers.items()} | {
        Base.ISOSpeedRatings: min(round(shot.iso_speed), 65535),
        Base.DateTimeOriginal: shot.timestamp.year > 1970 and f"{shot.timestamp:%Y:%m:%d %H:%M:%S}",
        Base.LensModel: raw.lens.model,
    }
    return {IFD.Exif: {tag: value for tag, value in exif.items() if value}}


def dng_images(data: bytes, main: Tags) -> list[Tags]:
    """A DNG's directories, that of the sensor's data first. None for other files."""
    if Base.DNGVersion not in main:
        return []
    images, file = [main], io.BytesIO(data)
    for offset in np.atleast_1d(main.get(Base.SubIFDs, ())):
        directory = Directory(data[: 16 if data.startswith(b"II+") else 8])
        file.seek(offset)
        directory.load(file)
        images.append(TypedTags(dict(directory), dict(directory.tagtype)))
    return sorted(images, key=lambda tags: tags.get(Base.NewSubfileType, 0) != 0)


def numbers(tags: Tags, tag: int) -> np.ndarray:
    """A tag's values. Empty if it is absent, or 0/0, which some cameras write for "unknown"."""
    values = np.atleast_1d(np.array(tags.get(tag, ()), float))
    return values if np.isfinite(values).all() else values[:0]


def _first_directory(tiff: bytes) -> Tags:
    return next(read_directories(io.BytesIO(tiff)), {}) if tiff.startswith(SIGNATURES) else {}
