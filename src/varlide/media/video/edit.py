"""Stream a clip through a function of its frames, keeping all else as it was."""

from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from varlide.errors import VarlideError
from varlide.media.atomic import atomic_path
from varlide.media.colour.hdr import HDR_TRANSFERS
from varlide.media.video.frames import FrameFormat
from varlide.media.video.hdr import join_hdr, split_hdr
from varlide.media.video.source import count_frames, decode_frames, deinterlace, open_clip, read_format
from varlide.media.video.tracks import add_companion, add_video, left_out

FrameEdit = Callable[[np.ndarray, float], np.ndarray]
"""Takes upright SDR float32 RGB and its time in seconds; returns the pixels to write."""

_MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
# Tags that describe the source's file, not its content.
_FILE_TAGS = ("major_brand", "minor_version", "compatible_brands", "encoder", "duration")


def edit_clip(
    source: Path,
    target: Path,
    edit: FrameEdit,
    *,
    strip_metadata: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[str]:
    """Write `target`, in the container that its suffix names, whole or not at all. Says what is left out."""
    muxer = _MUXERS.get(target.suffix.lower())
    if muxer is None:
        raise VarlideError(f"{target}: a clip can be written as {', '.join(_MUXERS)}")
    try:
        stored, total = read_format(source), count_frames(source)
        clip, video = open_clip(source)
        tags = {} if strip_metadata else _content_tags(clip)
        with clip, atomic_path(target) as temporary, _open_output(temporary, muxer, tags) as output:
            if not strip_metadata:
                output.set_chapters(clip.chapters())
            track = add_video(output, video, stored)
            others = [stream for stream in clip.streams if stream is not video]
            writers = {stream.index: add_companion(output, stream) for stream in others}
            notes = [left_out(stream) for stream in others if not writers[stream.index]]
            frames = decode_frames(source, _video_packets(clip, video, writers))
            for done, frame in enumerate(deinterlace(frames, video) if stored.interlaced else frames, 1):
                output.mux(track.encode(_edit_frame(frame, stored, edit)))
                if progress:
                    progress(done, max(done, total))
            output.mux(track.encode(None))
    except av.InvalidDataError as error:
        raise VarlideError(f"{source}: the clip is damaged") from error
    except av.FFmpegError as error:
        raise VarlideError(f"{source}: cannot be made into {target.name}: {error.strerror}") from error
    return notes


def _edit_frame(frame: av.VideoFrame, stored: FrameFormat, edit: FrameEdit) -> av.VideoFrame:
    pixels, seconds = stored.to_pixels(frame), frame.time or 0.0
    if stored.transfer in HDR_TRANSFERS:
        sdr, headroom = split_hdr(pixels, stored.transfer)
        pixels = join_hdr(edit(sdr, seconds), headroom, stored.transfer)
    else:
        pixels = edit(pixels, seconds)
    result = stored.to_frame(pixels)
    result.pts, result.duration, result.time_base = frame.pts, frame.duration, frame.time_base
    return result


def _video_packets(
    clip: InputContainer, video: av.VideoStream, writers: dict[int, Callable[[av.Packet], None] | None]
) -> Iterator[av.Packet]:
    """The picture's packets. Sound and subtitles go to the output as they pass."""
    for packet in clip.demux():
        if packet.stream is video:
            yield packet
        elif write := writers[packet.stream_index]:
            write(packet)


def _content_tags(clip: InputContainer) -> dict[str, str]:
    return {key: value for key, value in clip.metadata.items() if key.lower() not in _FILE_TAGS}


def _open_output(path: Path, muxer: str, tags: dict[str, str]) -> OutputContainer:
    # Sound often starts a little before zero, and must not push the picture's times along.
    options = {"avoid_negative_ts": "disabled"}
    if muxer in ("mp4", "mov"):
        # Phones store place and model under keys like com.apple.quicktime.make, which need this flag.
        keyed = "+use_metadata_tags" if any("." in key for key in tags) else ""
        # Edit lists are in the movie's time scale, whose default would round a late start to milliseconds.
        options |= {"movflags": f"+faststart{keyed}", "movie_timescale": "90000"}
    output = av.open(f"file:{path}", "w", format=muxer, container_options=options)
    output.metadata.update(tags)
    return output
