"""Gain maps, checked with libultrahdr through libvips, and motion photos, checked with exiftool."""

import io
import re
import struct
from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
import pyvips
from files_kit import XMP, camera_exif, exiftool, save, scene, tags_of
from PIL import Image

from varlide.media.pictures import read_picture, write_picture

VIDEO = b"\0\0\0\x14ftypisom\0\0\0\0isom" + b"\0\0\0\x1amdat\xff\xd8\xff at the quay\xff\xd9!"
LAMP, STREAK, GROUND, SKY = np.s_[92:100, 44:52], np.s_[92:100, 90:180], np.s_[140:, :], np.s_[:30, :]


def night(streak=True, ground=30):
    """A lamp that shake has drawn out, over dark ground and under a bright sky."""
    pixels = np.full((192, 256, 3), ground, np.uint8)
    pixels[:40] = 200
    if streak:
        pixels[88:104, 40:200] = 220
    pixels[88:104, 40:56] = 255
    return pixels


def ultra_hdr(path, pixels, highest=(2, 2, 2), channels=1, orientation=1):
    """Written by libultrahdr. The gain rises with brightness, from a quarter of the highest."""
    codes = np.interp(pixels[::2, ::2, :channels], (30, 255), (64, 255)).astype(np.uint8)
    image = pyvips.Image.new_from_array(pixels, interpretation="srgb").copy()
    image.set_type(
        pyvips.GValue.blob_type, "gainmap-data", pyvips.Image.new_from_array(codes).jpegsave_buffer(Q=95)
    )
    image.set_type(pyvips.GValue.gint_type, "gainmap-use-base-cg", 1)
    image.set_type(pyvips.GValue.gint_type, "orientation", orientation)
    for name, value in (("min", 1), ("max", 4)):
        image.set_type(pyvips.GValue.gdouble_type, f"gainmap-hdr-capacity-{name}", value)
    numbers = {"max-content-boost": 2.0 ** np.array(highest), "min-content-boost": [1] * 3, "gamma": [1] * 3}
    for name, values in (numbers | {"offset-sdr": [0] * 3, "offset-hdr": [0] * 3}).items():
        image.set_type(pyvips.GValue.array_double_type, f"gainmap-{name}", list(values))
    path.write_bytes(image.uhdrsave_buffer(Q=95))
    return path


def gains(path):
    """The stops by which an HDR screen brightens each pixel's channels."""
    image = pyvips.Image.uhdrload_buffer(path.read_bytes())
    return np.log2(image.uhdr2scRGB().numpy() / image.sRGB2scRGB().numpy())


def restored(source, pixels=None, suffix=".jpg", metadata=None, **options):
    picture, target = (
        read_picture(source).with_metadata(**metadata or {}),
        source.with_name(f"result{suffix}"),
    )
    notes = write_picture(picture if pixels is None else replace(picture, pixels=pixels), target, **options)
    return target, notes


@pytest.mark.parametrize(("highest", "channels"), [((2, 2, 2), 1), ((2, 1.5, 1), 3)])
def test_an_unchanged_picture_keeps_its_hdr_and_its_own_xmp(tmp_path, highest, channels):
    source = ultra_hdr(tmp_path / "a.jpg", night(), highest, channels)
    target, notes = restored(source, metadata={"xmp": XMP})
    assert np.abs(gains(target) - gains(source)).mean() < 0.01 and not notes
    assert gains(target)[LAMP].mean(axis=(0, 1)) == pytest.approx(highest, abs=0.05)
    tags, embedded = tags_of(target), exiftool("-b", "-MPImage2", target)
    assert (tags["Source"], tags["DirectoryItemLength"]) == ("harbour at night", len(embedded))
    assert (
        target.read_bytes().endswith(embedded)
        and b"GainMapMax" in Image.open(io.BytesIO(embedded)).info["xmp"]
    )


def test_the_xmp_alone_describes_the_gain_map_as_android_14_needs(tmp_path):
    source = ultra_hdr(tmp_path / "a.jpg", night())
    target, _ = restored(source)
    target.write_bytes(target.read_bytes().replace(b"urn:iso:std", b"urn:iso:xxx"))
    assert np.abs(gains(target) - gains(source)).mean() < 0.01


def test_lifted_shadows_do_not_glare_and_highlights_keep_their_gain(tmp_path):
    source = ultra_hdr(tmp_path / "a.jpg", night())
    before, after = gains(source), gains(restored(source, night(ground=200))[0])  # as bright as the sky
    assert before[GROUND].mean() == pytest.approx(0.5, abs=0.05)
    assert np.abs(after[GROUND]).max() < 0.05
    assert all(after[part].mean() == pytest.approx(before[part].mean(), abs=0.05) for part in (SKY, LAMP))


@pytest.mark.parametrize("ground", [30, 90])
def test_a_deblurred_lamp_has_no_streak_in_the_map(tmp_path, ground):
    source = ultra_hdr(tmp_path / "a.jpg", night())
    after = gains(restored(source, night(streak=False, ground=ground))[0])
    assert gains(source)[STREAK].mean() > 1.5
    assert np.abs(after[STREAK] - after[GROUND].mean()).max() < 0.05
    assert after[LAMP].mean() == pytest.approx(2, abs=0.05)


def test_a_soft_streak_leaves_no_outline_where_it_was_as_bright_as_the_lifted_ground(tmp_path):
    source = ultra_hdr(tmp_path / "a.jpg", pyvips.Image.new_from_array(night()).gaussblur(4).numpy())
    after = gains(restored(source, night(streak=False, ground=110))[0])
    assert np.abs(after[76:116, 90:180] - after[GROUND].mean()).max() < 0.05


def test_the_gain_map_turns_with_the_picture(tmp_path):
    source = ultra_hdr(tmp_path / "a.jpg", night(), orientation=6)
    assert np.abs(gains(restored(source)[0]) - np.rot90(gains(source), -1)).mean() < 0.03


def test_a_gain_map_outlasts_stripping_and_is_named_where_it_is_lost(tmp_path):
    source = ultra_hdr(tmp_path / "a.jpg", night())
    target, notes = restored(source, metadata={"xmp": XMP, "exif": camera_exif()}, strip_metadata=True)
    assert gains(target)[LAMP].mean() == pytest.approx(2, abs=0.05) and not notes
    assert not re.search(b"harbour|Lantern", target.read_bytes())
    for target, notes in (restored(source, suffix=".png"), restored(source, night()[:100])):
        assert notes == ("gain map left out",) and b"hdrgm:Version" not in target.read_bytes()


def test_a_damaged_gain_map_does_not_cost_the_picture(tmp_path):
    source = ultra_hdr(tmp_path / "a.jpg", np.random.default_rng(0).integers(0, 256, (192, 256, 3), np.uint8))
    source.write_bytes(source.read_bytes()[:-2000])
    assert restored(source)[1] == ("gain map or other embedded pictures left out",)


def test_an_avifs_gain_map_is_named(tmp_path):
    path = save(tmp_path / "a.avif", xmp=XMP)
    path.write_bytes(path.read_bytes().replace(b"mime", b"tmap"))  # the item that ties a map to its base
    assert "gain map" in read_picture(path).notes[0]


def samsung_trailer(video):
    blocks = {0x0A01: (b"Image_UTC_Data", b"1730850067000"), 0x0A30: (b"MotionPhoto_Data", video)}
    data, index = b"", b""
    for kind, (name, content) in reversed(blocks.items()):
        block = struct.pack("<2xHI", kind, len(name)) + name + content
        data = block + data
        index = struct.pack("<2xHII", kind, len(data), len(block)) + index
    index = b"SEFH" + struct.pack("<II", 106, len(blocks)) + index
    return data + index + struct.pack("<I", len(index)) + b"SEFT"


def motion_photo(folder, kind):
    declared = b' xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" GCamera:MotionPhoto="1"'
    packet = XMP.replace(
        b'night"', b'night"' + declared + b' GCamera:MotionPhotoPresentationTimestampUs="750"'
    )
    path = folder / ("a.heic" if kind == "heic" else "a.jpg")
    if kind == "heic":
        pillow_heif.from_bytes("RGB", (64, 48), scene().tobytes()).save(path, xmp=packet)
    else:
        save(path, xmp=packet)
    tail = {
        "jpeg": VIDEO,
        "samsung": samsung_trailer(VIDEO),
        "heic": (8 + len(VIDEO)).to_bytes(4) + b"mpvd" + VIDEO,
    }
    path.write_bytes(path.read_bytes() + tail[kind])
    return path


@pytest.mark.parametrize(
    ("kind", "suffix", "tag"),
    [
        ("jpeg", ".jpg", "-Trailer"),
        ("samsung", ".jpg", "-EmbeddedVideoFile"),
        ("heic", ".heic", "-MotionPhotoVideo"),
        ("heic", ".jpg", "-Trailer"),
        ("samsung", ".heic", "-MotionPhotoVideo"),
        ("jpeg", ".avif", "-MotionPhotoVideo"),
    ],
)
def test_a_motion_photo_keeps_its_clip_as_it_is(tmp_path, kind, suffix, tag):
    target, notes = restored(motion_photo(tmp_path, kind), 255 - scene(), suffix)
    assert exiftool("-b", tag, target) == VIDEO and not notes
    tags = tags_of(target)
    assert (tags["MotionPhoto"], tags["MotionPhotoPresentationTimestampUs"]) == (1, 750)
    assert target.read_bytes()[-tags["DirectoryItemLength"] :].startswith(VIDEO)  # as Android finds it
    assert read_picture(target).metadata.clip.video == VIDEO


@pytest.mark.parametrize("kind", ["jpeg", "samsung", "heic"])
def test_a_clip_goes_with_the_metadata_or_the_format_and_is_named(tmp_path, kind):
    source = motion_photo(tmp_path, kind)
    for target, notes in (
        restored(source, suffix=source.suffix, strip_metadata=True),
        restored(source, suffix=".png"),
    ):
        assert not re.search(b"at the quay|MotionPhoto|1730850067", target.read_bytes())
        assert notes == ("motion photo's clip left out",)


def test_samsungs_pointer_follows_a_heics_clip(tmp_path):
    source = motion_photo(tmp_path, "heic")
    data = source.read_bytes()
    trailer = samsung_trailer(b"mpv2" + struct.pack(">II", data.index(VIDEO), len(VIDEO)))
    source.write_bytes(data + (8 + len(trailer)).to_bytes(4) + b"sefd" + trailer)
    result = restored(source, suffix=".heic")[0].read_bytes()
    start, size = struct.unpack_from(">II", result, result.index(b"mpv2") + 4)
    assert result[start : start + size] == VIDEO


def test_a_photo_keeps_both_its_gain_map_and_its_clip(tmp_path):
    source = ultra_hdr(tmp_path / "a.jpg", night())
    source.write_bytes(source.read_bytes() + VIDEO)
    target, notes = restored(source)
    map_size, clip_size = map(int, re.findall(rb'Item:Length="(\d+)"', target.read_bytes()))
    assert target.read_bytes()[-map_size - clip_size :] == exiftool("-b", "-MPImage2", target) + VIDEO
    assert gains(target)[LAMP].mean() == pytest.approx(2, abs=0.05) and not notes


def test_a_real_pixel_photo_stays_hdr(shared, tmp_path):
    source = shared / "data" / "check" / "phone" / "pixel8-ultra-hdr.jpg"
    assert not write_picture(read_picture(source), tmp_path / "a.jpg")
    assert (tmp_path / "a.jpg").stat().st_size <= 1.5 * source.stat().st_size
    before, after = (pyvips.Image.uhdrload(path) for path in (source, tmp_path / "a.jpg"))
    assert after.get("gainmap-max-content-boost") == pytest.approx(before.get("gainmap-max-content-boost"))
    maps = [pyvips.Image.jpegload_buffer(image.get("gainmap-data")) for image in (before, after)]
    assert (maps[0] - maps[1]).abs().avg() < 0.5
    assert tags_of(tmp_path / "a.jpg", "-b")["HdrPlusMakernote"] == tags_of(source, "-b")["HdrPlusMakernote"]
