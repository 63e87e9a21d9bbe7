"""A DNG's lists of corrections (DNG 1.4, chapter 7). Those for lens shading are carried out."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_VIGNETTE, _GAIN_MAP = 3, 9
SHADING = (_VIGNETTE, _GAIN_MAP)
_DISTORTION, _BAD_PIXELS = "lens distortion correction", "bad pixel correction"
_NAMES = {1: _DISTORTION, 2: _DISTORTION, 14: _DISTORTION, 4: _BAD_PIXELS, 5: _BAD_PIXELS}
_NAMES |= dict.fromkeys(SHADING, "lens shading correction")
_MAP_HEADER = struct.Struct(">10I4dI")


class Opcode(NamedTuple):
    kind: int
    parameters: bytes

    @property
    def name(self) -> str:
        return _NAMES.get(self.kind, f"correction of type {self.kind}")


def parse(opcode_list: bytes) -> Iterator[Opcode]:
    at = 4
    for _ in range(int.from_bytes(opcode_list[:4])):
        kind, _version, _flags, size = struct.unpack_from(">4I", opcode_list, at)
        yield Opcode(kind, opcode_list[at + 16 : at + 16 + size])
        at += 16 + size


def shade(
    light: np.ndarray, rows: np.ndarray, height: int, opcode: Opcode, mosaic: np.ndarray | None
) -> None:
    """Even out the lens's shading in C×h×W light, which is these rows of a picture.

    `mosaic` is the pattern of the sensor's colours, if the opcode was meant for data before demosaicing.
    """
    width = light.shape[2]
    y, x = (rows + 0.5) / height, (np.arange(width) + 0.5) / width
    if opcode.kind == _VIGNETTE:
        *terms, centre_x, centre_y = struct.unpack(">7d", opcode.parameters)
        farthest = (max(centre_x, 1 - centre_x) * width) ** 2 + (max(centre_y, 1 - centre_y) * height) ** 2
        squared = np.add.outer(((y - centre_y) * height) ** 2, ((x - centre_x) * width) ** 2) / farthest
        light *= np.polyval([*terms[::-1], 1], squared)
        return

    header = _MAP_HEADER.unpack_from(opcode.parameters)
    top, left, bottom, right, first_plane, planes, row_pitch, column_pitch, down, across = header[:10]
    spacing_y, spacing_x, origin_y, origin_x, map_planes = header[10:]
    stored = np.frombuffer(opcode.parameters, ">f4", down * across * map_planes, _MAP_HEADER.size)
    gains = stored.reshape(down, across, map_planes).astype(np.float32)
    if mosaic is None:
        shares = dict.fromkeys(range(first_plane, min(first_plane + planes, len(light))), 1.0)
    else:  # each of two maps for the greens does half of the work
        period = np.arange(len(mosaic))
        covered = mosaic[
            np.ix_((top + row_pitch * period) % len(mosaic), (left + column_pitch * period) % len(mosaic))
        ]
        density = 1 / max(row_pitch * column_pitch, 1)
        shares = {int(c): density * np.mean(covered == c) / np.mean(mosaic == c) for c in np.unique(covered)}
    # An area that starts or ends within one pitch of the edge only picks its colour.
    inside = (rows > top - row_pitch) & (rows < bottom + row_pitch - 1)
    columns = slice(max(left - column_pitch + 1, 0), right + column_pitch - 1)
    by_row = _interpolation(y[inside], origin_y, spacing_y, down)
    by_column = _interpolation(x[columns], origin_x, spacing_x, across)
    for plane, share in shares.items():
        grid = gains[..., min(plane - first_plane, map_planes - 1) if mosaic is None else 0]
        light[plane, inside, columns] *= (by_row @ grid @ by_column.T) ** np.float32(share)


def _interpolation(places: np.ndarray, origin: float, spacing: float, count: int) -> np.ndarray:
    """The weight of each of a map's points at each place. Beyond the map, its edge goes on."""
    index = ((places - origin) / (spacing or 1)).clip(0, count - 1)
    return (1 - np.abs(index[:, None] - np.arange(count))).clip(0).astype(np.float32)
