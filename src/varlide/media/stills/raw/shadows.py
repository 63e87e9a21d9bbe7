"""Getting rid of noise below black, which no picture format holds, without tinting the shadows."""

from collections.abc import Callable, Iterator

import numpy as np

from varlide.media.colour.primaries import BT709, PRIMARIES, rgb_to_xyz
from varlide.media.stills.raw.blocks import block_means, enlarged

_BAND, _MARGIN, _BLOCK = 512, 68, 4  # the margin is as far as `_average_shadows` looks
_SHADOWS = 3  # in undershoots: the light above which noise is left as it is
_COLOUR_ERROR = 0.02  # of that light: how far noise moves a local mean colour
_LUMINANCE = rgb_to_xyz(PRIMARIES[BT709])[1:2].astype(np.float32)


def above_black(
    light_of: Callable[[int, int], np.ndarray], height: int, undershoot: float
) -> Iterator[tuple[slice, np.ndarray]]:
    """Bands as their rows and C×h×W light. `light_of(top, bottom)` has noise down to -undershoot."""
    for top in range(0, height, _BAND):
        first = max(top - _MARGIN, 0)
        light = light_of(first, top + _BAND + _MARGIN)
        if undershoot:
            _average_shadows(light, _SHADOWS * undershoot)
        yield slice(top, top + _BAND), np.maximum(light[:, top - first :][:, :_BAND], 0)


def _average_shadows(light: np.ndarray, limit: float) -> None:
    """Make noisy shadows positive without changing their local mean, in place.

    Clipping at black would add the most light to the noisiest channels, red and blue. So below `limit`, a
    pixel keeps its own brightness and takes the mean colour of the shadows around it.
    """
    means = block_means(light, _BLOCK)
    dark = (2 - 2 * means.max(axis=0, keepdims=True) / np.float32(limit)).clip(0, 1)
    if not dark.any():
        return
    brightness = np.maximum(_luminance(light), 0)
    near = _blur(dark * np.concatenate([means, block_means(brightness, _BLOCK), np.ones_like(dark)]), 3)
    far = _blur(near, 12)
    # Where noise drowns the signal, it takes more pixels to tell their colour.
    level = far[:-2].mean(axis=0) / (far[-1] + 1e-12)
    sums = far + (near - far) * (10 * level / np.float32(limit) - 0.5).clip(0, 1)
    mean_light = _grey_if_in_doubt(sums[:-2], sums[-1] * np.float32(_COLOUR_ERROR * limit))
    colour = mean_light.clip(0) / (sums[-2] + 1e-12)
    # Weighted before enlarging, since the colour of a block with no shadows means nothing.
    full_size = enlarged(np.concatenate([dark, dark * colour]), _BLOCK, 0, *light.shape[1:])
    not_a_lamp = (3 - brightness / np.float32(limit)).clip(0, 1)
    light += not_a_lamp * (full_size[1:] * brightness - full_size[:1] * light)


def _grey_if_in_doubt(light: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Without the colour that noise of this size explains, which in black parts would be vivid blotches."""
    grey = _luminance(light)
    chroma = light - grey
    return grey + chroma * (1 - error**2 / ((chroma**2).sum(axis=0) + 1e-20)).clip(0)


def _luminance(light: np.ndarray) -> np.ndarray:
    return np.tensordot(_LUMINANCE, light, 1) if len(light) == 3 else light


def _blur(planes: np.ndarray, passes: int) -> np.ndarray:
    for _ in range(passes):
        padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)), "edge")
        rows = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
        planes = (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16
    return planes
