"""The command with the shipped weights."""

import numpy as np
import pytest
from files_kit import scene

import varlide
from varlide.cli.main import run
from varlide.media.pictures import Picture, read_picture, write_picture


@pytest.fixture
def night(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures = {
        "a.png": scene() // 8,
        "b.tif": scene(4, np.uint16) // 8,
        "c.png": scene(1, height=1, width=1),
    }
    for name, pixels in pictures.items():
        write_picture(Picture(pixels), tmp_path / "in" / name)
    return pictures


def test_alone_in_a_folder_and_through_the_library_give_the_same_pixels(night):
    controls = ["--exposure", "0.4", "--denoise", "0.5", "--deblur", "0.25"]
    assert (
        run(["restore", "in", *controls]) == run(["restore", "in/b.tif", "-o", "alone.tif", *controls]) == 0
    )
    for name, pixels in night.items():
        expected = varlide.restore(pixels, exposure=0.4, denoise=0.5, deblur=0.25)
        assert np.array_equal(read_picture(f"restored/{name}").pixels, expected)
    assert np.array_equal(read_picture("alone.tif").pixels, read_picture("restored/b.tif").pixels)
    assert read_picture("restored/a.png").pixels.mean() > 2 * night["a.png"].mean()


def test_with_every_control_off_the_pixels_come_back(night):
    assert run(["restore", "in", "--exposure", "off", "--denoise", "0", "--deblur", "0"]) == 0
    assert all(np.array_equal(read_picture(f"restored/{name}").pixels, night[name]) for name in night)


def test_weights_that_do_not_load_end_the_run_with_one_line(night, capsys):
    assert run(["restore", "in", "--weights", "in/a.png"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "safetensors" in line
