"""Open a clip, find damage before the slow work starts, and decode its frames."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby
from pathlib import Path

import av
import av.filter
from av.container import InputContainer
from av.stream import Disposition

from varlide.errors import VarlideError
from varlide.media.formats import MAX_MEGAPIXELS
from varlide.media.picture import check_size
from varlide.media.video.frames import FrameFormat
from varlide.media.video.timeline import Timeline


@contextmanager
def open_clip(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    # A playlist under a clip's name must not make FFmpeg fetch addresses.
    options = {"protocol_whitelist": "file", "export_xmp": "1"}
    try:
        container = av.open(f"file:{path}", options=options)
    except av.FFmpegError as error:
        cause = error.strerror if not os.access(path, os.R_OK) else "not a video, or a damaged one"
        raise VarlideError(f"{path}: {cause}") from error
    with container:
        for video in container.streams.video:
            if video.codec_context is not None and not video.disposition & Disposition.attached_pic:
                break
        else:
            raise VarlideError(f"{path}: has no video track, or a damaged or unknown one")
        # Most decoders hide damage unless told to stop at it. H.264's marks the frame, and would also
        # stop at the malformed SEI messages of some cameras' intact frames.
        if video.name != "h264":
            video.codec_context.options["err_detect"] = "crccheck+explode"
        try:
            yield container, video
        except av.InvalidDataError as error:
            raise VarlideError(f"{path}: the clip is damaged") from error


def read_timeline(path: Path, max_megapixels: float = MAX_MEGAPIXELS) -> Timeline:
    with open_clip(path) as (clip, video):
        _check_size(path, video.codec_context.width, video.codec_context.height, max_megapixels)
        return Timeline.scan(path, clip, video)


def read_format(path: Path, max_megapixels: float = MAX_MEGAPIXELS) -> FrameFormat:
    """Decode the whole clip, since any frame may be damaged, interlaced or of another size."""
    with open_clip(path) as (clip, video):
        stored = None
        for frame in decode_frames(path, clip.demux(video)):
            _check_size(path, frame.width, frame.height, max_megapixels)
            stored = (stored or FrameFormat.of(frame, video)).including(frame)
    if stored is None:
        raise VarlideError(f"{path}: the clip has no frames")
    return stored


def decode_frames(path: Path, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """Frames in display order, each with a timestamp later than the one before."""
    last, step, delay, started = None, 1, None, False
    for packet in packets:
        started = started or packet.is_keyframe
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if started:
                raise
            continue  # A stream that was cut out of a longer one starts between two keyframes.
        lagging = packet.stream is not None and packet.stream.container.format.name == "avi"
        for frame in frames:
            if frame.is_corrupt:
                raise VarlideError(f"{path}: the clip is damaged at {frame.time or 0:.2f} s")
            stamp, started = frame.pts, True
            if lagging:
                # AVI stores decoding times only, which lag by the frames that the decoder holds back.
                delay = (frame.dts or 0) if delay is None else delay
                stamp = None if frame.dts is None else frame.dts - delay
            if stamp is None:
                stamp = 0 if last is None else last + step
            frame.pts = last = stamp if last is None else max(stamp, last + 1)
            step = frame.duration or step
            yield frame


def deinterlace(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """One whole frame for each pair of fields: the network would take the combing for detail."""
    for _, alike in groupby(frames, lambda frame: (frame.width, frame.height, frame.format.name)):
        first, graph = next(alike), av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(template=first, time_base=first.time_base),
            graph.add("bwdif", "mode=send_frame:deint=interlaced"),
            graph.add("buffersink"),
        ).configure()
        for frame in chain([first], alike, [None]):
            graph.vpush(frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while True:
                    yield graph.vpull()


def _check_size(path: Path, width: int, height: int, max_megapixels: float) -> None:
    try:
        check_size([(width, height)], max_megapixels)
    except VarlideError as error:
        raise VarlideError(f"{path}: frames of {error}") from None
