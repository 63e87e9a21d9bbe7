"""Camera RAW, developed with rawpy to 16-bit sRGB at the camera's white balance and exposure."""

from pathlib import Path
from typing import Any

from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

from varlide.errors import VarlideError, import_extra
from varlide.media.picture import Picture, check_size
from varlide.media.stills import tiff_tags


def read_raw(path: Path, max_megapixels: float) -> list[Picture]:
    rawpy = import_extra("rawpy", "raw")
    try:
        with path.open("rb") as file, rawpy.RawPy() as raw:
            is_tiff = file.read(4) in tiff_tags.SIGNATURES
            file.seek(0)
            raw.open_buffer(file)
            file.seek(0)
            tags = next(tiff_tags.read_directories(file), {}) if is_tiff else {}
            check_size([(raw.sizes.width, raw.sizes.height)], max_megapixels)
            pixels = raw.postprocess(
                use_camera_wb=True, no_auto_bright=True, output_bps=16, gamma=(2.4, 12.92)
            )
            return [Picture(pixels, metadata=tiff_tags.metadata_from(tags or _shot_tags(raw)))]
    except rawpy.LibRawError as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise VarlideError(f"not a readable RAW file ({cause})") from error


def _shot_tags(raw: Any) -> tiff_tags.Tags:
    """What LibRaw knows of the shot, for files such as CR3 and RAF that are no TIFF structures."""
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
