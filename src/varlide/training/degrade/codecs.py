"""Real encoders at low rates. On a nearly black picture they leave blocks and blotches of colour."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from varlide.errors import import_extra
from varlide.ops.colour import as_bytes


def through_jpeg(pixels: np.ndarray, harshness: float) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=round(98 - 58 * harshness**1.5))
    return np.asarray(Image.open(file))


def through_h264(pixels: np.ndarray, harshness: float) -> np.ndarray:
    av = import_extra("av", "train")
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width, encoder.pix_fmt, encoder.thread_count = *pixels.shape[:2], "yuv420p", 1
    encoder.options = {"qp": str(round(10 + 24 * harshness)), "preset": "veryfast"}
    frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
    packets = [*encoder.encode(frame), *encoder.encode(None), None]
    (decoded,) = (frame for packet in packets for frame in decoder.decode(packet))
    return decoded.to_ndarray(format="rgb24", interpolation=av.video.reformatter.Interpolation.BICUBIC)


def _encoded(pixels: np.ndarray, kind: float, harshness: float) -> np.ndarray:
    if kind < 0.2:
        return pixels
    return (through_jpeg if kind < 0.5 else through_h264)(pixels, harshness)


def as_encoded(pixels: Tensor, _may_compress: Tensor) -> Tensor:
    """Like `as_saved`, on the host."""
    pictures = as_bytes(pixels).permute(0, 2, 3, 1).contiguous().cpu().numpy()
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        encoded = np.stack(list(pool.map(_encoded, pictures, *torch.rand(2, len(pictures)).tolist())))
    return torch.from_numpy(encoded).to(pixels.device).permute(0, 3, 1, 2).contiguous() / 255
