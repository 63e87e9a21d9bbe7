"""What a result lacks of its source. Found by reading both, since muxers drop things without a word."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard, Stream

from varlide.media.video.frames import FrameFormat
from varlide.media.video.metadata import content_tags
from varlide.media.video.source import decode_frames, open_clip

_TRACKS = {
    "audio": "sound track in an unknown codec",
    "subtitle": "subtitles that the container cannot hold",
    "attachment": "fonts or other attached files",
    "video": "further video track or cover picture",
}
_DATA_TRACK = "timecode, sensor or other data track"
_STRIPPED_SUBTITLES = "subtitles, which may tell a place or a time,"
_SIDE_DATA = {
    "SPHERICAL": "360° projection",
    "STEREO3D": "3D layout",
    "A53_CC": "closed captions",
    "ICC_PROFILE": "ICC profile",
    "DOVI_METADATA": "Dolby Vision data",
    "DYNAMIC_HDR_PLUS": "HDR10+ data",
    "MASTERING_DISPLAY_METADATA": "mastering display data",
    "CONTENT_LIGHT_LEVEL": "content light levels",
    "AMBIENT_VIEWING_ENVIRONMENT": "ambient light data",
}


def compare_clips(source: Path, result: Path, stored: FrameFormat, strip_metadata: bool) -> list[str]:
    with open_clip(source) as (clip, video), open_clip(result) as (made, track):
        lost = list(_contents(source, clip, video) - _contents(result, made, track))
        if strip_metadata:
            lost = [_STRIPPED_SUBTITLES if name == _TRACKS["subtitle"] else name for name in lost]
        elif tags := _lost_tags(clip, made):
            lost.append(f"tags that the container cannot hold ({', '.join(tags)})")
        notes = [f"{name} left out" for name in lost]
        return [*notes, *_picture_changes(stored, track), *_sound_changes(clip, made)]


def _contents(path: Path, clip: InputContainer, video: av.VideoStream) -> Counter[str]:
    # FFmpeg marks the track that holds an MP4's chapter titles as one to discard.
    others = (stream for stream in clip.streams if stream is not video and stream.discard != Discard.all)
    contents = Counter(_TRACKS.get(stream.type, _DATA_TRACK) for stream in others)
    frame = next(decode_frames(path, clip.demux(video)))
    contents.update(name for kind, name in _SIDE_DATA.items() if frame.side_data.get(kind))
    in_side_track = "alpha_mode" in map(str.lower, video.metadata)  # as in WebM
    contents["transparency"] = in_side_track or any(part.is_alpha for part in frame.format.components)
    return contents


def _lost_tags(clip: InputContainer, made: InputContainer) -> list[str]:
    """Containers rename some tags and reword others, so a tag is kept if its name or its value is."""

    def tags(container: InputContainer) -> dict[str, str]:
        holders: list[InputContainer | Stream] = [
            *container.streams.video,
            *container.streams.audio,
            container,
        ]
        return {
            key.lower(): value
            for holder in holders
            for key, value in content_tags(holder).items()
            if value not in ("", "und") and key != "stereo_mode"
        }

    kept = tags(made)
    return [key for key, value in tags(clip).items() if key not in kept and value not in kept.values()]


def _picture_changes(stored: FrameFormat, track: av.VideoStream) -> Iterator[str]:
    codec = track.codec_context
    assert codec.format is not None
    if stored.interlaced:
        yield "deinterlaced"
    if any(stored.crop):
        yield "cut to the crop that players show"
    if len(stored.sizes) > 1:
        yield "frames of different sizes fitted into one"
    if (codec.width, codec.height) != stored.size:
        yield "odd side padded by one pixel"
    if stored.chroma != "420" and "420" in codec.format.name:
        yield "colour stored as 4:2:0, which common players need"
    if (bits := codec.format.components[0].bits) < stored.bits:
        yield f"{stored.bits} bits stored as {bits}"


def _sound_changes(clip: InputContainer, made: InputContainer) -> Iterator[str]:
    def codecs(container: InputContainer) -> list[str]:
        return [track.cctx.codec.canonical_name for track in container.streams.audio if track.cctx]

    for before, after in dict.fromkeys(zip(codecs(clip), codecs(made), strict=False)):
        if before != after:
            yield f"{before} sound encoded as {after}"
