"""A linear DNG: the main directory holds the preview and the colours, and a sub-directory the pixels."""

import io
from collections.abc import Container

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational
from PIL.TiffTags import ASCII, BYTE, LONG, RATIONAL, SHORT, SIGNED_RATIONAL, UNDEFINED

from varlide.media.picture import Metadata
from varlide.media.stills import tiff_tags
from varlide.media.stills.metadata import EXIF_HEADER
from varlide.media.stills.raw.blocks import block_means
from varlide.media.stills.raw.develop import for_display, to_srgb
from varlide.media.stills.raw.linear import LinearRaw
from varlide.media.stills.raw.sensor import Shot
from varlide.media.stills.raw.tags import Dng, numbers
from varlide.media.stills.tiff_tags import TypedTags

Fields = dict[int, tuple[int, object]]
"""Each tag's type and value."""

_HEADER = b"II*\0\x08\0\0\0"
_WHITE = 65535  # and black is 0, since converters disagree on what a black level does to linear data
_PREVIEW_SIDE = 2048
_D65, _LINEAR_RAW, _JPEG, _YCBCR, _GREY = 21, 34892, 7, 6, 1

# What a DNG says of its camera, lens and look, all of which is as true of the restored pixels.
_CAMERA = {
    *(Base.Make, Base.Model, Base.UniqueCameraModel, Base.LocalizedCameraModel, Base.LensInfo),
    *(Base.ColorMatrix1, Base.ColorMatrix2, Base.ForwardMatrix1, Base.ForwardMatrix2, Base.AnalogBalance),
    *(Base.CameraCalibration1, Base.CameraCalibration2, Base.CameraCalibrationSignature),
    *(Base.CalibrationIlluminant1, Base.CalibrationIlluminant2, Base.AsShotNeutral, Base.AsShotWhiteXY),
    *(Base.BaselineExposure, Base.BaselineSharpness, Base.LinearResponseLimit, Base.ShadowScale),
    *(Base.ColorimetricReference, Base.AsShotProfileName, Base.ProfileName, Base.ProfileCalibrationSignature),
    *(Base.ProfileHueSatMapDims, Base.ProfileHueSatMapData1, Base.ProfileHueSatMapData2),
    *(Base.ProfileLookTableDims, Base.ProfileLookTableData, Base.ProfileToneCurve),
    *(Base.ProfileEmbedPolicy, Base.ProfileCopyright),
}
_GEOMETRY = {Base.OpcodeList3, Dng.DefaultUserCrop, Dng.ProfileGainTableMap}  # these lie beside the pixels
_PERSONAL = {Base.CameraSerialNumber, Base.DNGPrivateData}


def encode_dng(raw: LinearRaw, strip_metadata: bool) -> list[bytes | memoryview]:
    """The file's parts, in order."""
    shot, (height, width, colours) = raw.shot, raw.pixels.shape
    pixels, small = np.empty(raw.pixels.shape, "<u2"), []
    shrink = 1 << max(0, min(8, int(np.ceil(np.log2(max(height, width) / _PREVIEW_SIDE)))))
    scale = (_WHITE / shot.balance).astype(np.float32)
    for band, light in raw.restored_light():
        pixels[band] = np.minimum(light.transpose(1, 2, 0) * scale + 0.5, _WHITE)
        small.append(block_means(light, shrink))
    preview, preview_fields = _preview(np.concatenate(small, 1), shot, shrink)

    rows, columns = shot.crop
    image = _layout(width, height, colours, 16, len(preview), pixels.nbytes) | {
        Base.NewSubfileType: (LONG, 0),
        Base.Compression: (SHORT, 1),
        Base.PhotometricInterpretation: (SHORT, _LINEAR_RAW),
        Base.WhiteLevel: (LONG, (_WHITE,) * colours),
        Base.DefaultCropOrigin: (LONG, (columns.start, rows.start)),
        Base.DefaultCropSize: (LONG, (columns.stop - columns.start, rows.stop - rows.start)),
    }
    main = _camera(shot) | preview_fields
    if not strip_metadata:
        main |= _described(raw.metadata) | _copied(shot.dng, _PERSONAL)
    # Strip offsets count from the end of their directory, so the one of the pixels comes last.
    main[Base.SubIFDs] = (LONG, _typed(image | _copied(shot.dng, _GEOMETRY)))
    return [_HEADER, tiff_tags.pack_directory(_typed(main), len(_HEADER)), preview, pixels.data]


def _camera(shot: Shot) -> Fields:
    name = b" ".join(_text(shot.tags[tag]) for tag in (Base.Make, Base.Model) if tag in shot.tags)
    fields: Fields = {
        Base.DNGVersion: (BYTE, max(bytes((1, 4, 0, 0)), shot.dng.get(Base.DNGVersion, b""))),
        Base.DNGBackwardVersion: (BYTE, bytes((1, 3, 0, 0))),
        Base.UniqueCameraModel: (ASCII, name or "Unknown camera"),
        Base.Orientation: (SHORT, shot.orientation),
    }
    if len(shot.balance) > 1:
        if Base.ColorMatrix1 not in shot.dng:
            fields[Base.ColorMatrix1] = (SIGNED_RATIONAL, _fractions(shot.from_xyz))
            fields[Base.CalibrationIlluminant1] = (SHORT, _D65)
        if Base.AsShotWhiteXY not in shot.dng:
            fields[Base.AsShotNeutral] = (RATIONAL, _fractions(shot.balance[1] / shot.balance))
    return (
        fields
        | _copied(shot.tags, {Base.Make, Base.Model})
        | _copied(shot.dng, _CAMERA | set(Dng) - _GEOMETRY)
    )


def _described(metadata: Metadata) -> Fields:
    """EXIF, XMP and IPTC. An editor's settings stay, since they are still to be applied."""
    exif = io.BytesIO((metadata.exif or _HEADER).removeprefix(EXIF_HEADER))
    tags = next(tiff_tags.read_directories(exif), {}) if metadata.exif else {}
    tags.get(IFD.Exif, {}).pop(Base.CFAPattern, None)
    blocks = {Base.XMLPacket: (BYTE, metadata.xmp), Base.IPTCNAA: (UNDEFINED, metadata.iptc)}
    return _copied(tags, set(tags)) | {tag: field for tag, field in blocks.items() if field[1]}


def _preview(light: np.ndarray, shot: Shot, shrink: int) -> tuple[bytes, Fields]:
    rows, columns = (slice(side.start // shrink, -(-side.stop // shrink)) for side in shot.crop)
    shown = (for_display(to_srgb(light[:, rows, columns], shot), shot) * 255 + 0.5).astype(np.uint8)
    height, width, colours = shown.shape
    file = io.BytesIO()
    Image.fromarray(shown if colours == 3 else shown[..., 0]).save(file, "JPEG", quality=88, subsampling=0)
    jpeg = file.getvalue()
    fields = _layout(width, height, colours, 8, 0, len(jpeg)) | {
        Base.NewSubfileType: (LONG, 1),
        Base.Compression: (SHORT, _JPEG),
        Base.PhotometricInterpretation: (SHORT, _YCBCR if colours == 3 else _GREY),
    }
    if colours == 3:
        fields |= {Base.YCbCrSubSampling: (SHORT, (1, 1)), Base.YCbCrPositioning: (SHORT, 1)}
    return jpeg + bytes(len(jpeg) % 2), fields


def _layout(width: int, height: int, colours: int, bits: int, offset: int, size: int) -> Fields:
    return {
        Base.ImageWidth: (LONG, width),
        Base.ImageLength: (LONG, height),
        Base.BitsPerSample: (SHORT, (bits,) * colours),
        Base.SamplesPerPixel: (SHORT, colours),
        Base.PlanarConfiguration: (SHORT, 1),
        Base.RowsPerStrip: (LONG, height),
        Base.StripOffsets: (LONG, (offset,)),
        Base.StripByteCounts: (LONG, (size,)),
    }


def _copied(tags: tiff_tags.Tags, wanted: Container[int]) -> Fields:
    types = getattr(tags, "types", {})
    return {
        tag: (types[tag], value)
        for tag, value in tags.items()
        if tag in wanted and (types[tag] not in (RATIONAL, SIGNED_RATIONAL) or len(numbers(tags, tag)))
    }


def _typed(fields: Fields) -> TypedTags:
    values = {tag: value for tag, (_, value) in fields.items()}
    return TypedTags(values, {tag: kind for tag, (kind, _) in fields.items()})


def _fractions(values: np.ndarray) -> tuple[IFDRational, ...]:
    return tuple(IFDRational(round(value * 1_000_000), 1_000_000) for value in values.ravel().tolist())


def _text(value: str | bytes) -> bytes:
    return (value.encode() if isinstance(value, str) else value).strip(b"\0 ")
