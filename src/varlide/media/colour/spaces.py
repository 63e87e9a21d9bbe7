"""Turning each way that a file can state its colours into SDR pixels with an ICC profile."""

import struct
from dataclasses import replace

import numpy as np

from varlide.media.colour.hdr import HDR_TRANSFERS, LINEAR, PQ, hdr_to_sdr
from varlide.media.colour.icc import SRGB_CURVE, Curve, build_profile, linear_primaries, profile_tag
from varlide.media.colour.primaries import BT709, PRIMARIES, Chromaticities
from varlide.media.depth import OVERSHOOT, exceeds
from varlide.media.picture import Picture

# Other SDR transfers, BT.709's among them, are shown with sRGB's curve.
_CURVES: dict[int, Curve] = {4: (2.2,), 5: (2.8,), 17: (2.6,)}


def from_code_points(picture: Picture, primaries: int, transfer: int) -> Picture:
    """Apply the H.273 numbers of a HEIF's or AVIF's nclx box, a PNG's cICP chunk or a profile's cicp tag."""
    if transfer in (*HDR_TRANSFERS, LINEAR):
        name = "linear light" if transfer == LINEAR else "PQ HDR" if transfer == PQ else "HLG HDR"
        pixels = hdr_to_sdr(picture.pixels, transfer, primaries)
        return replace(picture, pixels=pixels, icc=None, notes=(*picture.notes, f"{name} converted to sRGB"))
    name = f"H.273 primaries {primaries}, transfer {transfer}"
    return with_space(
        picture, name, PRIMARIES.get(primaries, PRIMARIES[BT709]), _CURVES.get(transfer, SRGB_CURVE)
    )


def from_profile(picture: Picture) -> Picture:
    """Convert a picture whose ICC profile says that it is HDR."""
    code_points = profile_tag(picture.icc or b"", b"cicp")[8:10]
    if len(code_points) == 2 and code_points[1] in HDR_TRANSFERS and picture.pixels.dtype.kind == "u":
        return from_code_points(picture, *code_points)
    return picture


def from_linear_light(picture: Picture) -> Picture:
    """Gamma-encode a deep picture that holds linear light, which the model would take for darkness."""
    pixels = picture.pixels
    is_float = pixels.dtype.kind == "f"
    if is_float:
        pixels = np.nan_to_num(pixels, copy=False, posinf=1).clip(0)
    primaries = linear_primaries(picture.icc) if picture.icc and pixels.itemsize > 1 else None
    # Without a profile, only colours far beyond white show that a float picture is linear.
    if is_float and not picture.icc and exceeds(pixels, OVERSHOOT):
        primaries = PRIMARIES[BT709]
    if not primaries:
        if is_float and pixels.max() > 1:
            picture, pixels = picture.noting("values beyond white clipped"), np.minimum(pixels, 1, out=pixels)
        return replace(picture, pixels=pixels)
    # Naming sRGB's primaries leaves the picture's own untouched.
    notes = (*picture.notes, "linear light gamma-encoded")
    encoded = replace(picture, pixels=hdr_to_sdr(pixels, LINEAR, BT709), icc=None, notes=notes)
    return with_space(encoded, "The original's primaries with sRGB's curve", primaries, SRGB_CURVE)


def from_png_chunks(picture: Picture, chunks: dict[bytes, bytes]) -> Picture:
    """Apply a PNG's colour chunks in the standard's order of precedence."""
    if b"cICP" in chunks:
        return from_code_points(picture, *chunks[b"cICP"][:2])
    if b"sRGB" in chunks:
        return picture
    gamma = 100000 / (int.from_bytes(chunks.get(b"gAMA", b"")) or 45455)
    chromaticities = PRIMARIES[BT709]
    if len(chunks.get(b"cHRM", b"")) == 32 and all(values := struct.unpack(">8I", chunks[b"cHRM"])):
        chromaticities = tuple(round(value / 100000, 4) for value in (*values[2:], *values[:2]))
    curve = SRGB_CURVE if abs(gamma - 2.2) < 0.05 else (gamma,)
    return with_space(picture, f"PNG, gamma {gamma:.2f}", chromaticities, curve)


def with_space(picture: Picture, name: str, chromaticities: Chromaticities, curve: Curve) -> Picture:
    """Give the picture a profile for this space, unless it has one or the space is sRGB."""
    if picture.icc or (chromaticities, curve) == (PRIMARIES[BT709], SRGB_CURVE):
        return picture
    return replace(picture, icc=build_profile(name, chromaticities, curve, grey=picture.pixels.shape[2] < 3))
