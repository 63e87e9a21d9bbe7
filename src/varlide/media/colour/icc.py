"""ICC profiles for colour spaces that a file names in some other way, so that any format can carry them."""

import struct
from collections.abc import Sequence

import numpy as np

from varlide.media.colour.primaries import BT709, PRIMARIES, Chromaticities, rgb_to_xyz

# A curve is a plain gamma, or the five parameters g, a, b, c, d of ICC.1's parametric curve of type 3.
Curve = tuple[float, ...]
SRGB_CURVE: Curve = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)

_D50 = np.array([0.9642, 1.0, 0.8249])
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


def build_profile(name: str, chromaticities: Chromaticities, curve: Curve, *, grey: bool = False) -> bytes:
    """A version 4 display profile."""
    to_xyz = rgb_to_xyz(chromaticities)
    gains = (_BRADFORD @ _D50) / (_BRADFORD @ to_xyz.sum(axis=1))
    to_d50 = np.linalg.solve(_BRADFORD, gains[:, None] * _BRADFORD)
    tone = struct.pack(">4s4xH2x", b"para", 0 if len(curve) == 1 else 3) + _fixed(curve)
    tags = {
        b"desc": _text(name),
        b"cprt": _text("No copyright"),
        b"wtpt": b"XYZ \0\0\0\0" + _fixed(_D50),
        b"chad": b"sf32\0\0\0\0" + _fixed(to_d50.ravel()),
    }
    if grey:
        tags[b"kTRC"] = tone
    else:
        for channel, colourant in zip((b"r", b"g", b"b"), (to_d50 @ to_xyz).T, strict=True):
            tags |= {channel + b"XYZ": b"XYZ \0\0\0\0" + _fixed(colourant), channel + b"TRC": tone}

    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for signature, data in tags.items():
        table += struct.pack(">4sII", signature, start + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    kind = b"mntr" + (b"GRAY" if grey else b"RGB ") + b"XYZ "
    header = struct.pack(">I4xI12s3H6x4s28x", start + len(body), 0x04300000, kind, 2000, 1, 1, b"acsp")
    return (header + _fixed(_D50)).ljust(128, b"\0") + table + body


def profile_tag(profile: bytes, signature: bytes) -> bytes:
    """The data of one tag, empty if the profile lacks it."""
    table = profile[132 : 132 + 12 * int.from_bytes(profile[128:132])]
    for found, start, size in struct.iter_unpack(">4sII", table[: len(table) // 12 * 12]):
        if found == signature:
            return profile[start : start + size]
    return b""


def linear_primaries(profile: bytes) -> Chromaticities | None:
    """The primaries of a profile whose curve is a straight line, as editors embed in deep TIFFs."""
    tone = profile_tag(profile, b"gTRC") or profile_tag(profile, b"kTRC")
    straight_table = tone[:4] == b"curv" and tone[8:14] in (bytes(4), b"\0\0\0\1\1\0")
    if not straight_table and (tone[:4], tone[12:16]) != (b"para", _fixed([1])):
        return None
    colourants = b"".join(profile_tag(profile, channel + b"XYZ")[8:20] for channel in (b"r", b"g", b"b"))
    if len(colourants) != 36:
        return PRIMARIES[BT709]
    xyz = np.frombuffer(colourants, ">i4").reshape(3, 3).astype(float)
    xyz = np.vstack([xyz, xyz.sum(axis=0)])
    return tuple((xyz[:, :2] / xyz.sum(axis=1, keepdims=True)).ravel())


def _fixed(numbers: Sequence[float] | np.ndarray) -> bytes:
    return np.rint(np.asarray(numbers) * 65536).astype(">i4").tobytes()


def _text(text: str) -> bytes:
    encoded = text.encode("utf-16-be")
    return struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(encoded), 28) + encoded
