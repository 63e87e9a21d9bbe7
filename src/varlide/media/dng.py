"""RAW in, RAW out: a sensor's data as a picture that can be restored, and that picture as a linear DNG."""

from dataclasses import replace
from pathlib import Path

from varlide.errors import VarlideError
from varlide.media import formats
from varlide.media.atomic import Origin, result_path
from varlide.media.pictures import Picture, errors_naming
from varlide.media.stills.raw.dng_write import encode_dng
from varlide.media.stills.raw.linear import LinearRaw, under_curve
from varlide.media.stills.raw.sensor import read_sensor

__all__ = ["LinearRaw", "read_linear", "write_dng"]

_ONLY_RAW = "only a RAW file can be written as DNG"


def read_linear(path: Path, *, max_megapixels: float = formats.MAX_MEGAPIXELS) -> LinearRaw:
    """Decode a RAW file for `write_dng`."""
    path = Path(path)
    with errors_naming(path, "truncated, damaged or of an unsupported kind"):
        if path.suffix.lower() not in formats.RAW:
            raise VarlideError(_ONLY_RAW)
        origin, sensor = Origin.of(path), read_sensor(path, max_megapixels)
        if sensor.pixels.shape[2] > 3:
            raise VarlideError("a sensor with four colours cannot be written as DNG: use --format tiff")
        return replace(under_curve(sensor), origins=(origin,))


def write_dng(picture: Picture, path: Path, *, strip_metadata: bool = False) -> tuple[str, ...]:
    """Save what `read_linear` gave, with new pixels of the same size and tone. Returns its notes."""
    path = Path(path)
    with errors_naming(path, "could not be encoded"):
        if not isinstance(picture, LinearRaw):
            raise VarlideError(_ONLY_RAW)
        with (
            result_path(path, picture.origins, strip_metadata=strip_metadata) as partial,
            partial.open("wb") as file,
        ):
            file.writelines(encode_dng(picture, strip_metadata))
    return picture.notes
