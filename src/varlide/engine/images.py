"""NumPy arrays, PIL images and tensors as H×W×C pixels, and back to their own kind."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image

from varlide.media.depth import OVERSHOOT

AnyImage = TypeVar("AnyImage", np.ndarray, Image.Image, torch.Tensor)
Change = Callable[[np.ndarray], np.ndarray]


def check_range(lowest: float, highest: float) -> None:
    # Resampling overshoots a little. Anything further out is on another scale, or is not a number.
    if not -0.25 <= lowest <= highest <= OVERSHOOT:
        raise ValueError(f"floating-point pixels must lie in 0..1, not in {lowest}..{highest}")


def is_rgb_batch(image: torch.Tensor) -> bool:
    """Whether it is floating-point, N×3×H×W and not empty."""
    return image.is_floating_point() and image.dim() == 4 and image.shape[1] == 3 and image.numel() > 0


def checked(pixels: np.ndarray) -> np.ndarray:
    """The same pixels as H×W×C in the machine's byte order, or an error that says what is wrong."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise ValueError(f"expected H×W or H×W×C pixels with 1 to 4 channels, not the shape {pixels.shape}")
    if pixels.dtype.kind != "f" and pixels.dtype.name not in ("uint8", "uint16"):
        raise ValueError(f"expected uint8, uint16 or floating-point pixels, not {pixels.dtype}")
    if pixels.dtype.kind == "f":
        check_range(pixels.min(), pixels.max())
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _change_array(array: np.ndarray, change: Change) -> np.ndarray:
    return change(checked(array)).reshape(array.shape).astype(array.dtype, copy=False)


def _change_tensor(tensor: torch.Tensor, change: Change) -> torch.Tensor:
    if tensor.dim() == 4:
        return torch.stack([_change_tensor(picture, change) for picture in tensor])
    if tensor.dim() not in (2, 3) or (tensor.dim() == 3 and len(tensor) > 4):
        raise ValueError(f"expected an H×W, C×H×W or N×C×H×W tensor, not the shape {tuple(tensor.shape)}")
    planes = tensor.detach().cpu().reshape(-1, *tensor.shape[-2:])
    pixels = (planes.float() if planes.dtype == torch.bfloat16 else planes).permute(1, 2, 0).numpy()
    return torch.from_numpy(_change_array(pixels, change)).permute(2, 0, 1).reshape(tensor.shape).to(tensor)


def _change_pil(image: Image.Image, change: Change) -> Image.Image:
    """Palette, one-bit and colour-key pictures cannot hold the result, and come back as RGB(A)."""
    if image.mode in ("I", "I;16", "I;16L", "I;16B", "I;16N"):
        deep = np.asarray(image)
        if deep.min() < 0 or deep.max() > 65535:
            raise ValueError("an integer PIL image must lie in 0..65535")
        result = Image.fromarray(_change_array(deep.astype(np.uint16), change).astype(deep.dtype))
    elif image.mode in ("L", "LA", "RGB", "RGBA", "F") and "transparency" not in image.info:
        result = Image.fromarray(_change_array(np.asarray(image), change))
    else:
        converted = image.convert("RGBA" if image.has_transparency_data else "RGB")
        result = _change_pil(converted, change)
        if image.mode not in ("CMYK", "YCbCr", "HSV", "LAB"):
            return result
        # The way there and back is lossy: CMYK would lose its black plate.
        return image.copy() if result == converted else result.convert(image.mode)
    result.info = image.info.copy()
    return result


def change_image(image: Any, change: Change) -> Any:
    if isinstance(image, np.ndarray):
        return _change_array(image, change)
    if isinstance(image, torch.Tensor):
        return _change_tensor(image, change)
    if isinstance(image, Image.Image):
        return _change_pil(image, change)
    raise TypeError(f"expected a NumPy array, a PIL image or a tensor, not {type(image).__name__}")
