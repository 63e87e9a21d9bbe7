"""The tracks of a result: the picture encoded like its source, and sound and subtitles beside it."""

import io
from collections.abc import Callable

import av
from av.container import OutputContainer
from av.stream import Stream

from varlide.media.video.frames import FrameFormat

# Near-transparent quality at presets that stay cheap beside the network.
_ENCODER_OPTIONS = {
    "libx264": {"crf": "16", "preset": "veryfast"},
    # With B-frames, x265 gives a clip of one or two frames nonsense for its decoding times.
    "libx265": {"crf": "16", "preset": "superfast", "x265-params": "log-level=none:bframes=0"},
    "libvpx-vp9": {"crf": "20", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"},
}
_AUDIO_BITS_PER_CHANNEL = 96_000
_AUDIO_RATE = 48_000
_LEFT_OUT = {
    "audio": "sound track in an unknown codec",
    "subtitle": "subtitles that the container cannot hold",
    "video": "further video track or cover picture",
}


def add_video(output: OutputContainer, source: av.VideoStream, stored: FrameFormat) -> av.VideoStream:
    container = output.format.name
    codec = "libvpx-vp9" if container == "webm" else "libx265" if stored.deep else "libx264"
    track = output.add_stream(
        codec,
        rate=source.guessed_rate,
        options=dict(_ENCODER_OPTIONS[codec]),
        width=stored.width,
        height=stored.height,
        pix_fmt=stored.pixel_format,
        time_base=source.time_base,
    )
    assert isinstance(track, av.VideoStream)
    encoder = track.codec_context
    encoder.colorspace, encoder.color_range = stored.matrix, stored.range
    encoder.color_primaries, encoder.color_trc = stored.primaries, stored.transfer
    if stored.pixel_aspect:
        encoder.sample_aspect_ratio = stored.pixel_aspect
    if codec == "libx265" and container in ("mp4", "mov"):
        encoder.codec_tag = "hvc1"  # Apple's players refuse the default tag.
    track.set_display_matrix(stored.display_matrix)
    return track


def add_companion(output: OutputContainer, source: Stream) -> Callable[[av.Packet], None] | None:
    """Add a track for sound or subtitles. Returns what writes its packets, or None if it is left out."""
    if source.type not in ("audio", "subtitle") or source.codec_context is None:
        return None
    if _can_hold(output.format.name, source):
        track, write = _copied(output, source)
    elif isinstance(source, av.AudioStream):
        track, write = _encoded(output, source)
    else:
        return None
    track.disposition = source.disposition
    if source.language:
        track.metadata["language"] = source.language
    return write


def left_out(source: Stream) -> str:
    """The note for a track that `add_companion` did not take."""
    return f"{_LEFT_OUT.get(source.type, 'timecode, sensor or other data track')} left out"


def _can_hold(muxer: str, source: Stream) -> bool:
    """Found by trying, since a muxer lists codecs that it then refuses."""
    try:
        with av.open(io.BytesIO(), "w", format=muxer) as trial:
            trial.add_stream_from_template(source)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    return True


def _named_layout(source: av.AudioStream) -> str:
    """MP4 and the encoders need named channels, which PCM often lacks: "2c" is the usual layout of two."""
    return f"{source.codec_context.channels}c"


def _copied(output: OutputContainer, source: Stream) -> tuple[Stream, Callable[[av.Packet], None]]:
    track = output.add_stream_from_template(source)
    if isinstance(track, av.AudioStream) and track.codec_context.layout.name.endswith(" channels"):
        track.codec_context.layout = _named_layout(track)

    def write(packet: av.Packet) -> None:
        if packet.size:
            packet.stream = track
            output.mux(packet)

    return track, write


def _encoded(output: OutputContainer, source: av.AudioStream) -> tuple[Stream, Callable[[av.Packet], None]]:
    track = output.add_stream(
        "libopus" if output.format.name == "webm" else "aac",
        rate=_AUDIO_RATE,
        layout=_named_layout(source),
        bit_rate=_AUDIO_BITS_PER_CHANNEL * source.codec_context.channels,
    )

    def write(packet: av.Packet) -> None:
        for frame in packet.decode():
            output.mux(track.encode(frame))
        if not packet.size:  # The demuxer's mark for the end of a track.
            output.mux(track.encode(None))

    return track, write
