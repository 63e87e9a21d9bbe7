"""RAW in, RAW out: what a linear DNG holds, and what real converters make of it."""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import raw_editors
import rawpy
from files_kit import camera_exif, exiftool
from made_raws import (
    BLACK,
    FROM_XYZ,
    KINDS,
    NEUTRAL,
    add_tags,
    flat,
    gain_map,
    opcode_list,
    rationals,
    write_raw,
)
from PIL import Image
from PIL.ExifTags import IFD, Base

from varlide import Restorer
from varlide.cli.main import run
from varlide.errors import VarlideError
from varlide.media.dng import read_linear, write_dng
from varlide.media.pictures import read_picture
from varlide.media.stills.raw.tags import dng_images, main_tags, numbers
from varlide.options import Options
from varlide.raw import restore_raw

SIDE = 174  # LibRaw demosaics X-Trans only from 512 pixels up
PATCHES = [
    [(0.03, 0.03, 0.03), (0.12, 0.06, 0.04), (0.05, 0.1, 0.05)],
    [(0.05, 0.07, 0.14), (0.2, 0.17, 0.08), (0.3, 0.3, 0.3)],
    [(0.4, 0.25, 0.18), (0.1, 0.1, 0.1), (0.15, 0.08, 0.2)],
]
CHART = np.kron(PATCHES, np.ones((SIDE, SIDE, 1)))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module", params=KINDS)
def noisy_and_restored(request, tmp_path_factory):
    """With the shipped weights."""
    folder = tmp_path_factory.mktemp(request.param)
    black = 0 if request.param in ("linear", "x-trans") else BLACK  # or converters misread the source itself
    source = write_raw(folder / "noisy.dng", CHART, request.param, noise=40, black=black)
    assert restore_raw(Restorer.load(device="cpu"), source, folder / "restored.dng", Options()) == []
    return source, folder / "restored.dng"


def patches(light):
    """The middle of each. Converters trim a few pixels from the border, each in its own way."""
    light = np.atleast_3d(light)
    ys, xs = (length // 2 + SIDE * np.arange(-1, 2) for length in light.shape[:2])
    return np.stack([light[y - 60 : y + 60, x - 60 : x + 60] for y in ys for x in xs])


def rewritten(source, **keywords):
    write_dng(read_linear(source), Path("out.dng"), **keywords)
    return Path("out.dng")


@pytest.mark.parametrize("editor", ["libraw", "rawtherapee", "darktable"])
def test_converters_render_the_same_colours_with_a_third_of_the_noise(noisy_and_restored, editor):
    if editor != "libraw" and not shutil.which(f"{editor}-cli"):
        pytest.skip(f"{editor}-cli is not installed")
    before, after = (patches(getattr(raw_editors, editor)(path)) for path in noisy_and_restored)
    assert after.mean(axis=(1, 2)) == pytest.approx(before.mean(axis=(1, 2)), rel=0.03)
    assert (after[0].std(axis=(0, 1)) <= before[0].std(axis=(0, 1)) / 3).all()


@pytest.mark.parametrize("kind", KINDS)
def test_unrestored_it_develops_like_its_source(kind):
    crop = [(Base.DefaultCropOrigin, "H", 2, (16, 8)), (Base.DefaultCropSize, "H", 2, (250, 170))]
    shading = opcode_list(Base.OpcodeList2, gain_map((1, 2), CHART.shape[:2], planes=3))
    tags = [*crop, shading, (Base.Orientation, "H", 1, 6), rationals(Base.BaselineExposure, 1)]
    source = write_raw(Path("a.dng"), CHART, kind, tags=tags)
    before, after = (read_picture(path).pixels / 257 for path in (source, rewritten(source)))
    assert after.shape[:2] == (250, 170)
    assert np.quantile(np.abs(after - before), 0.95) < 0.5  # all but the edges, where demosaicing overshoots


def test_a_clipped_lamp_is_white_and_noise_that_is_left_does_not_tint_the_shadows():
    scene = flat(0.002, 384, 384)
    scene[:64, :64] = 20
    light = raw_editors.libraw(rewritten(write_raw(Path("a.dng"), scene, noise=60)))
    assert light[8:56, 8:56].min() > 0.99
    assert light[96:-8, 8:-8].mean(axis=(0, 1)) == pytest.approx(0.002, rel=0.05)


def test_a_networks_colour_cast_in_the_shadows_is_taken_out():
    raw = read_linear(write_raw(Path("a.dng"), flat(0.01)))
    write_dng(replace(raw, pixels=raw.pixels + np.uint16([600, 0, 900])), Path("out.dng"))
    assert raw_editors.libraw("out.dng")[8:-8, 8:-8] == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize("strip", [False, True])
def test_the_cameras_colours_and_a_preview_stay_and_the_place_unless_stripped(strip):
    warp = opcode_list(Base.OpcodeList3, (1, bytes(68)))
    source = write_raw(Path("a.dng"), flat(0.2), tags=[warp, (Base.CameraSerialNumber, "s", 0, "S1234567")])
    shot = main_tags(camera_exif()[6:])
    add_tags(source, {tag: shot[tag] for tag in (IFD.Exif, IFD.GPSInfo)})
    data = rewritten(source, strip_metadata=strip).read_bytes()
    tags = main_tags(data)
    assert numbers(tags, Base.ColorMatrix1) == pytest.approx(FROM_XYZ.ravel(), abs=1e-4)
    assert numbers(tags, Base.AsShotNeutral) == pytest.approx(NEUTRAL, abs=1e-4)
    assert dng_images(data, tags)[0][Base.OpcodeList3] == warp[3]  # which is still the editor's to apply
    assert [IFD.GPSInfo in tags, b"2024:11:05" in data, b"S1234567" in data] == [not strip] * 3
    with rawpy.imread("out.dng") as raw, Image.open(io.BytesIO(raw.extract_thumb().data)) as preview:
        assert np.asarray(preview) == pytest.approx(read_picture(source).pixels / 257, abs=2)


@pytest.mark.parametrize("kind", ["bayer", "mono"])
def test_exiftool_has_no_complaint(kind):
    assert exiftool("-validate", "-s3", rewritten(write_raw(Path("a.dng"), CHART, kind))).strip() == b"OK"


def test_a_folder_of_raws_and_jpegs_gives_dngs_and_names_the_rest(capsys):
    write_raw(Path("card/a.dng"), flat(0.05), noise=40).chmod(0o600)
    Image.new("RGB", (8, 8)).save("card/a.jpg")
    for status in ("restored", "skipped"):
        assert run(["restore", "card", "--format", "dng", "--compare", "--json"]) == 1
        lines = {line["input"]: line for line in map(json.loads, capsys.readouterr().out.splitlines())}
        assert (lines["card/a.dng"]["status"], lines["card/a.dng"]["output"]) == (status, "restored/a.dng")
        assert lines["card/a.jpg"]["error"] == "card/a.jpg: only a RAW file can be written as DNG"
    assert Path("restored/a.dng").stat().st_mode & 0o777 == 0o600
    before, after = np.hsplit(read_picture("restored/a.dng.compare.jpg").pixels, 2)
    assert after.mean() == pytest.approx(before.mean(), rel=0.03)
    assert after.std() < before.std() / 2


@pytest.mark.parametrize("control", ["--exposure 0.3", "--ev 1", "--shadows 0.5", "--white-balance 1"])
@pytest.mark.parametrize("output", ["-o b.dng", "--format dng"])
def test_tone_controls_are_refused(control, output, capsys):
    write_raw(Path("a.dng"), flat(0.1))
    assert run(f"restore a.dng {output} {control}".split()) == 2
    assert f"takes no {control.split()[0]}" in capsys.readouterr().err


def test_the_library_refuses_to_overwrite_the_source():
    source = write_raw(Path("a.dng"), flat(0.1))
    with pytest.raises(VarlideError, match="would overwrite an input"):
        restore_raw(None, source, source, Options())
