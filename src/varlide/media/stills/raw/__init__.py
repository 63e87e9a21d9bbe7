"""Camera RAW. LibRaw decodes and demosaics it; levels and colours are handled here, without clipping."""

from varlide.media.stills.raw.develop import read_raw

__all__ = ["read_raw"]
