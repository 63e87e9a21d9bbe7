"""All but the pixels survives the trip through a clip's decoder and encoder, and so do untouched pixels."""

from fractions import Fraction

import av
import numpy as np
import pytest
from made_clips import BT601, BT709, BT2020, planes, read_frames, texture, write_clip

from varlide.errors import VarlideError
from varlide.media.colour.hdr import HLG, PQ
from varlide.media.video.edit import edit_clip
from varlide.media.video.source import read_format, read_timeline

COLOURS = [[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
BARS = np.concatenate([np.array([COLOURS]) * level for level in (1, 0.75, 0.05)]).repeat(32, 0).repeat(32, 1)
SCENES = [np.roll(texture(), shift, 1) for shift in range(30)]


def copy(source, name="out.mp4", **options):
    """Pass a clip through unchanged. Returns the result's path and the pixels that the edit was given."""
    seen = []
    edit_clip(source, source.with_name(name), lambda pixels, _: seen.append(pixels) or pixels, **options)
    return source.with_name(name), seen


def times(path):
    return [frame.pts * frame.time_base for frame in read_frames(path)]


def colour_tags(frame):
    return frame.format.name, frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc


def sound(path):
    with av.open(path) as clip:
        to_mono = av.AudioResampler("flt", "mono", 48000)
        frames = [part for frame in clip.decode(audio=0) for part in to_mono.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


@pytest.mark.parametrize(
    "stored",
    [
        {"matrix": BT709, "color_primaries": 1, "color_trc": 1},
        {"matrix": BT709, "full": True},
        {"matrix": BT601, "chroma": "422"},
        {"matrix": BT601, "colorspace": 2},
        {"matrix": BT2020, "bits": 10, "color_primaries": 9},
        {"matrix": BT709, "bits": 10, "full": True, "chroma": "444"},
        {"matrix": BT2020, "bits": 10, "color_primaries": 9, "color_trc": HLG},
        {"matrix": BT2020, "bits": 10, "color_primaries": 9, "color_trc": PQ},
    ],
    ids=str,
)
def test_colour_bars_keep_their_colours_and_tags(tmp_path, stored):
    source = write_clip(tmp_path / "bars.mp4", [BARS] * 2, **stored)
    target, seen = copy(source, "out.mov")
    before, after = read_frames(source)[0], read_frames(target)[0]
    assert colour_tags(after) == colour_tags(before)
    bits = stored.get("bits", 8)
    assert np.abs(planes(after) - planes(before))[:, 16::32, 16::32].max() <= 1.5 * 2 ** (bits - 8)
    if stored.get("color_trc") not in (HLG, PQ):
        assert np.abs(seen[0] - BARS)[16::32, 16::32].max() < 0.012


def test_an_untagged_hd_clip_is_read_as_bt709(tmp_path):
    bars = BARS.repeat(5, 1)
    _, seen = copy(write_clip(tmp_path / "hd.mp4", [bars], colorspace=2))
    assert np.abs(seen[0] - bars)[16::32, 80::160].max() < 0.012


# BT.2408's signals for an 18% grey card, which is 0.46 in sRGB, and for reference white.
@pytest.mark.parametrize(("transfer", "grey", "white"), [(HLG, 0.38, 0.75), (PQ, 0.41, 0.58)])
def test_hdr_is_edited_as_sdr_and_brightens_to_reference_white(tmp_path, transfer, grey, white):
    card = np.full((32, 32, 3), grey)
    source = write_clip(tmp_path / "hdr.mp4", [card], matrix=BT2020, bits=10, color_trc=transfer)
    assert copy(source)[1][0].mean() == pytest.approx(0.46, abs=0.02)
    edit_clip(source, tmp_path / "white.mp4", lambda pixels, _: np.ones_like(pixels))
    luma = planes(read_frames(tmp_path / "white.mp4")[0])[0]
    assert (luma.mean() - 64) / 876 == pytest.approx(white, abs=0.005)


def test_ten_bit_shadows_keep_their_steps(tmp_path):
    ramp = np.tile((np.arange(32).repeat(8) / 876)[:, None], (32, 1, 3))
    source = write_clip(tmp_path / "deep.mkv", [ramp], bits=10, codec="ffv1")
    assert len(np.unique(copy(source)[1][0][..., 1])) == 32


@pytest.mark.parametrize(
    ("time_base", "stamps"),
    [
        (Fraction(1, 30000), [1001 * n for n in range(12)]),
        (Fraction(1, 600), [0, 20, 41, 61, 200, 210, 230, 900]),
        (Fraction(1, 30000), [1001 * n for n in range(-3, 6)]),
        (Fraction(1, 30), [15, 16, 17]),
    ],
    ids=["29.97", "variable", "edit list", "late start"],
)
@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv", "out.webm"])
def test_frames_keep_their_times(tmp_path, time_base, stamps, name):
    source = write_clip(
        tmp_path / "in.mp4", SCENES[: len(stamps)], times=stamps, time_base=time_base, audio="aac"
    )
    calls = []
    target, _ = copy(source, name, progress=lambda *call: calls.append(call))
    shown = times(source)
    assert len(shown) == sum(stamp >= 0 for stamp in stamps)
    # Matroska counts in milliseconds.
    assert times(target) == (shown if name in ("out.mp4", "out.mov") else pytest.approx(shown, abs=0.001))
    assert calls == [(done + 1, len(shown)) for done in range(len(shown))]


def test_audio_is_copied(tmp_path):
    source = write_clip(tmp_path / "in.mp4", SCENES, audio="aac")
    assert np.array_equal(sound(copy(source)[0]), sound(source))


@pytest.mark.parametrize(
    ("source", "codec", "name", "result"),
    [
        ("in.mov", "pcm_s16le", "out.webm", "opus"),
        ("in.mov", "pcm_mulaw", "out.mp4", "aac"),
        ("in.mov", "pcm_s16le", "out.mp4", "aac"),
        ("in.mkv", "libopus", "out.mov", "aac"),
        ("in.mkv", "flac", "out.mov", "aac"),
        ("in.mkv", "pcm_s16le", "out.mov", "pcm_s16le"),
    ],
)
def test_audio_is_encoded_only_where_the_container_needs_it(tmp_path, source, codec, name, result):
    source = write_clip(tmp_path / source, SCENES, audio=codec)
    target, _ = copy(source, name)
    with av.open(target) as clip:
        assert clip.streams.audio[0].codec_context.codec.canonical_name == result
    before, after = sound(source), sound(target)
    assert abs(len(after) - len(before)) <= 1024
    assert np.corrcoef(before[:40000], after[:40000])[0, 1] > 0.95


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
@pytest.mark.parametrize("degrees", [90, -90, 180])
def test_geometry_is_kept_and_the_edit_sees_it_upright(tmp_path, degrees, name):
    source = write_clip(
        tmp_path / "in.mp4",
        SCENES[:2],
        sample_aspect_ratio=Fraction(4, 3),
        prepare=lambda stream: stream.set_display_rotation(degrees),
    )
    target, seen = copy(source, name)
    assert np.abs(seen[0] - np.rot90(SCENES[0], degrees // 90)).max() < 0.02
    before, after = read_frames(source)[0], read_frames(target)[0]
    assert after.rotation % 360 == degrees % 360
    assert np.abs(planes(after) - planes(before)).mean() < 1
    with av.open(target) as clip:
        assert clip.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("夜景 é: 100%d.avi", {"codec": "mpeg4", "audio": "pcm_s16le"}),
        ("in.avi", {"codec": "libx264"}),
        ("in.avi", {"codec": "mjpeg", "full": True, "matrix": BT601}),
        ("in.mts", {"audio": "ac3"}),
        ("in.mpg", {"codec": "mpeg2video", "audio": "mp2"}),
        ("in.wmv", {"codec": "wmv2"}),
        ("in.webm", {"codec": "libvpx-vp9", "options": {"crf": "4"}, "audio": "libopus"}),
        ("in.mkv", {"codec": "ffv1", "pix_fmt": "gray"}),
        ("in.mov", {"codec": "png", "pix_fmt": "rgb24", "colorspace": 0, "color_range": 2}),
        ("in.mov", {"codec": "prores", "bits": 10, "chroma": "422"}),
    ],
    ids=str,
)
def test_other_cameras_files(tmp_path, name, how):
    source = write_clip(tmp_path / name, SCENES[:12], **how)
    target, seen = copy(source)
    assert np.diff(np.array(times(target), float)) == pytest.approx([1 / 30] * 11, abs=0.001)
    shown = [frame.to_ndarray(format="rgb24").mean() / 255 for frame in read_frames(target)]
    assert shown == pytest.approx([pixels.mean() for pixels in seen], abs=0.01)


@pytest.mark.parametrize(
    ("name", "size", "chroma"),
    [("out.mov", (51, 37), "444"), ("out.webm", (51, 37), "420"), ("out.mp4", (52, 38), "420")],
)
def test_odd_sides(tmp_path, name, size, chroma):
    source = write_clip(tmp_path / "in.mkv", [texture(height=37, width=51)], codec="ffv1")
    frame = read_frames(copy(source, name)[0])[0]
    assert (frame.width, frame.height, frame.format.name) == (*size, f"yuv{chroma}p")
    assert np.abs(planes(frame)[:, :37, :51] - planes(read_frames(source)[0])).mean() < 1


def test_fields_become_whole_frames(tmp_path):
    combed = [scene.copy() for scene in SCENES[::3]]
    for picture in combed:
        picture[1::2] = np.roll(picture, 4, 1)[1::2]
    source = write_clip(tmp_path / "in.mp4", combed, options={"crf": "1", "flags": "+ildct"})
    target, seen = copy(source)
    assert times(target) == times(source)
    assert np.abs(np.diff(seen[4], axis=0)).mean() < 0.5 * np.abs(np.diff(combed[4], axis=0)).mean()


@pytest.mark.parametrize("strip", [False, True])
def test_metadata_is_kept_unless_stripped(tmp_path, strip):
    tags = {"title": "Harbour", "com.apple.quicktime.location.ISO6709": "+48.8583+002.2945/"}
    tags["creation_time"] = "2024-01-24T14:50:14.000000Z"
    target, _ = copy(write_clip(tmp_path / "in.mov", SCENES[:2], tags=tags), strip_metadata=strip)
    with av.open(target) as clip:
        for key, value in tags.items():
            assert (value in clip.metadata.get(key, "")) != strip
    assert (b"48.8583" in target.read_bytes()) != strip


@pytest.mark.parametrize("name", ["in.mp4", "in.avi"])
def test_a_tag_that_is_not_utf_8_is_kept(tmp_path, name):
    source = write_clip(tmp_path / name, SCENES[:2], codec="mpeg4", tags={"title": "Cafe by night"})
    source.write_bytes(source.read_bytes().replace(b"Cafe", "Café".encode("latin-1")))
    assert "Café by night".encode("latin-1") in copy(source)[0].read_bytes()


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.avi"])
@pytest.mark.parametrize("share", [0, 0.02, 0.7])
def test_a_clip_that_is_cut_short_is_refused(tmp_path, name, share):
    source = write_clip(tmp_path / name, [texture(seed) for seed in range(60)])
    source.write_bytes(source.read_bytes()[: int(share * source.stat().st_size)])
    with pytest.raises(VarlideError, match=rf"{name}: .*(damaged|cut short|no frames)"):
        copy(source)
    assert list(tmp_path.iterdir()) == [source]


def test_damage_in_the_middle_is_refused(tmp_path):
    source = write_clip(tmp_path / "in.mp4", [texture(seed) for seed in range(30)])
    data = bytearray(source.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 600] = bytes(600)
    source.write_bytes(data)
    with pytest.raises(VarlideError, match=r"in\.mp4: .*damaged"):
        copy(source)
    assert list(tmp_path.iterdir()) == [source]


def test_the_final_name_appears_only_when_the_clip_is_whole(tmp_path):
    source, exists = write_clip(tmp_path / "in.mp4", SCENES), []
    target, _ = copy(source, progress=lambda *_: exists.append((tmp_path / "out.mp4").exists()))
    assert exists == [False] * len(SCENES)
    assert len(read_frames(target)) == len(SCENES)


@pytest.mark.parametrize(
    ("name", "frames", "shape", "transfer"),
    [("sample_edit_list.mp4", 77, (1920, 1080, 3), HLG), ("sowt-with-video.mov", 100, (1080, 1920, 3), 11)],
)
def test_real_clips_are_understood(shared, name, frames, shape, transfer):
    path = shared / "data" / "formats" / name
    stored = read_format(path)
    with av.open(path) as clip:
        assert stored.to_pixels(next(clip.decode(video=0))).shape == shape
    assert (read_timeline(path).frames, stored.transfer) == (frames, transfer)


def test_a_mirrored_clip_stays_mirrored(tmp_path):
    source = write_clip(
        tmp_path / "in.mp4", SCENES[:1], prepare=lambda stream: stream.set_display_rotation(90, hflip=True)
    )
    before, after = (read_frames(path)[0] for path in (source, copy(source)[0]))
    assert bytes(after.side_data["DISPLAYMATRIX"]) == bytes(before.side_data["DISPLAYMATRIX"])
    assert np.abs(planes(after) - planes(before)).mean() < 1


@pytest.mark.parametrize(("name", "subtitles"), [("out.mkv", [b"Hello"]), ("out.mp4", [])])
def test_chapters_and_subtitles(tmp_path, name, subtitles):
    (tmp_path / "words.srt").write_text("1\n00:00:00,100 --> 00:00:00,500\nHello\n")
    parts = [av.open(write_clip(tmp_path / "plain.mkv", SCENES)), av.open(tmp_path / "words.srt")]
    with av.open(tmp_path / "in.mkv", "w") as clip, parts[0], parts[1]:
        second = {"start": 0, "end": 1000, "time_base": Fraction(1, 1000)}
        clip.set_chapters([{"id": 1, "metadata": {"title": "Dusk"}, **second}])
        tracks = [clip.add_stream_from_template(part.streams[0]) for part in parts]
        for part, track in zip(parts, tracks, strict=True):
            for packet in filter(lambda packet: packet.size, part.demux()):
                packet.stream = track
                clip.mux(packet)
    with av.open(copy(tmp_path / "in.mkv", name)[0]) as clip:
        assert [chapter["metadata"]["title"] for chapter in clip.chapters()] == ["Dusk"]
        packets = (packet for packet in clip.demux() if packet.size and packet.stream.type == "subtitle")
        assert list(map(bytes, packets)) == subtitles
    notes = edit_clip(tmp_path / "in.mkv", tmp_path / name, lambda pixels, _: pixels)
    assert notes == ([] if subtitles else ["subtitles that the container cannot hold left out"])


def test_a_further_video_track_is_noted(tmp_path):
    def second_track(video):
        video.container.add_stream("libx264", 30, width=16, height=16)

    source = write_clip(tmp_path / "in.mkv", SCENES[:2], prepare=second_track)
    notes = edit_clip(source, tmp_path / "out.mkv", lambda pixels, _: pixels)
    assert notes == ["further video track or cover picture left out"]
