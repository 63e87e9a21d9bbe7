"""The clip that a motion photo carries after its picture, and the XMP directory that leads to it.

See Google's Motion Photo format 1.0. Samsung wraps the clip in a trailer of its own, which ends in "SEFT".
"""

import re
import struct

from varlide.media.picture import Clip, Metadata
from varlide.media.stills import containers, xmp

LEFT_OUT = "motion photo's clip left out"

_VIDEO_START = re.compile(rb"\0\0\0[\x10-\xff]ftyp")
_DECLARED = re.compile(rb"""Camera:(?:MotionPhoto|MicroVideo)\s*(?:=\s*["']|>)1""")


def is_declared(packet: bytes | None) -> bool:
    return bool(_DECLARED.search(packet or b""))


def clip_after_jpeg(data: bytes, start: int) -> tuple[Clip | None, int]:
    """The clip in what follows a picture, and where it starts with its wrapping."""
    video = _find_video(data, start)
    if not video:
        return None, len(data)
    first = max(start, min(video.start, _samsung_trailer(data)))
    return Clip(data[video], video.start, data[first : video.start], data[video.stop :]), first


def clip_in_boxes(data: bytes) -> Clip | None:
    """The clip of a HEIF or AVIF file: in Google's box, in Samsung's, or simply appended."""
    at = 0
    for kind, _, end in containers.box_spans(data):
        if at and kind in (b"mpvd", b"sefd", b"ftyp") and (video := _find_video(data, at)):
            return Clip(data[video], video.start, data[at : video.start], data[video.stop :], in_boxes=True)
        at = end
    return None


def for_container(clip: Clip, in_boxes: bool) -> Clip:
    """The clip in the wrapping that it came in, or in the plainest one of the other kind of file."""
    if clip.in_boxes == in_boxes:
        return clip
    header = struct.pack(">I4s", 8 + len(clip.video), b"mpvd") if in_boxes else b""
    return Clip(clip.video, clip.offset, header, b"", in_boxes)


def appended(encoded: bytes, clip: Clip | None) -> bytes:
    if not clip:
        return encoded
    # Samsung's HEIF trailer holds the clip's place in the file.
    old, new = (b"mpv2" + at.to_bytes(4) for at in (clip.offset, len(encoded) + len(clip.before)))
    return b"".join([encoded, clip.before, clip.video, clip.after.replace(old, new)])


def xmp_with_directory(metadata: Metadata, mime: str, gain_map_size: int = 0) -> bytes | None:
    """The XMP, with a list of the gain map and the clip that follow a picture of this MIME type."""
    packet, clip = metadata.xmp, metadata.clip
    values: dict[str, object] = {}
    items: list[dict[str, object]] = [{"Item:Mime": mime, "Item:Semantic": "Primary"}]
    if gain_map_size:
        values["hdrgm:Version"] = "1.0"
        items.append({"Item:Mime": "image/jpeg", "Item:Semantic": "GainMap", "Item:Length": gain_map_size})
    if clip:
        length = len(clip.video) + len(clip.after)  # readers count from the end of the file
        values |= {"GCamera:MotionPhoto": 1, "GCamera:MotionPhotoVersion": 1}
        if b"Camera:MicroVideo" in (packet or b""):
            values["GCamera:MicroVideoOffset"] = length
        items[-1]["Item:Padding"] = len(clip.before)
        kind = "video/quicktime" if clip.video[8:10] == b"qt" else "video/mp4"
        items.append({"Item:Mime": kind, "Item:Semantic": "MotionPhoto", "Item:Length": length})
    if not values:
        return packet
    entries = "".join(
        f'<rdf:li rdf:parseType="Resource"><Container:Item{xmp.attributes(item)}/></rdf:li>' for item in items
    )
    directory = f"<Container:Directory><rdf:Seq>{entries}</rdf:Seq></Container:Directory>"
    return xmp.with_properties(packet, values, directory)


def _find_video(data: bytes, start: int) -> slice | None:
    """The first MP4, up to the last of its own boxes."""
    if not (found := _VIDEO_START.search(data, start)):
        return None
    stop = found.start()
    for kind, _, end in containers.box_spans(data, stop):
        if kind == b"sefd" or not kind.isalnum() or end > len(data):
            break
        stop = end
    return slice(found.start(), stop)


def _samsung_trailer(data: bytes) -> int:
    """Where its first block starts. Its index gives each block's distance back from the index."""
    index = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    if not data.endswith(b"SEFT") or data[index : index + 4] != b"SEFH":
        return len(data)
    entries = range(index + 12, len(data) - 19, 12)
    return index - max((int.from_bytes(data[at + 4 : at + 8], "little") for at in entries), default=0)
