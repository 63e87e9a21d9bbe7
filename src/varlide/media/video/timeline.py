"""One clock for all of a clip's tracks, which starts at zero and runs on where recordings were joined."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from av.container import InputContainer
from av.format import Flags

from varlide.errors import VarlideError

# The steps in a track's times that are no jump of the clock, in seconds. They are FFmpeg's own.
_SHORTEST_STEP, _LONGEST_STEP = -0.1, 10
# An MPEG stream can be cut anywhere, which breaks the packets nearest to the cut.
_EDGE_SECONDS = 0.5
# Containers round their stated length, and some leave out the last frame's duration.
_LENGTH_TOLERANCE_SECONDS = 0.25


@dataclass(frozen=True)
class Timeline:
    frames: int
    """How many are shown."""
    shifts: list[Fraction]
    """For each recording in the file, the seconds to add to its times."""
    edges: list[Fraction]
    """Where the recordings of an MPEG stream start and end, on the new clock."""

    @classmethod
    def scan(cls, path: Path, clip: InputContainer, video: av.VideoStream) -> Self:
        """Read all packets without decoding them. Raises for a clip that is cut short."""
        frames, broken, last = 0, [], 0.0
        spans: list[tuple[Fraction, Fraction]] = []
        for recording, packet in _by_recording(clip):
            frames += packet.stream is video and packet.size > 0 and not packet.is_discard
            if packet.pts is not None:
                last = max(last, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if span := _span(packet):
                if recording == len(spans):
                    spans.append(span)
                spans[recording] = min(spans[recording][0], span[0]), max(spans[recording][1], span[1])
            if packet.is_corrupt:
                broken.append((frames, recording, span[0] if span else spans[-1][1] if spans else 0))

        # An edit list hides what comes before zero.
        spans = [(start if _can_jump(clip) else max(start, Fraction(0)), end) for start, end in spans]
        shifts, edges = [], [Fraction(0)]
        for start, end in spans:
            shifts.append(edges[-1] - start)
            edges.append(edges[-1] + end - start)
        timeline = cls(frames, shifts or [Fraction(0)], edges if _can_jump(clip) else [])
        for frame, recording, seconds in broken:
            if not timeline.is_near_edge(float(seconds + timeline.shifts[recording])):
                raise VarlideError(f"{path}: the clip is damaged or cut short after frame {frame}")
        if _ends_early(path, clip, video, last):
            raise VarlideError(f"{path}: the clip is cut short after frame {frames}")
        return timeline

    def is_near_edge(self, seconds: float) -> bool:
        return any(abs(edge - seconds) < _EDGE_SECONDS for edge in self.edges)

    def packets(self, clip: InputContainer) -> Iterator[av.Packet]:
        """The packets of the newly opened clip, on this clock."""
        for recording, packet in _by_recording(clip):
            if packet.size:
                shift = round(self.shifts[recording] / _tick(packet))
                packet.pts = None if packet.pts is None else packet.pts + shift
                packet.dts = None if packet.dts is None else packet.dts + shift
            yield packet


def _can_jump(clip: InputContainer) -> bool:
    return bool(clip.format.flags & Flags.ts_discont.value)


def _tick(packet: av.Packet) -> Fraction:
    return Fraction(packet.time_base.numerator, packet.time_base.denominator)


def _span(packet: av.Packet) -> tuple[Fraction, Fraction] | None:
    """When a packet of picture or sound starts and ends."""
    stamp = packet.dts if packet.pts is None else packet.pts
    if stamp is None or packet.stream is None or packet.stream.type not in ("video", "audio"):
        return None
    return stamp * _tick(packet), (stamp + (packet.duration or 0)) * _tick(packet)


def _by_recording(clip: InputContainer) -> Iterator[tuple[int, av.Packet]]:
    """Each packet, with the number of its recording. The tracks reach a join one after the other."""
    newest, reached = 0, None
    tracks: dict[int, tuple[int, float]] = {}
    for packet in clip.demux():
        if not _can_jump(clip) or packet.dts is None or not _span(packet):
            yield newest, packet
            continue
        now = float(packet.dts * packet.time_base)
        recording, before = tracks.get(packet.stream_index, (newest, now))
        if not _SHORTEST_STEP < now - before < _LONGEST_STEP:
            # One track may pause while the others go on.
            paused = reached is not None and before < now < reached + _LONGEST_STEP
            if recording == newest and not paused:
                newest += 1
            recording = newest
        if recording == newest:
            reached = now
        tracks[packet.stream_index] = recording, now
        yield recording, packet


def _ends_early(path: Path, clip: InputContainer, video: av.VideoStream, last_seconds: float) -> bool:
    """FFmpeg ends quietly where the file does, so hold it to what its header promised."""
    if video.frames:
        size = path.stat().st_size
        return any(entry.pos + entry.size > size for entry in video.index_entries)
    promised = 0 if _can_jump(clip) else (clip.duration or 0) / av.time_base
    return last_seconds + _LENGTH_TOLERANCE_SECONDS < promised
