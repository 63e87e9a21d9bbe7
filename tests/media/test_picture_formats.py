"""Depth, channels, orientation, pages and refusals, checked against other decoders where there is one."""

import csv
import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from files_kit import camera_exif, distance, save, scene
from PIL import Image, ImageOps
from PIL.ExifTags import Base

from varlide.errors import VarlideError
from varlide.media import formats
from varlide.media.pictures import (
    Picture,
    check_writable,
    read_pages,
    read_picture,
    write_pages,
    write_picture,
)

SUFFIXES = [".jpg", ".png", ".tif", ".webp", ".avif", ".heic", ".bmp"]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("suffix", [".png", ".TIF", ".avif", ".heic"])
def test_depth_and_channels_survive(tmp_path, suffix, channels, dtype):
    pixels = scene(channels, dtype, 47, 63)
    write_picture(Picture(pixels), tmp_path / f"a{suffix}")
    back = read_picture(tmp_path / f"a{suffix}").pixels
    assert back.dtype == dtype
    assert distance(back, pixels) <= (0 if suffix in (".png", ".TIF") else 1.5)


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
def test_lossy_formats_keep_deep_shadows(tmp_path, suffix):
    ramp = np.broadcast_to(np.arange(0, 1024, 2, dtype=np.uint16)[None, :, None], (64, 512, 3))
    write_picture(Picture(ramp), tmp_path / f"a{suffix}")
    assert len(np.unique(read_picture(tmp_path / f"a{suffix}").pixels)) > 20  # 8 bits would leave 5


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1)])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_tiny_pictures_keep_their_size(tmp_path, suffix, size):
    write_picture(Picture(scene(3, np.uint16, *size)), tmp_path / f"a{suffix}")
    assert read_picture(tmp_path / f"a{suffix}").pixels.shape == (*size, 3)


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".bmp"])
def test_grey_stays_grey(tmp_path, suffix):
    write_picture(Picture(scene(1)), tmp_path / f"a{suffix}")
    assert distance(read_picture(tmp_path / f"a{suffix}").pixels, scene(1)) < 1


def test_bmp_keeps_alpha(tmp_path):
    write_picture(Picture(scene(4)), tmp_path / "a.bmp")
    assert np.array_equal(read_picture(tmp_path / "a.bmp").pixels, scene(4))


def test_jpeg_shows_transparency_as_white(tmp_path):
    write_picture(Picture(np.zeros((8, 8, 4), np.uint16)), tmp_path / "a.jpg")
    assert read_picture(tmp_path / "a.jpg").pixels.min() == 255


@pytest.mark.parametrize("lossless", [True, False])
def test_webp_stays_lossless_or_lossy(tmp_path, lossless):
    picture = read_picture(save(tmp_path / "a.webp", scene(4), lossless=lossless))
    write_picture(picture, tmp_path / "b.webp")
    assert (b"VP8L" in (tmp_path / "b.webp").read_bytes()) == lossless
    assert np.array_equal(read_picture(tmp_path / "b.webp").pixels[..., 3], scene(4)[..., 3])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"])
def test_pictures_are_turned_upright_exactly_once(tmp_path, suffix, orientation):
    source, target, exif = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}", camera_exif(orientation)
    if suffix == ".heic":
        pillow_heif.from_bytes("RGB", (64, 48), scene().tobytes()).save(source, exif=exif, quality=90)
    else:
        save(source, exif=exif, quality=95) if suffix != ".tif" else save(source, exif=exif)
    upright = Image.fromarray(scene())
    upright.getexif()[Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(upright)

    write_picture(read_picture(source), target)
    assert distance(read_picture(target).pixels, upright) < 3
    tags = Image.Exif()
    tags.load(read_picture(target).metadata.exif)
    assert tags.get(Base.Orientation, 1) == 1


def test_cmyk_becomes_rgb(tmp_path):
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(tmp_path / "red.jpg")
    red, green, blue = read_picture(tmp_path / "red.jpg").pixels[4, 4]
    assert red > 200 and green < 70 and blue < 70


def test_content_decides_the_format_not_the_name(tmp_path):
    path = save(tmp_path / "夜景 é (1) [2].HEIC", format="PNG")
    assert np.array_equal(read_picture(path).pixels, scene())


def test_a_changed_file_is_read_afresh(tmp_path):
    for pixels in (scene(), 255 - scene()):
        assert np.array_equal(read_picture(save(tmp_path / "a.png", pixels)).pixels, pixels)


def test_tiff_pages_of_different_sizes_all_survive_but_not_a_thumbnail(tmp_path):
    pages = [scene(3, np.uint16), scene(3, np.uint16, 300, 20)]
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(pages[0], photometric="rgb")
        writer.write(scene(3, np.uint8, 6, 8), photometric="rgb", subfiletype=1)
        writer.write(pages[1], photometric="rgb")
    write_pages(read_pages(tmp_path / "a.tif"), tmp_path / "b.tif")
    with tifffile.TiffFile(tmp_path / "b.tif") as written:
        assert [page.asarray().tolist() for page in written.pages] == [page.tolist() for page in pages]
    with pytest.raises(VarlideError, match="2 pages"):
        read_picture(tmp_path / "a.tif")
    with pytest.raises(VarlideError, match="--format tiff"):
        write_pages(read_pages(tmp_path / "a.tif"), tmp_path / "b.png")


@pytest.mark.parametrize("suffix", [".webp", ".png", ".avif"])
def test_animations_keep_their_frames_and_timing(tmp_path, suffix):
    frames = [scene(), 255 - scene(), scene() // 2]
    others = [Image.fromarray(frame) for frame in frames[1:]]
    source = save(
        tmp_path / f"a{suffix}", save_all=True, append_images=others, duration=[40, 80, 120], quality=95
    )
    write_pages(read_pages(source), tmp_path / f"b{suffix}")
    back = read_pages(tmp_path / f"b{suffix}")
    assert [frame.duration for frame in back] == [40, 80, 120]
    assert all(distance(got.pixels[..., :3], frame) < 3 for got, frame in zip(back, frames, strict=True))


def test_mpo_frames_are_pages_or_are_named_as_left_out(tmp_path):
    options = {"format": "MPO", "save_all": True, "append_images": [Image.fromarray(255 - scene())]}
    assert distance(read_pages(save(tmp_path / "stereo.mpo", **options))[1].pixels, 255 - scene()) < 3
    assert "left out" in read_picture(save(tmp_path / "phone.jpg", **options)).notes[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_is_refused_in_one_line(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    write_picture(Picture(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)), path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(VarlideError, match=rf"^.*cut\{suffix}: .+$"):
        read_picture(path)


@pytest.mark.parametrize("suffix", [".tif", ".heic"])
def test_missing_tiles_are_not_filled_in(tmp_path, suffix):
    path, noise = (
        tmp_path / f"tiled{suffix}",
        np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8),
    )
    if suffix == ".tif":
        tifffile.imwrite(path, noise, tile=(64, 64))
    else:
        pillow_heif.from_bytes("RGB", (128, 128), noise.tobytes()).save(path, tile_size=64)
    assert read_picture(path).pixels.shape == noise.shape
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(VarlideError, match="truncated"):
        read_picture(path)


@pytest.mark.parametrize(
    "layout", [{"bigtiff": True}, {"bigtiff": True, "byteorder": ">"}, {"planarconfig": "separate"}]
)
def test_tiff_layouts(tmp_path, layout):
    pixels = scene(3, np.uint16)
    stored = pixels.transpose(2, 0, 1) if "planarconfig" in layout else pixels
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **layout)
    assert np.array_equal(read_picture(tmp_path / "a.tif").pixels, pixels)


@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize("extras", [[0], [0, 0], [2, 0], [0, 2]], ids=str)
def test_a_tiffs_extra_channel_is_alpha_only_if_it_says_so(tmp_path, colours, extras):
    planes = [scene(colours), *(np.full((48, 64, 1), 100 * kind, np.uint8) for kind in extras)]
    photometric = "rgb" if colours == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "a.tif", np.dstack(planes), photometric=photometric, extrasamples=extras)
    picture = read_picture(tmp_path / "a.tif")
    assert np.array_equal(picture.pixels, np.dstack([plane for plane in planes if plane.any()]))
    assert picture.notes == ("extra channels left out",)


def test_stray_bytes_between_a_jpegs_segments_are_harmless(tmp_path):
    path = save(tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes().replace(b"\xff\xda", b"\1\2\3\xff\xda"))
    assert distance(read_picture(path).pixels, scene()) < 3


@pytest.mark.parametrize(("suffix", "width"), [(".jpg", 65500), (".webp", 16383), (".avif", 16384)])
def test_the_longest_side_that_is_let_through_can_be_written(tmp_path, suffix, width):
    pages, path = [Picture(scene(height=2, width=width))], tmp_path / f"a{suffix}"
    check_writable(pages, path)
    write_pages(pages, path)
    assert read_picture(path).pixels.shape == (2, width, 3)


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    data = bytearray(save(tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", 20000, 15000)  # the pixels that follow could not be decoded
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(VarlideError, match="300 megapixels, over the limit of 250"):
        read_picture(tmp_path / "huge.png")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_size_limit_holds_for_every_format(tmp_path, suffix):
    write_picture(Picture(scene()), tmp_path / f"a{suffix}")
    with pytest.raises(VarlideError, match="over the limit"):
        read_picture(tmp_path / f"a{suffix}", max_megapixels=0.003)


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("a.heic", "pillow_heif", "heic"), ("a.nef", "rawpy", "raw")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    (tmp_path / name).write_bytes(b"\0\0\0\x18ftypheic")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(VarlideError, match=rf"{name}: .*pip install.*\[{extra}\]"):
        read_picture(tmp_path / name)


def test_real_files_open_at_their_displayed_size(shared):
    folder = shared / "data" / "formats"
    with (folder / "manifest.tsv").open() as manifest:
        rows = [
            row
            for row in csv.DictReader(manifest, delimiter="\t")
            if formats.is_picture(folder / row["file"])
        ]
    sizes = {row["file"]: "{1}x{0}".format(*read_pages(folder / row["file"])[0].pixels.shape) for row in rows}
    assert sizes == {row["file"]: row["displayed_width_x_height"] for row in rows}
