"""DNG files from a made-up camera, which sees a scene that is given as linear sRGB."""

import struct

import numpy as np
import tifffile
from PIL.ExifTags import Base

from varlide.media.colour.primaries import BT709, PRIMARIES, rgb_to_xyz
from varlide.media.stills.tiff_tags import pack_directory, read_directories

BLACK, WHITE = 2048, 16383
NEUTRAL = np.array([0.5, 1, 0.625])
_MIX = np.array([[0.7, 0.25, 0.05], [0.1, 0.75, 0.15], [0.03, 0.27, 0.7]])  # as washed out as real filters
FROM_XYZ = NEUTRAL[:, None] * _MIX @ np.linalg.inv(rgb_to_xyz(PRIMARIES[BT709]))
MOSAICS = {
    "bayer": [[0, 1], [1, 2]],
    "x-trans": [
        *([1, 1, 0, 1, 1, 2], [1, 1, 2, 1, 1, 0], [2, 0, 1, 0, 2, 1]),
        *([1, 1, 2, 1, 1, 0], [1, 1, 0, 1, 1, 2], [0, 2, 1, 2, 0, 1]),
    ],
}
KINDS = [*MOSAICS, "linear", "mono"]


def flat(light, height=96, width=120):
    return np.full((height, width, 3), light, float)


def rationals(tag, values, kind="2i"):
    values = np.ravel(values)
    return tag, kind, len(values), [part for value in values for part in (round(value * 10000), 10000)]


def opcode_list(tag, *opcodes):
    entries = (struct.pack(">4I", kind, 0x01030000, 1, len(data)) + data for kind, data in opcodes)
    data = struct.pack(">I", len(opcodes)) + b"".join(entries)
    return tag, 7, len(data), data


def gain_map(left_to_right, shape, top=0, left=0, pitch=1, planes=1):
    """The opcode for a gain that changes evenly across the picture."""
    header = struct.pack(">10I4dI", top, left, *shape, 0, planes, pitch, pitch, 1, 2, 1, 1, 0, 0, 1)
    return 9, header + struct.pack(">2f", *left_to_right)


def write_raw(path, scene, kind="bayer", noise=0, tags=(), clips_at=WHITE, black=BLACK):
    """`noise` is in the sensor's levels. Light of 1 just clips green."""
    levels = scene.mean(axis=2) if kind == "mono" else scene @ _MIX.T * NEUTRAL
    own = [
        (Base.Make, "s", 0, "Lantern"),
        (Base.Model, "s", 0, "One"),
        (Base.UniqueCameraModel, "s", 0, "Lantern One"),
        (Base.DNGVersion, "B", 4, (1, 4, 0, 0)),
    ]
    if kind != "mono":
        own += [rationals(Base.ColorMatrix1, FROM_XYZ), rationals(Base.AsShotNeutral, NEUTRAL, "2I")]
        own += [(Base.CalibrationIlluminant1, "H", 1, 21)]
    if kind in MOSAICS:
        mosaic = np.array(MOSAICS[kind])
        rows, columns = np.indices(scene.shape[:2])
        levels = levels[rows, columns, mosaic[rows % len(mosaic), columns % len(mosaic)]]
        own += [(33421, "H", 2, mosaic.shape), (33422, "B", mosaic.size, mosaic.ravel().tolist())]
    samples = 3 if kind == "linear" else 1
    own += [
        (Base.BlackLevel, "H", samples, [black] * samples),
        (Base.WhiteLevel, "H", samples, [WHITE] * samples),
    ]
    errors = np.random.default_rng(0).normal(0, noise, levels.shape)
    for row, column in np.ndindex(6, 6):  # a whole number of either mosaic, so no colour's mean is off
        errors[row::6, column::6] -= errors[row::6, column::6].mean(axis=(0, 1))
    levels = black + levels * (WHITE - black) + errors
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(
        path,
        np.rint(levels).clip(0, clips_at).astype(np.uint16),
        photometric="rgb" if kind == "linear" else "minisblack",
        extratags=list({tag[0]: tag for tag in (*own, *tags)}.values()),
        subfiletype=0,
        metadata=None,
    )
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.pages[0].tags[Base.PhotometricInterpretation].overwrite(32803 if kind in MOSAICS else 34892)
    return path


def add_tags(path, more):
    """For EXIF and GPS directories, which tifffile does not write."""
    data = path.read_bytes()
    with path.open("r+b") as file:
        tags = next(read_directories(file))
        tags |= more | {Base.StripOffsets: 0}
        file.seek(8)
        file.write(pack_directory(tags, 8) + data[-tags[Base.StripByteCounts][0] :])
