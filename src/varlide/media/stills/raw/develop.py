"""From a sensor's light to a 16-bit sRGB picture, at the camera's white balance and exposure."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL.ExifTags import IFD, Base

from varlide.media.colour.icc import SRGB_CURVE, build_profile
from varlide.media.colour.primaries import BT709, PRIMARIES
from varlide.media.colour.srgb import light_to_srgb
from varlide.media.picture import Metadata, Picture
from varlide.media.stills import xmp
from varlide.media.stills.orientation import upright
from varlide.media.stills.raw import opcodes
from varlide.media.stills.raw.sensor import Shot, not_applied, read_sensor
from varlide.media.stills.raw.shadows import above_black
from varlide.media.stills.raw.tags import Dng, numbers

# An editor's settings, and statements about the RAW's own format and colours.
_STALE_XMP = rb"(?:crs|crd|crss|darktable):\w+|dc:format|exif:(?:ColorSpace|CFAPattern)|photoshop:ICCProfile"
_LOOKS: dict[int, str] = {
    Base.ProfileToneCurve: "tone curve",
    Base.ProfileHueSatMapData1: "colour table",
    Base.ProfileLookTableData: "colour table",
    Dng.ProfileGainTableMap: "local tone map",
    Dng.ProfileGainTableMap2: "local tone map",
}


def read_raw(path: Path, max_megapixels: float) -> list[Picture]:
    sensor = read_sensor(path, max_megapixels)
    shot, (height, width) = sensor.shot, sensor.pixels.shape[:2]
    pixels = np.empty((height, width, len(shot.to_srgb)), np.uint16)

    def light_of(top: int, bottom: int) -> np.ndarray:
        return to_srgb(sensor.light(top, bottom, (Base.OpcodeList2, Base.OpcodeList3)), shot)

    for rows, light in above_black(light_of, height, sensor.undershoot):
        pixels[rows] = for_display(light, shot) * 65535 + 0.5
    return [
        Picture(
            np.ascontiguousarray(upright(pixels[shot.crop], shot.orientation)),
            build_profile("sRGB", PRIMARIES[BT709], SRGB_CURVE, grey=pixels.shape[2] == 1),
            _metadata(shot),
            notes=tuple(dict.fromkeys((*shot.notes, *_notes_on(shot)))),
            orientation=shot.orientation,
        )
    ]


def to_srgb(light: np.ndarray, shot: Shot) -> np.ndarray:
    return np.tensordot(shot.to_srgb.astype(np.float32), light, 1)


def for_display(light: np.ndarray, shot: Shot) -> np.ndarray:
    """C×H×W linear sRGB as gamma-encoded H×W×C. Only what the sensor clipped becomes white."""
    light = np.maximum(light, 0) * np.float32(shot.gain)
    top = shot.gain * float(shot.balance.max())
    knee = float(np.interp(np.log2(top), (1, 4), (0.8, 0.5))) * min(top, 1)  # more headroom needs more room
    peak = light.max(axis=0)
    bright = peak > knee
    # One factor for all channels keeps the hue.
    light[:, bright] *= _shoulder(peak[bright], knee, top) / peak[bright]
    return light_to_srgb(light).clip(0, 1).transpose(1, 2, 0)


def _shoulder(light: np.ndarray, knee: float, top: float) -> np.ndarray:
    """A logarithm from the knee, where its slope is 1, to white at `top`. Each stop gets a like share."""
    spans = np.linspace(-12, 16, 1000)
    span = np.interp((top - knee) / (1 - knee), np.expm1(spans) / spans, spans)
    share = np.minimum((light - knee) / (top - knee), 1)
    return knee + (1 - knee) * np.log1p(share * np.expm1(span)) / span


def _metadata(shot: Shot) -> Metadata:
    """The RAW's, with nothing left that contradicts sRGB."""
    tags = shot.tags
    if exif := tags.get(IFD.Exif):
        exif.pop(IFD.Interop, None)  # which names the colour space of the camera's JPEGs
        exif.pop(Base.Gamma, None)
        exif[Base.ColorSpace] = 1
    metadata = shot.metadata()
    return replace(metadata, xmp=metadata.xmp and xmp.without(metadata.xmp, _STALE_XMP))


def _notes_on(shot: Shot) -> list[str]:
    missing = [each.name for each in shot.corrections(Base.OpcodeList3) if each.kind not in opcodes.SHADING]
    missing += [name for tag, name in _LOOKS.items() if tag in shot.dng]
    if list(numbers(shot.dng, Dng.DefaultUserCrop)) not in ([], [0, 0, 1, 1]):
        missing.append("user crop")
    packet = shot.metadata().xmp or b""
    is_edited = xmp.without(packet, rb"crs:HasSettings|darktable:history") != packet
    return [*map(not_applied, missing), *["an editor's settings not applied, and left out"] * is_edited]
