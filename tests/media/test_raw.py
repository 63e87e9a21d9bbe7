"""Developing RAW files whose scenes are known."""

import struct

import numpy as np
import pytest
import tifffile
from files_kit import camera_exif
from made_raws import BLACK, KINDS, add_tags, flat, gain_map, opcode_list, rationals, write_raw
from PIL import Image
from PIL.ExifTags import IFD, Base

from varlide.errors import VarlideError
from varlide.media.colour.icc import profile_tag
from varlide.media.colour.srgb import srgb_to_light
from varlide.media.pictures import read_picture, write_picture
from varlide.media.stills.raw.tags import main_tags
from varlide.media.stills.tiff_tags import pack_directory

ORANGE = (0.2, 0.1, 0.04)


@pytest.fixture
def develop(tmp_path):
    """The developed light, and the picture as `develop.picture`."""

    def call(scene, *arguments, **keywords):
        call.picture = read_picture(write_raw(tmp_path / "a.DNG", scene, *arguments, **keywords))
        return srgb_to_light(call.picture.pixels / 65535)

    return call


def inner(light):
    """The mean colour, away from the border that demosaicing guesses at."""
    return light[8:-8, 8:-8].mean(axis=(0, 1))


@pytest.mark.parametrize("kind", KINDS)
def test_a_scene_comes_back_at_the_cameras_exposure_and_white_balance(develop, kind):
    expected = [np.mean(ORANGE)] if kind == "mono" else ORANGE
    assert inner(develop(flat(ORANGE, 516, 516), kind)) == pytest.approx(expected, rel=0.005)
    assert develop.picture.pixels.dtype == np.uint16
    assert develop.picture.icc[16:20] == (b"GRAY" if kind == "mono" else b"RGB ")
    assert develop.picture.notes == ()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("noise", [15, 90])
def test_shadows_keep_their_level_and_stay_grey_in_any_noise(develop, kind, noise):
    light = develop(flat(0.002, 516, 516), kind, noise)
    assert inner(light) == pytest.approx(0.002, abs=3e-6 * noise)
    encoded = inner(develop.picture.pixels)  # which is how a viewer or a network averages
    assert encoded == pytest.approx(encoded.mean(), rel=0.05)


def test_black_under_heavy_noise_has_no_coloured_blotches(develop):
    develop(flat(0.0002, 384, 384), noise=60)
    blocks = develop.picture.pixels.reshape(24, 16, 24, 16, 3).mean(axis=(1, 3))
    assert np.ptp(blocks, axis=2).mean() < 0.3 * blocks.mean()


def test_noisy_shadows_keep_their_own_colour_and_take_none_from_a_lamp(develop):
    scene = flat(np.divide(ORANGE, 30), 560, 200)
    scene[:, 100:] = 0, 0, 0.5
    light = develop(scene, noise=30)
    assert inner(light[:, :100]) == pytest.approx(np.divide(ORANGE, 30), abs=0.0002)
    assert inner(light[:, 100:])[2] == pytest.approx(0.5, rel=0.01)
    assert light[504:520, 8:90].mean() == pytest.approx(light[100:200, 8:90].mean(), rel=0.1)  # bands meet


@pytest.mark.parametrize("clips_at", [16383, 15000])
@pytest.mark.parametrize("lamp", [0.8, 1.3, 1.8, 20])
def test_a_lamp_is_white_and_changes_nothing_else(develop, lamp, clips_at):
    scene = flat(0.05)
    scene[:40, :40] = lamp
    light = develop(scene, clips_at=clips_at)
    assert inner(light[48:]) == pytest.approx(0.05, rel=0.005)
    assert inner(light[:40, :40]) == pytest.approx(inner(light[:40, :40]).max(), rel=0.01)
    assert inner(light[:40, :40]).min() > (0.98 if lamp > 2 else 0.79)


def test_baseline_exposure_brightens_and_its_highlights_stay_apart(develop):
    steps = [0.02, 0.125, 0.25, 0.5, 0.9, 1.4]
    light = develop(
        np.hstack([flat(step, 48, 32) for step in steps]), tags=[rationals(Base.BaselineExposure, 3)]
    )
    assert inner(light[:, :32]) == pytest.approx(0.16, rel=0.01)
    assert np.diff(develop.picture.pixels[24, 48::32, 1] / 257).min() > 5


@pytest.mark.parametrize(("orientation", "turn"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_the_default_crop_is_taken_before_the_picture_is_turned(develop, orientation, turn):
    scene = flat(0.1) * np.linspace(1, 3, 120)[:, None] * np.linspace(1, 2, 96)[:, None, None]
    crop = [(Base.DefaultCropOrigin, "H", 2, (16, 8)), (Base.DefaultCropSize, "H", 2, (90, 70))]
    light = develop(scene, tags=[*crop, (Base.Orientation, "H", 1, orientation)])
    assert light == pytest.approx(np.rot90(scene[8:78, 16:106], turn), rel=0.01)


def test_lens_shading_is_evened_out_for_each_colour_of_the_mosaic(develop):
    shape, ramp = (300, 120), (np.arange(120) + 0.5) / 120
    maps = [gain_map((1, 3), shape, top, left, pitch=2) for top in (0, 1) for left in (0, 1)]
    light = develop(flat(0.1, *shape) / (1 + 2 * ramp)[:, None], tags=[opcode_list(Base.OpcodeList2, *maps)])
    assert light[8:-8, 8:-8] == pytest.approx(0.1, rel=0.02)
    assert develop.picture.notes == ()
    red, green, blue = inner(develop(flat(0.1, *shape), tags=[opcode_list(Base.OpcodeList2, maps[3])]))
    assert blue > 0.2 and max(red, green) < 0.11


def test_shading_after_demosaicing_is_a_map_or_a_polynomial(develop):
    opcodes = gain_map((2, 2), (96, 120), planes=3), (3, struct.pack(">7d", 0.5, 0.25, 0, 0, 0, 0.5, 0.5))
    light = develop(flat(0.1), "linear", tags=[opcode_list(Base.OpcodeList3, *opcodes)])
    assert light[48, 60] == pytest.approx(0.2, rel=0.005)
    assert light[0, 0] == pytest.approx(0.2 * 1.75, rel=0.02)


def test_what_a_dng_asks_for_in_vain_is_noted(develop):
    curve = (Base.ProfileToneCurve, "f", 4, (0, 0, 1, 1))
    bad_pixels, warp = (
        opcode_list(Base.OpcodeList1, (4, bytes(8))),
        opcode_list(Base.OpcodeList3, (1, bytes(68))),
    )
    develop(flat(0.1), tags=[curve, bad_pixels, warp])
    wanted = ("bad pixel correction", "lens distortion correction", "tone curve")
    assert develop.picture.notes == tuple(f"the DNG's {what} not applied" for what in wanted)


@pytest.mark.parametrize(("kind", "is_applied"), [("bayer", True), ("mono", False)])
def test_a_pattern_of_black_levels_is_applied_or_noted(tmp_path, kind, is_applied):
    offsets = np.uint16([[0, 40], [60, 100]])
    tags = [(Base.BlackLevelRepeatDim, "H", 2, (2, 2)), (Base.BlackLevel, "H", 4, BLACK + offsets.ravel())]
    path = write_raw(tmp_path / "a.dng", flat(0.01), kind, tags=tags)
    tifffile.memmap(path)[:] += np.tile(offsets, (48, 60))
    picture = read_picture(path)
    assert np.allclose(srgb_to_light(picture.pixels[8:-8, 8:-8] / 65535), 0.01, rtol=0.02) == is_applied
    assert picture.notes == (() if is_applied else ("the DNG's pattern of black levels not applied",))


def test_iptc_that_is_stored_as_numbers_is_kept(tmp_path):
    caption = b"\x1c\x02\x78\x00\x07Harbour"
    path = write_raw(
        tmp_path / "a.dng", flat(0.1), tags=[(Base.IPTCNAA, "I", 3, struct.unpack("<3I", caption))]
    )
    assert read_picture(path).metadata.iptc == caption


def test_the_metadata_is_true_of_the_developed_picture(tmp_path):
    packet = (
        b'<rdf:Description crs:HasSettings="True" dc:source="harbour"><crs:Exposure2012>2</crs:Exposure2012>'
    )
    path = write_raw(tmp_path / "a.dng", flat(0.1), tags=[(Base.XMLPacket, "B", len(packet), packet)])
    exif = {Base.ColorSpace: 65535, Base.ISOSpeedRatings: 6400, IFD.Interop: {1: "R03"}}
    add_tags(path, {IFD.Exif: exif})

    notes = write_picture(read_picture(path), tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as result:
        assert result.getexif().get_ifd(IFD.Exif) == {Base.ColorSpace: 1, Base.ISOSpeedRatings: 6400}
        assert result.info["xmp"] == b'<rdf:Description dc:source="harbour">'
        assert profile_tag(result.info["icc_profile"], b"desc").endswith("sRGB".encode("utf-16-be"))
    assert "an editor's settings not applied, and left out" in notes


def cr3(exif):
    def box(name, tags):
        return bytes(4) + name + b"II*\0\x08\0\0\0" + pack_directory(tags, 8)

    tags = main_tags(exif)
    shot, place = tags.pop(IFD.Exif), tags.pop(IFD.GPSInfo)
    return b"\0\0\0\x18ftypcrx " + box(b"CMT1", tags) + box(b"CMT2", shot) + box(b"CMT4", place)


@pytest.mark.parametrize(
    "wrap",
    [cr3, lambda exif: b"FUJIFILMCCD-RAW \xff\xd8\xff\xe1..Exif\0\0" + exif, lambda exif: b"MMOR" + exif[4:]],
)
def test_exif_is_found_in_cr3_raf_and_orf(wrap):
    tags = main_tags(wrap(camera_exif()[6:]))
    assert tags[Base.Make] == "Lantern"
    assert tags[IFD.Exif][Base.DateTimeOriginal] == "2024:11:05 23:41:07"
    assert tags[IFD.GPSInfo][2] == (12, 34, 56)


def test_jpeg_xl_and_truncated_files_are_refused_with_the_cause(tmp_path):
    path = write_raw(tmp_path / "a.dng", flat(0.1))
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(VarlideError, match=r"a\.dng: the file is truncated"):
        read_picture(path)
    with tifffile.TiffFile(write_raw(path, flat(0.1), "linear"), mode="r+b") as file:
        file.pages[0].tags[Base.Compression].overwrite(52546)
    with pytest.raises(VarlideError, match=r"a\.dng: .*JPEG XL.*ProRAW Format to JPEG Lossless"):
        read_picture(path)
