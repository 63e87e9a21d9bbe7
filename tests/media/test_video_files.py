"""Clips as cameras, recorders and editors leave them: joined, cut, damaged, resized and full of metadata."""

import os
import shutil
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from made_clips import BT601, planes, read_frames, texture, write_clip

from varlide.errors import VarlideError
from varlide.media.video.edit import edit_clip

SCENES = [np.roll(texture(), shift, 1) for shift in range(30)]
PLACE = b"+12.3400+056.7800/"
XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + b"<x:xmpmeta>holiday</x:xmpmeta>"
SPHERE = bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + b"".join(
    b"<GSpherical:%s>%s</GSpherical:%s>" % (name, value, name)
    for name, value in [
        (b"Spherical", b"true"),
        (b"Stitched", b"true"),
        (b"StitchingSoftware", b"x"),
        (b"ProjectionType", b"equirectangular"),
        (b"Timestamp", b"1400454971"),
    ]
)
TRACK = (b"moov", b"trak")
ENTRY = (*TRACK, b"mdia", b"minf", b"stbl", b"stsd", b"avc1")


def copy(source, name="out.mp4", **options):
    target = source.with_name(name)
    return target, edit_clip(source, target, lambda pixels, _: pixels, **options)


def times(path):
    return [frame.time for frame in read_frames(path)]


def box(kind, content):
    return struct.pack(">I4s", len(content) + 8, kind) + content


def with_boxes(path, additions):
    """A clip with bytes appended to the boxes at the given paths. Its index is last, so no sample moves."""
    data = bytearray(write_clip(path, SCENES[:3], muxer={}).read_bytes())
    for parents, added in additions.items():
        at, end = data.rindex(b"moov") - 4, len(data)
        for kind in parents:
            at = data.index(kind, at) - 4
            end = at + int.from_bytes(data[at : at + 4])
            data[at : at + 4] = (end - at + len(added)).to_bytes(4)
        data[end:end] = added
    path.write_bytes(data)
    return path


def children(data):
    found = {}
    while data:
        size, kind = struct.unpack_from(">I4s", data)
        found[kind], data = data[8:size], data[size:]
    return found


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def with_subtitles(path, words):
    """A Matroska clip with a titled sound track, a subtitle and a font."""
    path.with_suffix(".srt").write_text(f"1\n00:00:00,100 --> 00:00:00,500\n{words}\n")
    plain = write_clip(path.with_name("plain.mkv"), SCENES, audio="aac")
    with av.open(path, "w") as clip, av.open(plain) as first, av.open(path.with_suffix(".srt")) as second:
        tracks = {
            stream: clip.add_stream_from_template(stream) for stream in (*first.streams, *second.streams)
        }
        tracks[first.streams.audio[0]].metadata.update(title="Ada's commentary", language="fra")
        clip.add_attachment("ada.ttf", "font/ttf", b"glyphs by Ada")
        for packet in (*first.demux(), *second.demux()):
            if packet.size:
                packet.stream = tracks[packet.stream]
                clip.mux(packet)
    return path


def test_a_clip_is_never_written_over_itself(tmp_path):
    source = write_clip(tmp_path / "a.mp4", SCENES[:2])
    before = source.read_bytes()
    with pytest.raises(VarlideError, match=r"a\.mp4: .*overwrite an input"):
        copy(source, "a.mp4")
    assert source.read_bytes() == before


@pytest.mark.parametrize("strip", [False, True])
def test_a_result_is_as_private_and_as_old_as_its_source(tmp_path, strip):
    source = write_clip(tmp_path / "in.mp4", SCENES[:2])
    source.chmod(0o600)
    os.utime(source, (1.55e9, 1.55e9))
    status = copy(source, strip_metadata=strip)[0].stat()
    assert (status.st_mode & 0o777, status.st_mtime == 1.55e9) == (0o600, not strip)


def test_a_camcorders_clock_does_not_delay_the_start(tmp_path):
    source = write_clip(tmp_path / "in.mts", SCENES[:12], times=range(54_000, 54_012))
    assert times(copy(source)[0]) == pytest.approx(np.arange(12) / 30)


@pytest.mark.parametrize(
    ("suffix", "codec", "audio"), [(".mpg", "mpeg2video", "mp2"), (".mts", "libx264", "ac3")]
)
@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_joined_recordings_play_one_after_the_other_in_sync(tmp_path, suffix, codec, audio, name):
    first = write_clip(tmp_path / f"1{suffix}", SCENES, codec=codec, audio=audio, seconds=0.5)
    second = write_clip(tmp_path / f"2{suffix}", SCENES, codec=codec, audio=audio)
    target, _ = copy(joined(tmp_path / f"in{suffix}", first, second), name)
    shown = np.array(times(target))
    assert shown == pytest.approx(np.arange(60) / 30, abs=0.04)
    with av.open(target) as clip:
        loud = np.array([frame.time for frame in clip.decode(audio=0) if frame.to_ndarray().std() > 0.2])
    assert loud[loud > 0.75][0] == pytest.approx(shown[30], abs=0.03)
    assert loud[-1] == pytest.approx(shown[-1], abs=0.05)


def test_a_later_recording_follows_at_once(tmp_path):
    first = write_clip(tmp_path / "1.mts", SCENES[:9])
    second = write_clip(tmp_path / "2.mts", SCENES[:9], times=range(9000, 9009))
    assert times(copy(joined(tmp_path / "in.mts", first, second))[0]) == pytest.approx(np.arange(18) / 30)


@pytest.mark.parametrize(
    ("codec", "options"), [("libx264", {"g": "10"}), ("mpeg2video", {"g": "10", "bf": "2"})]
)
def test_a_stream_that_starts_between_keyframes_is_restored(tmp_path, codec, options):
    source = write_clip(tmp_path / "in.mts", SCENES, codec=codec, options=options, audio="ac3")
    data = source.read_bytes()
    source.write_bytes(data[len(data) // 188 // 6 * 188 :])
    assert 10 <= len(read_frames(copy(source)[0])) <= 21


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("in.avi", {"codec": "mjpeg", "full": True, "matrix": BT601}),
        ("in.mp4", {"codec": "libx265", "options": {"x265-params": "log-level=none:hash=1:keyint=1"}}),
        ("in.mts", {"codec": "mpeg2video"}),
    ],
    ids=["MJPEG", "HEVC with checksums", "MPEG-2"],
)
def test_damage_that_the_decoder_sees_is_refused_before_any_work(tmp_path, name, how):
    source = write_clip(tmp_path / name, list(np.random.default_rng(0).random((6, 64, 96, 3))), **how)
    with av.open(source) as clip:
        packet = [bytes(packet) for packet in clip.demux() if packet.size][3]
    part = next(part for at in range(400, 100, -20) if (part := packet[-at:][:60]) in source.read_bytes())
    source.write_bytes(source.read_bytes().replace(part, b"\xff\0" * 30))
    with pytest.raises(VarlideError, match=rf"{name}: .*damaged"):
        edit_clip(source, tmp_path / "out.mp4", lambda *_: pytest.fail("a frame was restored"))


def test_frames_over_the_limit_are_refused_without_decoding(tmp_path, monkeypatch):
    source = write_clip(tmp_path / "in.mp4", SCENES[:2])
    monkeypatch.delattr("varlide.media.video.source.decode_frames")
    with pytest.raises(VarlideError, match=r"in\.mp4: frames of 0.003072 megapixels, over the limit"):
        copy(source, max_megapixels=0.003)


@pytest.mark.parametrize(("height", "width", "canvas"), [(96, 128, (96, 128)), (64, 48, (64, 64))])
def test_frames_that_grow_or_turn_keep_their_detail_and_shape(tmp_path, height, width, canvas):
    later = texture(1, height, width, level=0.4)
    parts = write_clip(tmp_path / "1.mts", SCENES[:6]), write_clip(tmp_path / "2.mts", [later] * 6)
    target, notes = copy(joined(tmp_path / "in.mts", *parts))
    luma, left = planes(read_frames(target)[-1])[0], (canvas[1] - width) // 2
    assert luma.shape == canvas
    assert np.abs(luma[:, left : left + width] - planes(read_frames(parts[1])[0])[0]).mean() < 1
    assert notes == ["frames of different sizes fitted into one"]


def test_fields_that_start_late_become_whole_frames(tmp_path):
    combed = [scene.copy() for scene in SCENES[::3]]
    for picture in combed:
        picture[1::2] = np.roll(picture, 4, 1)[1::2]
    first = write_clip(tmp_path / "1.mts", SCENES[:6])
    second = write_clip(tmp_path / "2.mts", combed, options={"crf": "1", "flags": "+ildct"})
    seen = []
    source = joined(tmp_path / "in.mts", first, second)
    edit_clip(source, tmp_path / "out.mp4", lambda pixels, _: seen.append(pixels) or pixels)
    assert np.abs(seen[2] - SCENES[2]).max() < 0.015
    assert np.abs(np.diff(seen[10], axis=0)).mean() < 0.5 * np.abs(np.diff(combed[4], axis=0)).mean()


@pytest.mark.parametrize("location", [1, 2, 3], ids=["left", "centre", "top left"])
def test_colour_stays_in_place(tmp_path, location):
    waves = np.full((64, 64, 3), 0.5)
    waves[..., 0] += 0.3 * np.sin(np.arange(64) * np.pi / 8)
    waves[..., 2] += 0.3 * np.sin(np.arange(64) * np.pi / 8)[:, None]
    source = write_clip(tmp_path / "in.mp4", [waves], chroma_sample_location=location)
    before, after = (read_frames(path)[0] for path in (source, copy(source)[0]))
    assert after.chroma_location == location
    old, new = (planes(frame)[1:, 16:48, 16:48] for frame in (before, after))
    for plane, axis in ((0, 0), (1, 1)):
        slope = np.gradient(old[plane], axis=axis)
        assert abs(((new - old)[plane] * slope).sum() / np.square(slope).sum()) < 0.1  # pixels


@pytest.mark.parametrize("full", [False, True])
def test_grey_stays_grey(tmp_path, full):
    source = write_clip(tmp_path / "in.mp4", [texture(level=0.4)], full=full)
    assert (planes(read_frames(copy(source)[0])[0])[1:] == 128).all()


@pytest.mark.parametrize(
    ("bits", "name", "kept"), [(10, "out.webm", 10), (12, "out.mp4", 12), (12, "out.webm", 10)]
)
def test_depth_is_kept_or_noted(tmp_path, capfd, bits, name, kept):
    target, notes = copy(write_clip(tmp_path / "in.mkv", SCENES[:2], codec="ffv1", bits=bits), name)
    assert read_frames(target)[0].format.components[0].bits == kept
    assert notes == ([] if kept == bits else ["12 bits stored as 10"])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["out.mp4", "out.mov"])
def test_place_keys_and_keywords_stay_where_phones_look(tmp_path, name):
    place = box(b"\xa9xyz", struct.pack(">HH", len(PLACE), 0x15C7) + PLACE)
    keys = box(b"hdlr", bytes(8) + b"mdta" + bytes(14))
    keys += box(b"keys", (1).to_bytes(8) + box(b"mdta", b"com.apple.quicktime.make"))
    keys += box(b"ilst", box((1).to_bytes(4), box(b"data", (1).to_bytes(4) + bytes(4) + b"Acme")))
    additions = {(b"moov", b"udta"): place, (b"moov",): box(b"meta", keys), (): box(b"uuid", XMP)}
    source = with_boxes(tmp_path / "in.mp4", additions)
    target, notes = copy(source, name)
    top = children(target.read_bytes())
    movie = children(top[b"moov"])
    assert (movie[b"udta"].endswith(place), movie[b"meta"], top[b"uuid"], notes) == (True, keys, XMP, [])
    assert list(top).index(b"moov") < list(top).index(b"mdat")
    assert len(read_frames(target)) == 3
    stripped = copy(source, name, strip_metadata=True)[0].read_bytes()
    assert not any(words in stripped for words in (PLACE, b"Acme", b"holiday"))


@pytest.mark.parametrize("strip", [False, True])
def test_the_360_and_3d_flags_are_kept_or_noted(tmp_path, strip):
    source = with_boxes(
        tmp_path / "in.mp4", {TRACK: box(b"uuid", SPHERE), ENTRY: box(b"st3d", (2).to_bytes(5))}
    )
    for name, flags, expected in [
        ("out.mp4", {"spherical", "stereo_3d"}, []),
        ("out.webm", {"stereo_3d"}, ["360° projection left out"]),
    ]:
        target, notes = copy(source, name, strip_metadata=strip)
        with av.open(target) as clip:
            assert (set(clip.streams.video[0].codec_context.coded_side_data), notes) == (flags, expected)
    assert (b"1400454971" in (tmp_path / "out.mp4").read_bytes()) != strip
    assert "STEREO3D" in read_frames(copy(target, "back.mp4")[0])[0].side_data


def test_a_crop_is_applied(tmp_path):
    aperture = box(b"clap", struct.pack(">8i", 32, 1, 16, 1, -8, 1, 0, 1))
    target, notes = copy(with_boxes(tmp_path / "in.mp4", {ENTRY: aperture}))
    assert np.abs(planes(read_frames(target)[0])[0] - 16 - 219 * SCENES[0][16:32, 8:40, 0]).max() < 3
    assert notes == ["cut to the crop that players show"]


def test_titles_and_fonts_are_kept_or_noted(tmp_path):
    source = with_subtitles(tmp_path / "in.mkv", "Hello")
    target, notes = copy(source, "out.mkv")
    with av.open(target) as clip:
        assert clip.streams.audio[0].metadata["title"] == "Ada's commentary"
        assert (clip.streams.attachments[0].data, notes) == (b"glyphs by Ada", [])
    target, notes = copy(source, "out.mp4")
    assert b"Ada's commentary" in copy(target, "again.mp4")[0].read_bytes()
    assert notes == [
        "subtitles that the container cannot hold left out",
        "fonts or other attached files left out",
    ]


def test_stripping_leaves_no_words_in_any_track(tmp_path):
    target, notes = copy(with_subtitles(tmp_path / "in.mkv", PLACE.decode()), "out.mkv", strip_metadata=True)
    assert not any(words in target.read_bytes() for words in (PLACE, b"Ada"))
    assert "subtitles, which may tell a place or a time, left out" in notes
    with av.open(target) as clip:
        assert clip.streams.audio[0].language == "fra"


def test_tags_and_transparency_that_are_lost_are_noted(tmp_path):
    tags = {"title": "Harbour", "LENS": "35 mm"}
    source = write_clip(tmp_path / "in.mkv", SCENES[:2], codec="ffv1", pix_fmt="yuva420p", tags=tags)
    assert copy(source)[1] == ["transparency left out", "tags that the container cannot hold (lens) left out"]


def test_results_play_in_chromium(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    scenes, odd = SCENES[:15], [texture(height=37, width=51)] * 15
    half = write_clip(tmp_path / "half.mpg", SCENES[:8], codec="mpeg2video", audio="mp2")
    sources = [
        write_clip(
            tmp_path / "camera.avi", scenes, codec="mjpeg", chroma="422", full=True, audio="pcm_s16le"
        ),
        write_clip(tmp_path / "camcorder.mts", scenes, audio="ac3", muxer={"output_ts_offset": "1800"}),
        write_clip(tmp_path / "odd.mkv", odd, codec="ffv1", audio="flac"),
        write_clip(tmp_path / "phone.mp4", SCENES[:18], times=range(-3, 15), audio="aac"),
        write_clip(
            tmp_path / "slow.mkv",
            scenes[:3],
            time_base=Fraction(1, 1000),
            times=[0, 200, 467],
            audio="libopus",
        ),
        joined(tmp_path / "joined.mpg", half, half),
    ]
    names = [
        copy(source, f"{source.name}{suffix}")[0].name for source in sources for suffix in (".mp4", ".webm")
    ]
    (tmp_path / "index.html").write_text("".join(f'<video src="{name}"></video>' for name in names))
    play = """video => new Promise(resolve => {
        video.onended = () => resolve({
            seconds: video.currentTime,
            seen: video.webkitDecodedFrameCount > 0,
            heard: video.webkitAudioDecodedByteCount > 0,
        });
        video.onerror = () => resolve(video.error.message);
        video.play().catch(error => resolve(error.message));
        setTimeout(resolve, 30000, "it does not end");
    })"""
    flags = ["--autoplay-policy=no-user-gesture-required", "--disable-background-networking", "--disable-gpu"]
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=flags).new_page()
        page.goto((tmp_path / "index.html").as_uri())
        played = page.evaluate(f"Promise.all([...document.querySelectorAll('video')].map({play}))")
    whole = {"seconds": pytest.approx(0.55, abs=0.08), "seen": True, "heard": True}
    assert dict(zip(names, played, strict=True)) == dict.fromkeys(names, whole)
