"""HDR frames as the SDR picture that the network knows, plus the headroom that makes them HDR again.

Like a photo's gain map, the headroom is 1 in shadows and mid-tones and grows in highlights. So an edit that
changes nothing returns the frame, and brightened shadows rise towards reference white, not to the peak.
"""

import numpy as np

from varlide.media.colour.hdr import PQ, hlg_to_light, light_to_hlg, light_to_pq, pq_to_light
from varlide.media.colour.srgb import light_to_srgb, srgb_to_light

# The signal of reference white (ITU-R BT.2408).
_PQ_WHITE, _HLG_WHITE = 0.58, 0.75
_BAND_ROWS = 16  # The temporaries of a band stay in the cache.


def split_hdr(signal: np.ndarray, transfer: int) -> tuple[np.ndarray, np.ndarray]:
    """PQ or HLG H×W×3 float32 to gamma-encoded SDR in the same primaries, and H×W×1 headroom."""
    to_light = pq_to_light if transfer == PQ else hlg_to_light
    white = _white(transfer)
    sdr, headroom = np.empty_like(signal), np.empty_like(signal[..., :1])
    for band in _bands(signal):
        light = to_light(signal[band]) / white
        peak = np.maximum(np.maximum(light[..., :1], light[..., 1:2]), light[..., 2:])
        excess = np.sqrt(np.sqrt(1 + np.square(np.square(peak))))
        sdr[band], headroom[band] = light_to_srgb(light / excess).clip(0, 1), excess
    return sdr, headroom


def join_hdr(sdr: np.ndarray, headroom: np.ndarray, transfer: int) -> np.ndarray:
    """The inverse of `split_hdr`."""
    to_signal = light_to_pq if transfer == PQ else light_to_hlg
    white = _white(transfer)
    signal = np.empty_like(sdr)
    for band in _bands(sdr):
        light = srgb_to_light(sdr[band]) * (headroom[band] * white)
        signal[band] = to_signal(light.clip(0, 1))
    return signal


def _white(transfer: int) -> float:
    return float(pq_to_light(np.array(_PQ_WHITE)) if transfer == PQ else hlg_to_light(np.array(_HLG_WHITE)))


def _bands(pixels: np.ndarray) -> list[slice]:
    return [slice(top, top + _BAND_ROWS) for top in range(0, len(pixels), _BAND_ROWS)]
