"""Small clips for tests. They are made from YUV planes, so no colour conversion is taken on trust."""

from fractions import Fraction

import av
import numpy as np

BT709, BT601, BT2020 = 1, 6, 9
_RED_BLUE = {BT709: (0.2126, 0.0722), BT601: (0.299, 0.114), BT2020: (0.2627, 0.0593)}


def to_yuv(rgb, matrix=BT709, full=False, bits=8):
    red, blue = _RED_BLUE[matrix]
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = np.stack([(rgb[..., 2] - luma) / (2 - 2 * blue), (rgb[..., 0] - luma) / (2 - 2 * red)])
    step, top = 2 ** (bits - 8), 2**bits - 1
    luma, chroma = (luma * top, chroma * top) if full else ((16 + 219 * luma) * step, 224 * chroma * step)
    planes = np.concatenate([luma[None], chroma + 128 * step])
    return planes.round().clip(0, top).astype(np.uint8 if bits == 8 else np.uint16)


def write_clip(
    path,
    pictures,
    *,
    times=None,
    time_base=Fraction(1, 30),
    matrix=BT709,
    full=False,
    bits=8,
    chroma="420",
    codec="libx264",
    options=None,
    audio=None,
    seconds=None,
    tags=None,
    prepare=lambda stream: None,
    muxer=None,
    **encoder,
):
    """Write RGB pictures in 0..1. `audio` names a codec for a tone of `seconds`, or the clip's length."""
    depth = "" if bits == 8 else f"{bits}le"
    times = times or range(len(pictures))
    if muxer is None:
        muxer = {"movflags": "faststart+use_metadata_tags"} if path.suffix in (".mp4", ".mov") else {}
    with av.open(path, "w", container_options=muxer) as clip:
        clip.metadata.update(tags or {})
        height, width = pictures[0].shape[:2]
        options = options or ({"crf": "1", "preset": "veryfast"} if codec == "libx264" else {"qmax": "2"})
        video = clip.add_stream(codec, 30, options, width=width, height=height, time_base=time_base)
        settings = {"pix_fmt": f"yuv{chroma}p{depth}", "colorspace": matrix, "color_range": 1 + full}
        for name, value in (settings | encoder).items():
            setattr(video.codec_context, name, value)
        prepare(video)
        sound = audio and clip.add_stream(audio, 48000, layout="stereo")
        for picture, time in zip(pictures, times, strict=True):
            frame = av.VideoFrame(width, height, f"yuv444p{depth}")
            for plane, values in zip(frame.planes, to_yuv(picture, matrix, full, bits), strict=True):
                np.frombuffer(plane, values.dtype).reshape(height, -1)[:, :width] = values
            frame.pts, frame.time_base = time, time_base
            frame.chroma_location = video.codec_context.chroma_sample_location or 1  # left, as players assume
            clip.mux(video.encode(frame))
        clip.mux(video.encode(None))
        if sound:
            samples = round(48000 * (seconds or len(pictures) / 30))
            tone = 0.5 * np.sin(np.arange(samples, dtype=np.float32) * (2 * np.pi * 440 / 48000))
            frame = av.AudioFrame.from_ndarray(np.stack([tone, tone]), "fltp", "stereo")
            frame.sample_rate, frame.pts = 48000, 0
            clip.mux(sound.encode(frame) + sound.encode(None))
    return path


def read_frames(path):
    with av.open(path) as clip:
        return list(clip.decode(video=0))


def planes(frame):
    """3×H×W code values."""
    deep = frame.format.components[0].bits > 8
    full = frame.reformat(format="yuv444p10le" if deep else "yuv444p", interpolation="POINT")
    rows = (np.frombuffer(plane, np.uint16 if deep else np.uint8) for plane in full.planes)
    return np.stack([row.reshape(frame.height, -1)[:, : frame.width] for row in rows]).astype(float)


def texture(seed=0, height=48, width=64, level=0.1):
    blocks = np.random.default_rng(seed).uniform(0.4, 1.6, (height // 8 + 1, width // 8 + 1, 1))
    return (level * blocks).repeat(8, 0).repeat(8, 1).repeat(3, 2)[:height, :width].astype(np.float32)
