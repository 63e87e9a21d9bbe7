"""The tracks of a result: the picture encoded like its source, and sound and subtitles beside it."""

import io
import os
from collections.abc import Callable
from typing import NamedTuple

import av
from av.container import OutputContainer
from av.stream import Stream

from varlide.media.video.frames import FrameFormat
from varlide.media.video.timeline import Timeline

# Presets that stay cheap beside the network. At CRF 16, x264 loses most of what merging frames gains.
_ENCODER_OPTIONS = {
    "libx264": {"crf": "14", "preset": "faster"},
    # With B-frames, x265 gives a clip of one or two frames nonsense for its decoding times.
    "libx265": {"crf": "16", "preset": "superfast", "x265-params": "log-level=none:bframes=0"},
    "libvpx-vp9": {"crf": "20", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"},
    "libsvtav1": {"crf": "20", "preset": "10"},
}
# MP4 and WebM are for browsers and phones, which take less than these containers can hold.
_BROWSER_AUDIO = {"mp4": ("aac", "mp3", "opus", "flac"), "webm": ("opus", "vorbis")}
_AUDIO_BITS_PER_CHANNEL = 96_000
_AUDIO_RATE = 48_000
# Fill a gap in the sound with silence, since players do not wait at one.
_KEEP_IN_SYNC = {"async": "1", "min_hard_comp": "0.01"}


class Companion(NamedTuple):
    track: Stream
    write: Callable[[av.Packet], None]


def add_video(output: OutputContainer, source: av.VideoStream, stored: FrameFormat) -> av.VideoStream:
    container, deep = output.format.name, stored.bits > 8
    if container == "webm":
        codec = "libsvtav1" if deep else "libvpx-vp9"  # PyAV's VP9 is built for 8 bits only.
        os.environ.setdefault("SVT_LOG", "1")  # or it prints its settings
    else:
        codec = "libx265" if deep else "libx264"
    depth = "" if not deep else "12le" if stored.bits > 10 and codec == "libx265" else "10le"
    width, height = stored.size
    # Of the encoders, only VP9's can halve an odd side.
    chroma = "444" if width % 2 or height % 2 else stored.chroma
    if container == "webm" or (container == "mp4" and not deep):
        chroma = "420"
        if codec != "libvpx-vp9":
            width, height = width + width % 2, height + height % 2
    track = output.add_stream(
        codec,
        rate=source.guessed_rate,
        options=dict(_ENCODER_OPTIONS[codec]),
        width=width,
        height=height,
        pix_fmt=f"yuv{chroma}p{depth}",
        time_base=source.time_base,
    )
    assert isinstance(track, av.VideoStream)
    encoder = track.codec_context
    encoder.colorspace, encoder.color_range = stored.matrix, stored.range
    encoder.color_primaries, encoder.color_trc = stored.primaries, stored.transfer
    encoder.chroma_sample_location = stored.chroma_location
    if stored.pixel_aspect:
        encoder.sample_aspect_ratio = stored.pixel_aspect
    if codec == "libx265" and container in ("mp4", "mov"):
        encoder.codec_tag = "hvc1"  # Apple's players refuse the default tag.
    track.set_display_matrix(stored.display_matrix)
    return track


def add_companion(output: OutputContainer, source: Stream, timeline: Timeline) -> Companion | None:
    """Add a track for sound, subtitles or an attached file, if the container can take it."""
    container = output.format.name
    if source.type == "attachment":
        return _copied(output, source) if container == "matroska" else None
    if source.type not in ("audio", "subtitle") or source.codec_context is None:
        return None
    if not isinstance(source, av.AudioStream):
        return _copied(output, source) if _can_hold(container, source) else None
    codec = source.codec_context.codec.canonical_name
    if codec in _BROWSER_AUDIO.get(container, [codec]) and _can_hold(container, source):
        return _copied(output, source)
    return _encoded(output, source, timeline)


def _can_hold(muxer: str, source: Stream) -> bool:
    """Found by trying, since a muxer lists codecs that it then refuses."""
    try:
        with av.open(io.BytesIO(), "w", format=muxer) as trial:
            trial.add_stream_from_template(source)
            trial.start_encoding()
    except ValueError, av.FFmpegError:
        return False
    return True


def _named_layout(source: av.AudioStream) -> str:
    """MP4 and the encoders need named channels, which PCM often lacks: "2c" is the usual layout of two."""
    return f"{source.codec_context.channels}c"


def _copied(output: OutputContainer, source: Stream) -> Companion:
    track = output.add_stream_from_template(source)
    if isinstance(track, av.AudioStream) and track.codec_context.layout.name.endswith(" channels"):
        track.codec_context.layout = _named_layout(track)
    last = None

    def write(packet: av.Packet) -> None:
        nonlocal last
        # A player needs the hidden packets before the start to decode the first, but none past the end.
        if not packet.size or (packet.is_discard and (packet.pts or 0) > 0):
            return
        if track.type == "audio" and packet.dts is not None:
            # A recorder's clock may slip back a little, which muxers refuse.
            packet.pts = packet.dts = last = packet.dts if last is None else max(packet.dts, last + 1)
        packet.stream = track
        output.mux(packet)

    return Companion(track, write)


def _encoded(output: OutputContainer, source: av.AudioStream, timeline: Timeline) -> Companion:
    layout = _named_layout(source)
    track = output.add_stream(
        "libopus" if output.format.name == "webm" else "aac",
        rate=_AUDIO_RATE,
        layout=layout,
        bit_rate=_AUDIO_BITS_PER_CHANNEL * source.codec_context.channels,
    )
    resampler, kind = av.AudioResampler(), None

    def encode(frame: av.AudioFrame | None) -> None:
        if kind:
            for part in resampler.resample(frame):
                output.mux(track.encode(part))

    def write(packet: av.Packet) -> None:
        nonlocal resampler, kind
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if packet.pts is not None and not timeline.is_near_edge(float(packet.pts * packet.time_base)):
                raise
            frames = []
        for frame in frames:
            # Joined recordings and broadcasts change between stereo and surround sound.
            if kind != (new := (frame.format.name, frame.layout.name, frame.sample_rate)):
                encode(None)
                resampler, kind = av.AudioResampler("fltp", layout, _AUDIO_RATE, options=_KEEP_IN_SYNC), new
            encode(frame)
        if not packet.size:  # The demuxer's mark for the end of a track.
            encode(None)
            output.mux(track.encode(None))

    return Companion(track, write)
