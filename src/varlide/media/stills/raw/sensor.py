"""A RAW file as demosaiced, white-balanced light, with noise below black and highlights above white."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL.ExifTags import Base

from varlide.errors import VarlideError, import_extra
from varlide.media.colour.primaries import BT709, PRIMARIES, rgb_to_xyz
from varlide.media.picture import EMBEDDED_LEFT_OUT, Metadata, check_size
from varlide.media.stills import tiff_tags
from varlide.media.stills.raw import opcodes
from varlide.media.stills.raw.tags import Dng, dng_images, main_tags, numbers, shot_tags
from varlide.media.stills.tiff_tags import Tags

_SRGB_TO_XYZ = rgb_to_xyz(PRIMARIES[BT709])
# LibRaw's `flip`, as a code or in degrees, to EXIF's orientation.
_ORIENTATIONS = {1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7, 90: 6, 180: 3, 270: 8}
_JPEG_XL, _LOSSY_JPEG, _POLYNOMIAL = 52546, 34892, 8
_MOSAIC = 33422  # TIFF/EP's CFAPattern, which is not EXIF's
_PREVIEWS = (1, 0x10001)  # values of NewSubfileType
_UNTOUCHED = {
    "output_bps": 16,
    "gamma": (1, 1),
    "no_auto_bright": True,
    "adjust_maximum_thr": 0,
    "highlight_mode": 1,  # white balance scales down rather than up, and so clips nothing
    "user_flip": 0,
}


@dataclass(frozen=True)
class Shot:
    """All about a RAW file but its pixels."""

    balance: np.ndarray
    """Each channel's gain as shot, the least being 1. So it is also the light at which the channel clips."""
    to_srgb: np.ndarray
    """From balanced camera colours to linear sRGB, 3×C, or 1×1 for monochrome."""
    from_xyz: np.ndarray
    """To the camera's own colours, in daylight."""
    crop: tuple[slice, slice]
    orientation: int
    tags: Tags
    dng: Tags
    """A DNG's main tags together with those of its sensor data. Empty for other files."""
    notes: tuple[str, ...]

    @property
    def gain(self) -> float:
        """A DNG's baseline exposure."""
        stops = (numbers(self.dng, tag).sum() for tag in (Base.BaselineExposure, Dng.BaselineExposureOffset))
        return 2 ** float(np.clip(sum(stops), -10, 10))

    def metadata(self) -> Metadata:
        return replace(tiff_tags.metadata_from(self.tags), iptc=self.tags.get(Base.IPTCNAA))

    def corrections(self, opcode_list: int) -> list[opcodes.Opcode]:
        return list(opcodes.parse(self.dng.get(opcode_list, b"")))


@dataclass(frozen=True)
class Sensor:
    shot: Shot
    pixels: np.ndarray
    """H×W×C, uint16, as the sensor lay."""
    black: np.ndarray
    white: np.ndarray
    """Each channel's levels in `pixels`."""
    saturation: float
    """The share of white at which the sensor really clips."""
    undershoot: float
    """How far noise reaches below black, as balanced light."""
    mosaic: np.ndarray | None

    def light(self, top: int, bottom: int, opcode_lists: tuple[int, ...]) -> np.ndarray:
        """Some rows as C×h×W, with the lens shading of these opcode lists. A grey that just clips is 1."""
        level = np.array(self.pixels[top:bottom].transpose(2, 0, 1), np.float32, order="C")
        level -= _planes(self.black)
        level /= _planes(self.white - self.black)
        light = level * _planes(self.shot.balance)
        rows = np.arange(top, top + level.shape[1])
        for opcode_list in opcode_lists:
            mosaic = self.mosaic if opcode_list == Base.OpcodeList2 else None
            for opcode in self.shot.corrections(opcode_list):
                if opcode.kind in opcodes.SHADING:
                    opcodes.shade(light, rows, len(self.pixels), opcode, mosaic)
        if len(light) > 1:
            _fill_clipped(light, level, self.saturation)
        return light


def read_sensor(path: Path, max_megapixels: float) -> Sensor:
    rawpy = import_extra("rawpy", "raw")
    data = path.read_bytes()
    tags = main_tags(data)
    images = dng_images(data, tags)
    if images and images[0].get(Base.Compression) == _JPEG_XL:
        raise VarlideError(
            "this DNG is compressed with JPEG XL, which cannot be read. On an iPhone, set Camera > Formats > "
            "ProRAW Format to JPEG Lossless; otherwise convert it to a DNG of version 1.6 or older"
        )
    tiff_tags.check_pages_are_whole(images[:1], len(data))
    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(data))
            check_size([(raw.sizes.width, raw.sizes.height)], max_megapixels)
            return _demosaic(rawpy, raw, tags, images)
    except (rawpy.LibRawIOError, rawpy.LibRawDataError) as error:  # it reads from memory, so no disk failed
        raise VarlideError("the file is truncated or damaged") from error
    except rawpy.LibRawError as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise VarlideError(f"not a readable RAW file ({cause})") from error


def _demosaic(rawpy: Any, raw: Any, tags: Tags, images: list[Tags]) -> Sensor:
    stored, sizes, colours = raw.raw_image_visible, raw.sizes, raw.num_colors
    is_mosaic = stored.ndim == 2
    stored = stored if is_mosaic else stored[..., :colours]
    blacks, white = raw.black_level_per_channel, raw.white_level
    black = min(blacks[:colours])
    if white <= black:
        raise VarlideError(f"its white level, {white}, is not above its black level, {black}")
    # Makers' white levels are often too high. Like LibRaw, take a maximum near them for the true one.
    highest = (int(stored.max()) - black) / (white - black)
    below_black = max(black - float(np.quantile(stored[::5, ::5], 0.001)), 0) / (white - black)
    mosaic = None
    if is_mosaic and images:  # only DNG has opcodes. LibRaw numbers the second green 3.
        mosaic = np.roll(raw.raw_pattern, (-sizes.top_margin, -sizes.left_margin), (0, 1))
        mosaic = np.where(mosaic < colours, mosaic, min(1, colours - 1))

    # LibRaw clips at the black level that it subtracts, so it is told to leave that in.
    keep_black = (
        {"user_black": 0, "user_cblack": [max(level - black, 0) for level in blacks]} if black else {}
    )
    as_shot = raw.camera_whitebalance
    is_known = min(as_shot[:colours]) > 0
    if is_known and is_mosaic and colours == 3:  # two gains for green would make a pattern of that black
        balance = {"user_wb": [*as_shot[:3], as_shot[1]]}
    else:
        balance = {"use_camera_wb": is_known}
    process = partial(raw.postprocess, **_UNTOUCHED, user_sat=white, **keep_black, **balance)
    pixels = np.atleast_3d(process(output_color=rawpy.ColorSpace.raw))
    gains = np.array(raw.auto_whitebalance[:colours])  # the largest is 1

    dng = tiff_tags.TypedTags({}, {})
    for directory in (tags, images[0]) if images else ():
        dng |= directory
        dng.types |= getattr(directory, "types", {})
    to_srgb, from_xyz = _matrices(raw, bool(dng), pixels, process)
    crop = _default_crop(dng, pixels.shape[:2], (sizes.height, sizes.width))
    orientation = _ORIENTATIONS.get(sizes.flip, 1)
    notes = (*tiff_tags.notes_on(tags), *_notes_on(images))
    shot = Shot(gains / gains.min(), to_srgb, from_xyz, crop, orientation, tags or shot_tags(raw), dng, notes)
    return Sensor(
        shot,
        pixels,
        black=65535 * gains * black / white,
        white=65535 * gains,
        saturation=highest if 0.75 < highest < 1 else 1,
        undershoot=below_black * shot.balance.max(),
        mosaic=mosaic,
    )


def _matrices(
    raw: Any, is_dng: bool, pixels: np.ndarray, in_srgb: Callable[[], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """LibRaw's choice: a DNG's own matrix, else the one in its table of cameras, else the maker's."""
    colours = pixels.shape[2]
    if colours == 1:
        return np.eye(1), np.eye(1)
    from_xyz, to_srgb = raw.rgb_xyz_matrix[:colours].astype(float), raw.color_matrix[:, :colours]
    if from_xyz.any() and not (is_dng and to_srgb.any()):
        from_srgb = from_xyz @ _SRGB_TO_XYZ
        return np.linalg.pinv(from_srgb / from_srgb.sum(axis=1, keepdims=True)), from_xyz
    if not to_srgb.any():  # rawpy does not show the matrix of some early cameras, but its effect does
        before, after = (each[::9, ::9].astype(float) for each in (pixels, in_srgb()))
        unclipped = ((after > 0) & (after < 65535)).all(axis=2)
        change = np.linalg.lstsq(before[unclipped], (after - before[..., :3])[unclipped], rcond=1e-4)[0]
        to_srgb = np.eye(3, colours) + change.T
    daylight = np.array(raw.daylight_whitebalance[:colours])
    return to_srgb, np.linalg.pinv(_SRGB_TO_XYZ @ to_srgb * np.where(daylight > 0, daylight, 1))


def _default_crop(dng: Tags, shape: tuple[int, ...], stored: tuple[int, int]) -> tuple[slice, slice]:
    """Rows and columns. `shape` differs from `stored` where LibRaw has made the pixels square."""
    origin, size = numbers(dng, Base.DefaultCropOrigin)[::-1], numbers(dng, Base.DefaultCropSize)[::-1]
    scale = np.divide(shape, stored)
    start = np.rint(origin * scale) if len(origin) == 2 else np.zeros(2)
    end = np.minimum(start + np.rint(size * scale), shape) if len(size) == 2 else np.array(shape)
    if (start < 0).any() or (start >= end).any():
        start, end = np.zeros(2), np.array(shape)
    return slice(int(start[0]), int(end[0])), slice(int(start[1]), int(end[1]))


def _notes_on(images: list[Tags]) -> list[str]:
    """What a DNG asks for before demosaicing and does not get, and what else it holds."""
    if not images:
        return []
    main = images[0]
    # LibRaw itself applies the curves of a lossy DNG.
    done = (*opcodes.SHADING, *[_POLYNOMIAL] * (main.get(Base.Compression) == _LOSSY_JPEG))
    missing = [opcode.name for opcode in opcodes.parse(main.get(Base.OpcodeList1, b""))]
    missing += [each.name for each in opcodes.parse(main.get(Base.OpcodeList2, b"")) if each.kind not in done]
    patterns = [Base.BlackLevelDeltaH, Base.BlackLevelDeltaV]
    # One level for each colour is applied, which covers a Bayer mosaic's 2×2.
    if numbers(main, Base.BlackLevelRepeatDim).prod() > (4 if len(main.get(_MOSAIC, b"")) == 4 else 1):
        patterns.append(Base.BlackLevel)
    if any(len(set(numbers(main, tag))) > 1 for tag in patterns):
        missing.append("pattern of black levels")
    has_more = any(tags.get(Base.NewSubfileType) not in _PREVIEWS for tags in images[1:])
    return [*map(not_applied, missing), *[EMBEDDED_LEFT_OUT] * (has_more or Base.OriginalRawFileData in main)]


def not_applied(what: str) -> str:
    return f"the DNG's {what} not applied"


def _fill_clipped(light: np.ndarray, level: np.ndarray, saturation: float) -> None:
    """Raise clipped channels to meet the others. Green clips first, which would leave a lamp pink."""
    where = level.max(axis=0) > 0.95 * saturation
    clipped, pixels = ((level[:, where] / saturation - 0.95) / 0.04).clip(0, 1), light[:, where]
    others = (pixels.sum(axis=0) - pixels) / (len(pixels) - 1)
    # Once a second channel has clipped, only the brightest says anything about the light.
    guess = others + (pixels.max(axis=0) - others) * np.sort(clipped, axis=0)[-2]
    light[:, where] = pixels + clipped * np.maximum(guess - pixels, 0)


def _planes(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)[:, None, None]
