"""Encoding a JPEG, with Pillow, which unlike libvips takes quantisation tables."""

import io
import struct

import numpy as np
from PIL import Image

from varlide.errors import VarlideError
from varlide.media.picture import GainMap, Metadata, Picture, to_depth
from varlide.media.stills import motion, ultra_hdr, xmp
from varlide.media.stills.jpeg_segments import APP1, APP2, APP13, COMMENT, MAX_SEGMENT, Segment
from varlide.media.stills.metadata import PHOTOSHOP_HEADER, XMP_EXTENSION_HEADER, XMP_HEADER, iptc_resource

FULL_CHROMA_QUALITY = 95

_GAIN_MAP_QUALITY = 85
_AFTER_JFIF = 20


def encode_jpeg(picture: Picture, quality: int) -> bytes:
    encoded, metadata = _encode_pixels(picture, quality), picture.metadata
    gain_map = _encode_gain_map(picture.gain_map) if picture.gain_map else b""
    segments = _segments(metadata, motion.xmp_with_directory(metadata, "image/jpeg", len(gain_map)))
    if gain_map:
        segments.append(Segment(APP2, ultra_hdr.ISO_VERSION))
        before = _AFTER_JFIF + sum(len(segment.packed()) for segment in segments)
        segments.append(ultra_hdr.index_segment(before, len(encoded) - _AFTER_JFIF, len(gain_map)))
    return motion.appended(_with_segments(encoded, segments) + gain_map, metadata.clip)


def _encode_gain_map(gain_map: GainMap) -> bytes:
    segments = [*_xmp_segments(ultra_hdr.map_xmp(gain_map)), ultra_hdr.map_iso_segment(gain_map)]
    return _with_segments(_encode_pixels(gain_map.picture, _GAIN_MAP_QUALITY), segments)


def _encode_pixels(picture: Picture, quality: int) -> bytes:
    """At this quality, but in no frequency and no channel more coarsely than the JPEG that it came from."""
    pixels = to_depth(picture.pixels, np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if image.has_transparency_data:
        flat = Image.new(image.mode[:-1], image.size, "white")
        flat.paste(image, mask=image)
        image = flat
    tables, source = _standard_tables(quality), picture.compression
    if source and source.tables is not None:
        tables = np.minimum(tables, source.tables)
    subsampling = "4:4:4" if quality >= FULL_CHROMA_QUALITY else source.subsampling if source else "4:2:0"
    options = {"qtables": tables.tolist(), "subsampling": subsampling, "dpi": picture.dpi or (72, 72)}
    encoded = _save(image, icc_profile=picture.icc, **options)
    # The standard Huffman codes waste most on smooth pictures. Fitting them needs all of it in memory.
    is_smooth = len(encoded) < image.width * image.height / 8
    return _save(image, icc_profile=picture.icc, optimize=True, **options) if is_smooth else encoded


def _standard_tables(quality: int) -> np.ndarray:
    probe = Image.open(io.BytesIO(_save(Image.new("RGB", (1, 1)), quality=quality)))
    return np.array(list(probe.quantization.values()))  # type: ignore[attr-defined]


def _save(image: Image.Image, **options: object) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", **options)
    return encoded.getvalue()


def _segments(metadata: Metadata, packet: bytes | None) -> list[Segment]:
    resources = iptc_resource(metadata.iptc) if metadata.iptc else b""
    return [
        *([_checked("EXIF", Segment(APP1, metadata.exif))] if metadata.exif else []),
        *(_xmp_segments(packet) if packet else []),
        *(Segment(APP13, PHOTOSHOP_HEADER + part) for _, part in _parts(resources)),
        *(Segment(COMMENT, comment) for comment in metadata.comments),
    ]


def _xmp_segments(packet: bytes) -> list[Segment]:
    packet, extension = xmp.split(packet, MAX_SEGMENT - len(XMP_HEADER) - 2)
    start = XMP_EXTENSION_HEADER + xmp.digest(extension).encode()
    parts = (start + struct.pack(">II", len(extension), at) + part for at, part in _parts(extension))
    return [_checked("XMP", Segment(APP1, XMP_HEADER + packet)), *(Segment(APP1, part) for part in parts)]


def _parts(data: bytes, size: int = 65400) -> list[tuple[int, bytes]]:
    return [(at, data[at : at + size]) for at in range(0, len(data), size)]


def _checked(name: str, segment: Segment) -> Segment:
    if len(segment.data) > MAX_SEGMENT:
        raise VarlideError(f"its {name} is too long for a JPEG: choose another --format, or --strip-metadata")
    return segment


def _with_segments(encoded: bytes, segments: list[Segment]) -> bytes:
    packed = (segment.packed() for segment in segments)
    return b"".join([encoded[:_AFTER_JFIF], *packed, memoryview(encoded)[_AFTER_JFIF:]])
