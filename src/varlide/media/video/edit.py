"""Stream a clip through a function of its frames, keeping all else as it was."""

from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from varlide.errors import VarlideError
from varlide.media.atomic import Origin, check_not_an_input, result_path
from varlide.media.colour.hdr import HDR_TRANSFERS
from varlide.media.formats import MAX_MEGAPIXELS
from varlide.media.video.boxes import Boxes
from varlide.media.video.frames import FrameFormat
from varlide.media.video.hdr import join_hdr, split_hdr
from varlide.media.video.metadata import content_tags, copy_stereo_layout, shifted_chapters
from varlide.media.video.notes import compare_clips
from varlide.media.video.source import decode_frames, deinterlace, open_clip, read_format, read_timeline
from varlide.media.video.timeline import Timeline
from varlide.media.video.tracks import Companion, add_companion, add_video

FrameEdit = Callable[[np.ndarray, float], np.ndarray]
"""Takes upright SDR float32 RGB and its time in seconds; returns the pixels to write."""

_MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}


def edit_clip(
    source: Path,
    target: Path,
    edit: FrameEdit,
    *,
    strip_metadata: bool = False,
    max_megapixels: float = MAX_MEGAPIXELS,
    progress: Callable[[int, int], None] | None = None,
) -> list[str]:
    """Write `target`, in the container that its suffix names, whole or not at all. Says what is left out."""
    muxer = _MUXERS.get(target.suffix.lower())
    if muxer is None:
        raise VarlideError(f"{target}: a clip can be written as {', '.join(_MUXERS)}")
    try:
        timeline, origins = read_timeline(source, max_megapixels), [Origin.of(source)]
        check_not_an_input(target, origins)
        stored = read_format(source, max_megapixels)
        with (
            result_path(target, origins, strip_metadata=strip_metadata) as partial,
            open_clip(source) as (clip, video),
        ):
            both_mp4 = muxer in ("mp4", "mov") and "mp4" in clip.format.name
            boxes = Boxes.read(source, strip_metadata) if both_mp4 else None
            tags = content_tags(clip, strip_metadata)
            with _open_output(partial, muxer, tags | (boxes.placeholder if boxes else {})) as output:
                track = add_video(output, video, stored)
                track.metadata.update(content_tags(video, strip_metadata))
                copy_stereo_layout(video, track)
                companions = _add_companions(output, clip, timeline, strip_metadata)
                frames = decode_frames(source, _video_packets(timeline.packets(clip), video, companions))
                for done, frame in enumerate(deinterlace(frames) if stored.interlaced else frames, 1):
                    output.mux(track.encode(_edit_frame(frame, stored, edit, track)))
                    if progress:
                        progress(done, max(done, timeline.frames))
                output.mux(track.encode(None))
            if boxes:
                boxes.write(partial)
            notes = compare_clips(source, partial, stored, strip_metadata)
    except av.FFmpegError as error:
        raise VarlideError(f"{source}: cannot be made into {target.name}: {error.strerror}") from error
    return notes + (["the camera maker's own data left out"] if boxes and boxes.has_unknown else [])


def _edit_frame(
    frame: av.VideoFrame, stored: FrameFormat, edit: FrameEdit, track: av.VideoStream
) -> av.VideoFrame:
    pixels, seconds = stored.to_pixels(frame), frame.time or 0.0
    if stored.transfer in HDR_TRANSFERS:
        sdr, headroom = split_hdr(pixels, stored.transfer)
        pixels = join_hdr(edit(sdr, seconds), headroom, stored.transfer)
    else:
        pixels = edit(pixels, seconds)
    result = stored.to_frame(pixels, track.codec_context)
    result.pts, result.duration, result.time_base = frame.pts, frame.duration, frame.time_base
    return result


def _add_companions(
    output: OutputContainer, clip: InputContainer, timeline: Timeline, strip_metadata: bool
) -> dict[int, Companion]:
    """Add the chapters and all tracks but the picture. Returns those by their index in the source."""
    if not strip_metadata:
        output.set_chapters(shifted_chapters(clip, timeline.shifts[0]))
    companions = {}
    # Drones and dashcams log their place and time as subtitles.
    for stream in clip.streams.audio if strip_metadata else clip.streams:
        if companion := add_companion(output, stream, timeline):
            companion.track.disposition = stream.disposition
            companion.track.metadata.update(content_tags(stream, strip_metadata))
            companions[stream.index] = companion
    return companions


def _video_packets(
    packets: Iterator[av.Packet], video: av.VideoStream, companions: dict[int, Companion]
) -> Iterator[av.Packet]:
    """The picture's packets. Sound and subtitles go to the output as they pass."""
    for packet in packets:
        if packet.stream is video:
            yield packet
        elif packet.stream and (companion := companions.get(packet.stream.index)):
            companion.write(packet)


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
