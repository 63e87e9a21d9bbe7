"""A clip's tags, chapters and 3D layout, as its result is to have them."""

import re
import struct
from fractions import Fraction
from typing import TYPE_CHECKING

import av
from av.container import InputContainer
from av.stream import Stream

if TYPE_CHECKING:
    from av.container.core import Chapter

# Tags that describe how the source was stored, in any language, and would be false of the result.
_STORAGE_TAGS = re.compile(
    r"(major_brand|minor_version|compatible_brands|encoder|software|duration|handler_name|vendor_id"
    r"|alpha_mode|bps|number_of_\w+|_statistics_\w+|itunsmpb)(-\w+)?",
    re.IGNORECASE,
)
# What a player needs, and says nothing of where, when or who.
_PLAYBACK_TAGS = ("language", "stereo_mode")
# FFmpeg's side-by-side and top-and-bottom layouts, by Matroska's names and H.264's numbers.
_STEREO_LAYOUTS = {1: ("left_right", 3), 2: ("top_bottom", 4)}


def content_tags(holder: InputContainer | Stream, strip_metadata: bool = False) -> dict[str, str]:
    return {
        # FFmpeg reads an MP4 track's title as its name, but writes it from its title.
        "title" if key == "name" and isinstance(holder, Stream) else key: value
        for key, value in holder.metadata.items()
        if (key in _PLAYBACK_TAGS if strip_metadata else not _STORAGE_TAGS.fullmatch(key))
    }


def shifted_chapters(clip: InputContainer, seconds: Fraction) -> list[Chapter]:
    chapters = clip.chapters()
    for chapter in chapters:
        shift = round(seconds * chapter["time_base"].denominator / chapter["time_base"].numerator)
        chapter["start"], chapter["end"] = max(chapter["start"] + shift, 0), max(chapter["end"] + shift, 0)
    return chapters


def copy_stereo_layout(source: av.VideoStream, track: av.VideoStream) -> None:
    stereo = source.codec_context.coded_side_data.get("stereo_3d", bytes(8))
    layout, eyes_swapped = struct.unpack_from("ii", stereo)
    if layout in _STEREO_LAYOUTS and not eyes_swapped:
        track.metadata["stereo_mode"], packing = _STEREO_LAYOUTS[layout]
        if track.name == "libx264":
            track.codec_context.options["x264-params"] = f"frame-packing={packing}"
