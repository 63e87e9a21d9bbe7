"""HDR (PQ, HLG or linear light) to 16-bit sRGB, for pictures and video frames alike.

HDR's reference white, 203 cd/m² (ITU-R BT.2408), counts as 1. Light below half of that is kept as it is,
so the shadows lose nothing, and the rest is rolled off towards sRGB's white. The mapping is the same for
every picture, so it cannot make a clip flicker.
"""

from functools import cache

import numpy as np

from varlide.media.colour.primaries import BT709, BT2020, PRIMARIES, rgb_to_xyz
from varlide.media.depth import exceeds, full_scale

# Transfer characteristics, as ITU-T H.273 and FFmpeg number them.
LINEAR, PQ, HLG = 8, 16, 18
HDR_TRANSFERS = (PQ, HLG)

_WHITE_NITS = 203.0
_HLG_PEAK_NITS, _HLG_GAMMA = 1000.0, 1.2
_PQ_M1, _PQ_M2, _PQ_C1, _PQ_C2, _PQ_C3 = 1305 / 8192, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
_HLG_A, _HLG_B, _HLG_C = 0.17883277, 0.28466892, 0.55991073
_KNEE = 0.5
_BAND_PIXELS = 1 << 15  # the float temporaries of a band stay in the cache


def hdr_to_sdr(pixels: np.ndarray, transfer: int, primaries: int = BT2020) -> np.ndarray:
    """Full-range uint8 or uint16 H×W×C (float for LINEAR) to uint16 sRGB. Alpha passes through.

    `transfer` and `primaries` are H.273 numbers. Unknown primaries are taken as BT.2020.
    """
    to_xyz = rgb_to_xyz(PRIMARIES.get(primaries, PRIMARIES[BT2020]))
    to_srgb = np.linalg.solve(rgb_to_xyz(PRIMARIES[BT709]), to_xyz)
    colours = 3 if pixels.shape[2] >= 3 else 1
    luminance, mix = (to_xyz[1], to_srgb) if colours == 3 else (np.ones(1), np.eye(1))
    top = full_scale(pixels.dtype)
    beyond_white = transfer != LINEAR or exceeds(pixels, top)

    flat = pixels.reshape(-1, pixels.shape[2])
    result = np.empty(flat.shape, np.uint16)
    for start in range(0, len(flat), _BAND_PIXELS):
        band = slice(start, start + _BAND_PIXELS)
        signal = flat[band, :colours].T
        light = signal / np.float32(top) if transfer == LINEAR else _light_table(transfer, top).take(signal)
        if transfer == HLG:
            light *= (luminance.astype(np.float32) @ light) ** (_HLG_GAMMA - 1) * (
                _HLG_PEAK_NITS / _WHITE_NITS
            )
        light = np.maximum(mix.astype(np.float32) @ light, 0)
        light = _roll_off(light) if beyond_white else np.minimum(light, 1)
        encoded = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
        result[band, :colours] = (encoded * 65535 + 0.5).T
        result[band, colours:] = flat[band, colours:].clip(0, top) * (65535 / top) + 0.5
    return result.reshape(pixels.shape)


def pq_to_light(signal: np.ndarray) -> np.ndarray:
    """PQ's display light, with 10,000 cd/m² at 1 (ITU-R BT.2100, table 4)."""
    root = signal ** (1 / _PQ_M2)
    return (np.maximum(root - _PQ_C1, 0) / (_PQ_C2 - _PQ_C3 * root)) ** (1 / _PQ_M1)


def light_to_pq(light: np.ndarray) -> np.ndarray:
    root = light**_PQ_M1
    return ((_PQ_C1 + _PQ_C2 * root) / (1 + _PQ_C3 * root)) ** _PQ_M2


def hlg_to_light(signal: np.ndarray) -> np.ndarray:
    """HLG's scene light, from 0 to 1 (ITU-R BT.2100, table 5)."""
    upper = (np.exp((signal - _HLG_C) / _HLG_A) + _HLG_B) / 12
    return np.where(signal > 0.5, upper, signal**2 / 3)


def light_to_hlg(light: np.ndarray) -> np.ndarray:
    upper = _HLG_A * np.log(np.maximum(12 * light, 1) - _HLG_B) + _HLG_C
    return np.where(light > 1 / 12, upper, np.sqrt(3 * light))


@cache
def _light_table(transfer: int, top: int) -> np.ndarray:
    signal = np.linspace(0, 1, top + 1)
    light = pq_to_light(signal) * (10000 / _WHITE_NITS) if transfer == PQ else hlg_to_light(signal)
    return light.astype(np.float32)


def _roll_off(light: np.ndarray) -> np.ndarray:
    """Compress highlights by one factor for all channels, which keeps their hue."""
    peak = np.maximum(light.max(axis=0), _KNEE)
    excess = peak - _KNEE
    return light * ((_KNEE + excess / (1 + excess / (1 - _KNEE))) / peak)
