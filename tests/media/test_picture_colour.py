"""Colour spaces and HDR, with LittleCMS standing in for a colour-managed viewer."""

import io
import struct
from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
import tifffile
from files_kit import save
from PIL import Image, ImageCms, PngImagePlugin
from PIL.ExifTags import IFD, Interop

from varlide.media.colour.hdr import HLG, PQ, hdr_to_sdr
from varlide.media.colour.icc import build_profile
from varlide.media.colour.primaries import BT2020, PRIMARIES
from varlide.media.picture import to_depth
from varlide.media.pictures import Picture, read_picture, write_picture

PATCH = np.full((16, 16, 3), (200, 100, 50), np.uint8)


def as_viewed(picture):
    profile, screen = ImageCms.ImageCmsProfile(io.BytesIO(picture.icc)), ImageCms.createProfile("sRGB")
    return ImageCms.profileToProfile(Image.fromarray(picture.pixels), profile, screen).getpixel((8, 8))


def srgb(light):
    return 1.055 * light ** (1 / 2.4) - 0.055


def tagged(path, primaries, transfer, pixels=PATCH):
    """A file that names its colour space by H.273 numbers alone."""
    if path.suffix == ".png":
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
        return save(path, pixels, pnginfo=chunks)
    if path.suffix == ".heic":
        pillow_heif.from_bytes("RGB", (16, 16), pixels.tobytes()).save(path, quality=95)
    else:
        save(path, pixels, quality=100)
    data = path.read_bytes()
    at = data.index(b"colrnclx") + 8
    path.write_bytes(data[:at] + struct.pack(">HH", primaries, transfer) + data[at + 4 :])
    return path


@pytest.mark.parametrize("suffix", [".png", ".avif", ".heic"])
def test_display_p3_by_number_looks_the_same_as_a_jpeg(tmp_path, suffix):
    write_picture(read_picture(tagged(tmp_path / f"a{suffix}", 12, 13)), tmp_path / "b.jpg")
    assert as_viewed(read_picture(tmp_path / "b.jpg")) == pytest.approx((215, 93, 31), abs=3)


def test_adobe_rgb_named_only_in_exif_gets_a_profile(tmp_path):
    exif = Image.Exif()
    exif[IFD.Exif] = {IFD.Interop: {Interop.InteropIndex: "R03"}}
    picture = read_picture(save(tmp_path / "_DSC0001.jpg", PATCH, exif=exif))
    assert as_viewed(picture) == pytest.approx((227, 100, 42), abs=3)


@pytest.mark.parametrize(("gamma", "viewed"), [(45455, None), (100000, (229, 168, 122))])
def test_png_gamma_is_carried_as_a_profile(tmp_path, gamma, viewed):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", gamma))
    picture = read_picture(save(tmp_path / "a.png", PATCH, pnginfo=chunks))
    assert (picture.icc and as_viewed(picture)) == viewed


@pytest.mark.parametrize("suffix", [".png", ".avif", ".heic"])
def test_pq_is_converted_not_read_as_srgb(tmp_path, suffix):
    ten_nits = np.full((16, 16, 3), 76, np.uint8)
    picture = read_picture(tagged(tmp_path / f"a{suffix}", 9, PQ, ten_nits))
    assert picture.pixels[8, 8, 0] / 65535 == pytest.approx(srgb(10 / 203), abs=0.01)
    assert picture.notes == ("PQ HDR converted to sRGB",)


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_keeps_the_grey_card_and_rolls_highlights_off(transfer):
    ramp = np.broadcast_to(np.arange(65536, dtype=np.uint16)[None, :, None], (1, 65536, 3))
    result = hdr_to_sdr(ramp, transfer)[0, :, 1] / 65535
    assert result[round(0.38 * 65535)] == pytest.approx(srgb(26 / 203), abs=0.005)  # ITU-R BT.2408, table 1
    assert result[0] == 0 and 0.95 < result[-1] < 1
    assert (np.diff(result[::256]) > 0).all()


def test_a_linear_tiff_reaches_the_model_gamma_encoded_and_looks_the_same(tmp_path):
    linear = Picture(PATCH // 2, build_profile("linear", PRIMARIES[BT2020], (1.0,)))
    write_picture(replace(linear, pixels=linear.pixels * np.uint16(257)), tmp_path / "a.tif")
    picture = read_picture(tmp_path / "a.tif")
    assert picture.pixels[8, 8] / 65535 == pytest.approx(srgb(linear.pixels[8, 8] / 255), abs=0.001)
    assert as_viewed(replace(picture, pixels=to_depth(picture.pixels, np.uint8))) == pytest.approx(
        as_viewed(linear), abs=1
    )


@pytest.mark.parametrize("linear", [False, True])
def test_one_hot_pixel_does_not_change_how_a_float_tiff_is_read(tmp_path, linear):
    pixels, results = np.full((64, 64, 3), 0.8, np.float32), []
    tags = [(34675, 7, 0, build_profile("linear", PRIMARIES[BT2020], (1.0,)))] * linear
    for hot in (0.9, 1.4, 1.6, 40):
        pixels[0, 0] = hot
        tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extratags=tags)
        picture = read_picture(tmp_path / "a.tif")
        results.append(picture.pixels[1:])
        assert ("values beyond white clipped" in picture.notes) == (hot > 1 and not linear)
    assert all(np.array_equal(result, results[0]) for result in results)


def test_a_bmp_gets_srgb_since_it_has_no_profile(tmp_path):
    picture = read_picture(tagged(tmp_path / "a.png", 12, 13))
    assert write_picture(picture, tmp_path / "b.bmp") == ("converted to sRGB",)
    assert Image.open(tmp_path / "b.bmp").getpixel((8, 8)) == pytest.approx((215, 93, 31), abs=3)


def test_float_tiff_stays_float_unless_it_is_hdr(tmp_path):
    pixels = np.full((16, 16, 3), 0.1, np.float32)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb")
    write_picture(read_picture(tmp_path / "a.tif"), tmp_path / "b.tif")
    assert np.array_equal(read_picture(tmp_path / "b.tif").pixels, pixels)

    pixels[0, 0] = 40
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb")
    assert read_picture(tmp_path / "a.tif").pixels[8, 8] / 65535 == pytest.approx([srgb(0.1)] * 3, abs=0.001)


@pytest.mark.parametrize(("band", "value"), [(0, 1.001), (3, 255)])
def test_overshoot_or_alpha_does_not_make_a_float_tiff_linear(tmp_path, band, value):
    pixels = np.full((16, 16, 4), 0.1, np.float32)
    pixels[0, 0, band] = value
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["unassalpha"])
    assert np.array_equal(read_picture(tmp_path / "a.tif").pixels, pixels.clip(0, 1))


def test_a_deep_png_with_a_gamma_of_1_reaches_the_model_gamma_encoded(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100000))
    picture = read_picture(save(tmp_path / "a.png", np.full((8, 8), 6554, np.uint16), pnginfo=chunks))
    assert picture.pixels[4, 4, 0] / 65535 == pytest.approx(srgb(0.1), abs=0.001)
    assert (picture.icc, picture.notes) == (None, ("linear light gamma-encoded",))
