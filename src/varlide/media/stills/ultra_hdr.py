"""How a JPEG holds a gain map: Google's Ultra HDR 1.1, with the numbers in both XMP and ISO 21496-1.

libvips reads the numbers. Its writer would drop the photo's own XMP and has no place for a clip.
"""

import math
import struct

import numpy as np
import pyvips

from varlide.media.picture import GainMap, Picture
from varlide.media.stills import xmp
from varlide.media.stills.gain_map import brightness
from varlide.media.stills.jpeg_segments import APP2, Jpeg, Segment

ISO, INDEX = b"urn:iso:std:iso:ts:21496:-1\0", b"MPF\0"
ISO_VERSION = ISO + bytes(4)

_DENOMINATOR = 1 << 20


def is_gain_map(jpeg: Jpeg) -> bool:
    return any(s.data.startswith(ISO) or b"hdrgm:GainMapMax" in s.data for s in jpeg.header)


def read_gain_map(jpeg: Jpeg, decoded: Picture, base: Picture) -> GainMap:
    """From an embedded JPEG and its upright pixels. Raises pyvips.Error if its numbers are of no use."""
    # All the numbers lie in the map, so any picture can stand in for the base.
    source = pyvips.Source.new_from_memory(jpeg.stream() * 2)
    header = pyvips.Image.uhdrload_source(source)

    def field(name: str) -> tuple[float, ...]:
        return tuple(np.atleast_1d(header.get(f"gainmap-{name}")).tolist())

    def stops(name: str) -> tuple[float, ...]:
        return tuple(map(math.log2, field(name)))

    return GainMap(
        decoded,
        brightness(base.pixels, *decoded.pixels.shape[:2]),
        base.pixels.shape[:2],
        lowest=stops("min-content-boost"),
        highest=stops("max-content-boost"),
        gamma=field("gamma"),
        sdr_offset=field("offset-sdr"),
        hdr_offset=field("offset-hdr"),
        headroom=stops("hdr-capacity-min") + stops("hdr-capacity-max"),
        in_base_colours=bool(header.get("gainmap-use-base-cg")),
    )


def map_xmp(gain_map: GainMap) -> bytes:
    values: dict[str, object] = {"hdrgm:Version": "1.0", "hdrgm:BaseRenditionIsHDR": "False"}
    for name, stops in zip(("Min", "Max"), gain_map.headroom, strict=True):
        values[f"hdrgm:HDRCapacity{name}"] = f"{stops:.6f}"
    elements = ""
    for name, channels in _numbers(gain_map).items():
        if len(set(channels)) == 1:
            values[f"hdrgm:{name}"] = f"{channels[0]:.6f}"
        else:
            items = "".join(f"<rdf:li>{value:.6f}</rdf:li>" for value in channels)
            elements += f"<hdrgm:{name}><rdf:Seq>{items}</rdf:Seq></hdrgm:{name}>"
    return xmp.with_properties(None, values, elements)


def map_iso_segment(gain_map: GainMap) -> Segment:
    channels = list(zip(*_numbers(gain_map).values(), strict=True))
    channels = channels if len(set(channels)) > 1 else channels[:1]
    flags = 0x80 * (len(channels) > 1) + 0x40 * gain_map.in_base_colours
    values = [*gain_map.headroom, *(value for channel in channels for value in channel)]
    fractions = (struct.pack(">iI", round(value * _DENOMINATOR), _DENOMINATOR) for value in values)
    return Segment(APP2, ISO_VERSION + bytes([flags]) + b"".join(fractions))


def index_segment(before: int, after: int, map_size: int) -> Segment:
    """The Multi-Picture index (CIPA DC-007) of a JPEG with so many bytes on each side of it, and its map."""
    tags = struct.pack(">HHHI4sHHIIHHIII", 3, 0xB000, 7, 4, b"0100", 0xB001, 4, 1, 2, 0xB002, 7, 32, 50, 0)
    length = 8 + len(tags) + 32  # from the byte order mark, which offsets count from too
    primary = struct.pack(">III4x", 0x030000, before + 4 + len(INDEX) + length + after, 0)
    secondary = struct.pack(">III4x", 0, map_size, length + after)
    return Segment(APP2, INDEX + b"MM\0*\0\0\0\x08" + tags + primary + secondary)


def _numbers(gain_map: GainMap) -> dict[str, tuple[float, ...]]:
    """By their names in XMP, in ISO 21496-1's order."""
    return {
        "GainMapMin": gain_map.lowest,
        "GainMapMax": gain_map.highest,
        "Gamma": gain_map.gamma,
        "OffsetSDR": gain_map.sdr_offset,
        "OffsetHDR": gain_map.hdr_offset,
    }
