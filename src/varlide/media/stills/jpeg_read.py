"""Reading a JPEG with all that it carries: metadata, a gain map, a motion photo's clip."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyvips
from PIL import JpegImagePlugin

from varlide.errors import VarlideError
from varlide.media.colour import spaces
from varlide.media.colour.primaries import ADOBE_RGB
from varlide.media.picture import EMBEDDED_LEFT_OUT, Compression, Picture, check_size
from varlide.media.stills import motion, pillow_frames, ultra_hdr, vips_read, xmp
from varlide.media.stills.jpeg_segments import APP0, APP1, APP2, APP13, APP14, COMMENT, START, Jpeg
from varlide.media.stills.metadata import EXIF_HEADER, PHOTOSHOP_HEADER, XMP_EXTENSION_HEADER, XMP_HEADER
from varlide.media.stills.orientation import transposes

# How the segments start that are either kept or only describe the encoding.
_KNOWN = {
    APP0: (b"",),
    APP1: (EXIF_HEADER[:4], XMP_HEADER, XMP_EXTENSION_HEADER),
    APP2: (b"ICC_PROFILE", ultra_hdr.INDEX, ultra_hdr.ISO),
    APP13: (PHOTOSHOP_HEADER,),
    APP14: (b"Adobe",),
    COMMENT: (b"",),
}
_APP11 = 0xEB


def read_jpeg(path: Path, max_megapixels: float) -> list[Picture]:
    data = path.read_bytes()
    jpeg = Jpeg.parse(data)
    picture = _with_segments(_decode(jpeg, max_megapixels), jpeg)
    clip, clip_start = motion.clip_after_jpeg(data, jpeg.end)
    picture = picture.with_metadata(clip=clip)
    rest = data[jpeg.end : clip_start]
    # A gain map that is damaged or of an unknown kind must not cost the picture.
    with suppress(VarlideError, pyvips.Error):
        for start, embedded in _pictures(rest):
            if ultra_hdr.is_gain_map(embedded):
                decoded = _decode(embedded, max_megapixels, picture.orientation)
                picture = replace(picture, gain_map=ultra_hdr.read_gain_map(embedded, decoded, picture))
                rest = rest[:start] + rest[embedded.end :]
                break
    if START + b"\xff" in rest or (
        b"hdrgm:Version" in (picture.metadata.xmp or b"") and not picture.gain_map
    ):
        picture = picture.noting(
            "other embedded pictures left out" if picture.gain_map else EMBEDDED_LEFT_OUT
        )
    elif rest.strip(b"\0\xff\r\n "):
        picture = picture.noting("data after the picture left out")
    return [picture]


def read_mpo(path: Path, max_megapixels: float) -> list[Picture]:
    views = pillow_frames.read_frames("JPEG", path, max_megapixels)
    jpegs = [jpeg for _, jpeg in _pictures(path.read_bytes())]
    return [view.noting(*jpeg.check()) for view, jpeg in zip(views, jpegs, strict=False)]


def _pictures(data: bytes) -> Iterator[tuple[int, Jpeg]]:
    """The JPEG streams that follow one another, and where each starts."""
    end = 0
    while (start := data.find(START + b"\xff", end)) >= 0:
        jpeg = Jpeg.parse(data, start)
        end = jpeg.end
        yield start, jpeg


def _decode(jpeg: Jpeg, max_megapixels: float, orientation: int | None = None) -> Picture:
    source = pyvips.Source.new_from_memory(jpeg.stream())
    image = pyvips.Image.jpegload_source(source, access="sequential", fail_on="error")
    check_size([(image.width, image.height)], max_megapixels)
    notes = jpeg.check()
    picture = vips_read.decode(image, orientation=orientation).noting(*notes)
    picture = replace(picture, lossless=False, compression=_compression(jpeg, picture.orientation))
    # A camera set to Adobe RGB embeds no profile, and says so only in EXIF.
    if vips_read.field(image, "exif-ifd4-InteroperabilityIndex", "").startswith("R03"):
        picture = spaces.with_space(picture, "Compatible with Adobe RGB (1998)", ADOBE_RGB, (563 / 256,))
    return picture


def _compression(jpeg: Jpeg, orientation: int) -> Compression:
    bare = replace(jpeg, scans=b"").stream([segment for segment in jpeg.header if not segment.is_metadata])
    header = JpegImagePlugin.JpegImageFile(io.BytesIO(bare))
    luma, *chroma = (np.reshape(header.quantization[layer[3]], (8, 8)) for layer in header.layer)
    tables = np.stack([luma, np.min(chroma or [luma], axis=0)])
    subsampling = {1: "4:2:2", 2: "4:2:0"}.get(JpegImagePlugin.get_sampling(header), "4:4:4")
    if transposes(orientation):  # what was stored along the rows now runs down the columns
        tables = np.minimum(tables, tables.swapaxes(1, 2))
        subsampling = subsampling.replace("4:2:2", "4:4:4")
    return Compression("JPEG", subsampling, tables.reshape(2, 64), size=len(bare) + len(jpeg.scans))


def _with_segments(picture: Picture, jpeg: Jpeg) -> Picture:
    """Add what libvips does not read, and name what nobody does."""
    packet = next(iter(jpeg.find(APP1, XMP_HEADER)), None)
    # Each part starts with the extension's digest, its length and the part's offset.
    parts = sorted(part for part in jpeg.find(APP1, XMP_EXTENSION_HEADER) if packet and part[:32] in packet)
    whole = xmp.joined(packet, b"".join(part[40:] for part in parts)) if packet and parts else None
    if jpeg.find(APP1, XMP_EXTENSION_HEADER) and not whole:
        picture = picture.noting("damaged extended XMP left out")
    resources = b"".join(jpeg.find(APP13, PHOTOSHOP_HEADER))
    unknown = [s for s in jpeg.header if s.is_metadata and not s.data.startswith(_KNOWN.get(s.marker, ()))]
    names = (
        "Content Credentials" if s.marker == _APP11 and b"c2pa" in s.data else f"APP{s.marker - APP0}"
        for s in unknown
    )
    if listed := ", ".join(dict.fromkeys(names)):
        picture = picture.noting(f"segments left out: {listed}")
    iptc = PHOTOSHOP_HEADER + resources if resources else None
    return picture.with_metadata(xmp=whole or packet, iptc=iptc, comments=tuple(jpeg.find(COMMENT)))
