"""Open a clip, find damage before the slow work starts, and decode its frames."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import av
import av.filter
from av.container import InputContainer
from av.stream import Disposition

from varlide.errors import VarlideError
from varlide.media.video.frames import FrameFormat

# Containers round their stated length, and some leave out the last frame's duration.
_LENGTH_TOLERANCE_SECONDS = 0.25


def open_clip(path: Path) -> tuple[InputContainer, av.VideoStream]:
    # A playlist under a clip's name must not make FFmpeg fetch addresses.
    try:
        container = av.open(f"file:{path}", options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        cause = error.strerror if not os.access(path, os.R_OK) else "not a video, or a damaged one"
        raise VarlideError(f"{path}: {cause}") from error
    for stream in container.streams.video:
        if stream.codec_context is not None and not stream.disposition & Disposition.attached_pic:
            return container, stream
    container.close()
    raise VarlideError(f"{path}: has no video track, or a damaged or unknown one")


def read_format(path: Path) -> FrameFormat:
    container, video = open_clip(path)
    with container:
        for frame in container.decode(video):
            return FrameFormat.of(frame, video.sample_aspect_ratio)
    raise VarlideError(f"{path}: the clip has no frames")


def count_frames(path: Path) -> int:
    """Count the shown frames without decoding. Raises for a clip that is cut short."""
    container, video = open_clip(path)
    with container:
        frames, end = 0, 0.0
        for packet in container.demux():
            if packet.is_corrupt:
                raise VarlideError(f"{path}: the clip is damaged or cut short after frame {frames}")
            frames += packet.stream is video and packet.size > 0 and not packet.is_discard
            if packet.pts is not None:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        # FFmpeg ends quietly where the file does, so hold it to what its header promised.
        if video.frames:
            cut_short = any(entry.pos + entry.size > path.stat().st_size for entry in video.index_entries)
        else:
            cut_short = end + _LENGTH_TOLERANCE_SECONDS < (container.duration or 0) / av.time_base
    if cut_short:
        raise VarlideError(f"{path}: the clip is cut short after frame {frames}")
    return frames


def decode_frames(path: Path, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """Frames in display order, each with a timestamp later than the one before."""
    last, step, delay = None, 1, None
    for packet in packets:
        lagging = packet.stream is not None and packet.stream.container.format.name == "avi"
        for frame in packet.decode():
            if frame.is_corrupt:
                raise VarlideError(f"{path}: the clip is damaged at {frame.time or 0:.2f} s")
            stamp = frame.pts
            if lagging:
                # AVI stores decoding times only, which lag by the frames that the decoder holds back.
                delay = (frame.dts or 0) if delay is None else delay
                stamp = None if frame.dts is None else frame.dts - delay
            if stamp is None:
                stamp = 0 if last is None else last + step
            frame.pts = last = stamp if last is None else max(stamp, last + 1)
            step = frame.duration or step
            yield frame


def deinterlace(frames: Iterable[av.VideoFrame], video: av.VideoStream) -> Iterator[av.VideoFrame]:
    """One whole frame for each pair of fields: the network would take the combing for detail."""
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(template=video), graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")
    ).configure()
    for frame in chain(frames, [None]):
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield graph.vpull()
