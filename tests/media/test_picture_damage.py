"""Damaged files are refused, and ordinary ones with harmless flaws are not."""

import struct

import numpy as np
import pytest
import pyvips
import tifffile
from files_kit import save
from PIL import Image

from varlide.errors import VarlideError
from varlide.media.pictures import read_pages, read_picture

NOISE = np.random.default_rng(0).integers(60, 90, (160, 240, 3), np.uint8)
END = b"\xff\xd9"


def zero_scan_parameters(data):
    at = data.index(b"\xff\xda") + 11
    return data[:at] + bytes(3) + data[at + 3 :]


def claim_more_rows(data):
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + (9000).to_bytes(2) + data[at + 2 :]


HARMLESS = {
    "none": lambda data: data,
    "no end marker": lambda data: data[:-2],
    "stray bytes in the header": lambda data: data.replace(b"\xff\xda", b"\1\2\3\xff\xda"),
    "unknown JFIF version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\7"),
    "zeros as scan parameters": zero_scan_parameters,
    "zeros after the end": lambda data: data + bytes(500),
}
DAMAGE = {
    "a zeroed sector": lambda data: data[:2000] + bytes(512) + data[2512:],
    "cut and closed": lambda data: data[: len(data) // 2] + END,
    "last rows cut and closed": lambda data: data[:-60] + END,
    "last rows cut": lambda data: data[:-400],
    "more rows claimed": claim_more_rows,
}


@pytest.mark.parametrize("flaw", HARMLESS)
def test_a_harmless_flaw_changes_nothing(tmp_path, flaw):
    path = save(tmp_path / "a.jpg", NOISE)
    whole = read_picture(path).pixels
    path.write_bytes(HARMLESS[flaw](path.read_bytes()))
    picture = read_picture(path)
    assert np.array_equal(picture.pixels, whole) and not picture.notes


@pytest.mark.parametrize("flaw", HARMLESS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_jpeg_is_refused_whatever_harmless_flaw_comes_first(tmp_path, damage, flaw):
    path = save(tmp_path / "a.jpg", NOISE)
    data = DAMAGE[damage](path.read_bytes())
    if (damage, flaw) in (
        ("last rows cut", "zeros after the end"),
        ("last rows cut and closed", "no end marker"),
    ):
        data = data[:-1500]  # zeros can stand in for the last few blocks
    path.write_bytes(HARMLESS[flaw](data))
    with pytest.raises(VarlideError, match=r"a\.jpg: truncated or damaged \(Corrupt JPEG data"):
        read_picture(path)


def test_a_missing_end_marker_may_take_the_last_block_with_it(tmp_path):
    path = save(tmp_path / "a.jpg", NOISE)
    whole = read_picture(path).pixels
    path.write_bytes(path.read_bytes()[:-5])
    assert np.array_equal(read_picture(path).pixels[:, :-18], whole[:, :-18])


def test_a_progressive_jpeg_needs_its_data_but_not_its_end_marker(tmp_path):
    path = save(tmp_path / "a.jpg", NOISE, progressive=True)
    whole, data = read_picture(path).pixels, path.read_bytes()
    path.write_bytes(data[:-2])
    assert np.array_equal(read_picture(path).pixels, whole)
    path.write_bytes(data[:-100])
    with pytest.raises(VarlideError, match="truncated or damaged"):
        read_picture(path)


def test_stray_bytes_before_the_end_marker_pass_with_a_note(tmp_path):
    path = save(tmp_path / "a.jpg", NOISE)
    whole = read_picture(path).pixels
    path.write_bytes(path.read_bytes()[:-2] + b"\1" * 40 + END)
    picture = read_picture(path)
    assert np.array_equal(picture.pixels, whole) and "stray bytes" in picture.notes[0]


def test_a_damaged_view_of_an_mpo_is_refused(tmp_path):
    path = save(tmp_path / "a.mpo", NOISE, save_all=True, append_images=[Image.fromarray(NOISE)])
    data = path.read_bytes()
    path.write_bytes(data[:-3000] + bytes(512) + data[-2488:])
    with pytest.raises(VarlideError, match="damaged"):
        read_pages(path)


@pytest.mark.parametrize("tile", [False, True])
@pytest.mark.parametrize("compression", ["lzw", "jpeg"])
def test_a_tiff_with_a_zeroed_sector_is_refused(tmp_path, compression, tile):
    path, data = (
        tmp_path / "a.tif",
        pyvips.Image.new_from_array(NOISE).tiffsave_buffer(compression=compression, tile=tile),
    )
    path.write_bytes(data)
    assert not read_picture(path).notes
    path.write_bytes(data[:1000] + bytes(512) + data[1512:])
    with pytest.raises(VarlideError, match="damaged"):
        read_picture(path)


@pytest.mark.parametrize("tile", [None, (64, 64)])
def test_a_tiff_whose_tags_make_libtiff_warn_is_read(tmp_path, tile):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, NOISE, description="hello", tile=tile, byteorder="<")
    data = path.read_bytes().replace(b"hello\0", b"hello!")
    entries = [entry for (entry,) in struct.iter_unpack("12s", data[10 : 10 + 12 * data[8]])]
    path.write_bytes(data[:10] + b"".join(reversed(entries)) + data[10 + 12 * len(entries) :])
    assert np.array_equal(read_picture(path).pixels, NOISE)
