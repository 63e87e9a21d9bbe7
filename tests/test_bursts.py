"""One photo from many: cleaner than its base, with the base's view and metadata, and no ghosts."""

import numpy as np
import pytest
import rawpy
import torch
from gain_restorer import GainRestorer
from made_clips import write_clip
from made_frames import noisy, psnr, view
from made_raws import write_raw
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from scipy import ndimage
from skimage import data

import varlide
from varlide import Options, Restorer, VarlideError
from varlide.bursts import merge_images
from varlide.cli import main
from varlide.engine.analysis import BEYOND_REPAIR
from varlide.media.pictures import read_picture

SHAKES = np.random.default_rng(1).normal(0, (3, 3, 0.4), (8, 3))
VIEWS = [view(*shake) for shake in SHAKES]


def merged(frames, base=0):
    return merge_images(GainRestorer(), frames, Options("off"), base)


def gain(clean):
    frames = noisy(clean)
    return psnr(merged(frames), clean[0]) - psnr(frames[0], clean[0])


def shaken(frame):
    return ndimage.uniform_filter1d(frame, 7, 1)


def to_bytes(frame):
    return (frame * 255 + 0.5).astype(np.uint8)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `varlide merge` with a stand-in for the networks. Returns its status and what it printed."""
    monkeypatch.setattr(Restorer, "load", lambda **model: GainRestorer())

    def run(*arguments):
        return main.run(["merge", *map(str, arguments), "--exposure", "off"]), capsys.readouterr().err

    return run


@pytest.fixture
def shots(tmp_path):
    """Four files, of which only the third is sharp."""
    paths = [tmp_path / f"{number}.png" for number in range(4)]
    frames = noisy([frame if at == 2 else shaken(frame) for at, frame in enumerate(VIEWS[:4])], 0.01)
    for path, frame in zip(paths, frames, strict=True):
        exif = Image.Exif()
        exif[Base.Model] = path.stem
        Image.fromarray(to_bytes(frame)).save(path, exif=exif)
    return paths


def test_eight_frames_have_nearly_an_eighth_of_the_noise():
    assert gain(VIEWS) > 7.5


def test_large_frames_gain_as_much():
    scene = np.tile(view(), (1, 12, 1)) * np.linspace(0.5, 1, 12 * 176)[:, None]
    clean = [scene[at : at + 120, 3 * at : 3 * at + 2051] for at in range(4)]
    frames = list(map(to_bytes, noisy(clean)))
    assert psnr(merged(frames) / 255, clean[0]) > psnr(frames[0] / 255, clean[0]) + 4.5


def test_exposures_may_differ_by_two_stops():
    stops = 0, 1, -1, 2, -2, 1, -1, 0
    assert gain([frame * 2 ** (stop / 2.2) for frame, stop in zip(VIEWS, stops, strict=True)]) > 7


@pytest.mark.parametrize("contrast", [0.03, 0.3])
def test_someone_who_walks_through_appears_once(contrast):
    clean = np.array(VIEWS)
    for at, frame in enumerate(clean):
        frame[30:100, 10 + 20 * at : 26 + 20 * at] += contrast
    error = ndimage.uniform_filter((merged(noisy(clean)) - clean[0]).mean(-1), 9)
    assert np.abs(error[8:-8, 8:-8]).max() < 0.008


def test_shaken_frames_do_not_soften_the_result():
    frames = noisy([frame if at in (2, 5) else shaken(frame) for at, frame in enumerate(VIEWS)])
    result = merged(frames, None)
    base = max(range(8), key=lambda at: psnr(result, VIEWS[at]))
    assert base in (2, 5)
    detail, kept = (picture - shaken(picture) for picture in (VIEWS[base], result))
    assert (detail * kept).sum() / np.square(detail).sum() > 0.93


@pytest.mark.parametrize(
    ("stranger", "reason"), [(view(photo=data.astronaut), "scene"), (VIEWS[0][:100], "size")]
)
def test_a_stranger_is_left_out_and_named(stranger, reason):
    frames = noisy(VIEWS[:3])
    with pytest.warns(UserWarning, match=f"frame 0 is of another {reason}"):
        assert np.array_equal(merged([stranger, *frames], None), merged(frames, None))
    with pytest.raises(VarlideError, match=f"nothing can be merged.*another {reason}"):
        merged([stranger, frames[0]])


@pytest.mark.parametrize("count", [0, 1, 65])
def test_too_few_or_too_many_frames_are_refused(count):
    with pytest.raises(VarlideError, match=f"2 to 64 frames, not {count}"):
        merged(VIEWS[:1] * count)


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 70, 3), (50, 51)])
@pytest.mark.parametrize("level", [0, 60, 255])
def test_blank_frames_of_any_shape_stay_as_they_are(shape, level):
    frame = np.full(shape, level, np.uint8)
    assert np.array_equal(merged([frame, frame], None), frame)


@pytest.mark.parametrize(
    "kind",
    [
        lambda frame: (frame[..., 0] * 65535).astype(np.uint16),
        lambda frame: np.float64(frame),
        lambda frame: Image.fromarray(to_bytes(frame)).convert("RGBA"),
        lambda frame: torch.from_numpy(frame).permute(2, 0, 1),
    ],
)
def test_the_result_is_of_the_frames_kind(kind):
    frames, truth = list(map(kind, noisy(VIEWS[:4]))), np.asarray(kind(VIEWS[0]))
    result = merged(frames)
    assert (type(result), np.asarray(result).dtype) == (type(frames[0]), truth.dtype)
    before, after = (np.std(np.asarray(image) - np.float64(truth)) for image in (frames[0], result))
    assert after < 0.65 * before


def test_the_shipped_model_gains_from_eight_frames():
    frames = noisy(VIEWS)
    alone = varlide.restore(frames[0], exposure="off")
    assert psnr(varlide.merge(frames, base=0, exposure="off"), VIEWS[0]) > psnr(alone, VIEWS[0]) + 3


@pytest.mark.parametrize("base", [None, 1])
def test_the_command_keeps_the_bases_view_and_metadata(tmp_path, command, shots, base):
    shots[3].chmod(0o600)
    output = tmp_path / "out" / "merged.jpg"
    assert command(tmp_path, "-o", output, *(["--base", shots[base]] if base else []))[0] == 0
    base = base or 2
    result = read_picture(output).pixels / 255
    assert max(range(4), key=lambda at: psnr(result, VIEWS[at])) == base
    assert Image.open(output).getexif()[Base.Model] == str(base)
    assert output.stat().st_mode & 0o777 == 0o600
    assert output.stat().st_mtime_ns == shots[base].stat().st_mtime_ns


def test_the_command_names_a_stranger_and_strips_metadata(tmp_path, command, shots):
    Image.open(shots[0]).resize((90, 60)).save(shots[0])
    status, printed = command(*shots, "-o", tmp_path / "out.png", "--strip-metadata")
    assert status == 0
    assert f"{shots[0]} is of another size" in printed
    assert "3 frames merged" in printed
    assert Base.Model not in Image.open(tmp_path / "out.png").getexif()


def test_the_command_replaces_nothing_unasked_and_never_an_input(command, shots):
    before = [path.read_bytes() for path in shots]
    assert "exists already" in command(*shots[1:], "-o", shots[0])[1]
    assert "overwrite an input" in command(*shots, "-o", shots[0], "--overwrite")[1]
    assert [path.read_bytes() for path in shots] == before


def test_an_earlier_result_in_the_folder_is_no_frame(tmp_path, command, shots):
    for output, *flags in (["out.jpg"], ["out.jpg", "--overwrite"], ["other.jpg"]):
        status, printed = command(tmp_path, "-o", tmp_path / output, *flags)
        assert status == 0
        assert f"{len(shots)} frames merged" in printed
        assert "left out" not in printed


def test_restore_does_not_replace_a_merged_photo(tmp_path, command, shots):
    output = tmp_path / "out" / shots[0].name
    assert command(*shots, "--base", shots[0], "-o", output)[0] == 0
    before = output.read_bytes()
    main.run(["restore", str(shots[0]), "-o", str(output.parent), "--denoise", "0", "--deblur", "0"])
    assert output.read_bytes() == before


def test_a_folder_as_the_base_and_tone_for_a_dng_are_wrong_calls(tmp_path, command, shots):
    assert command(*shots, "--base", tmp_path, "-o", tmp_path / "out.jpg")[0] == 2
    raws = [write_raw(tmp_path / f"{at}.dng", VIEWS[at]) for at in range(2)]
    assert command(*raws, "--ev", 1, "-o", tmp_path / "out.dng")[0] == 2


def test_a_clip_becomes_a_photo_with_its_date_and_place(tmp_path, command):
    tags = {"location": "+48.5000-002.2500/", "creation_time": "2021-03-04T22:06:07Z"}
    clip = write_clip(tmp_path / "in.mp4", noisy(VIEWS), tags=tags)
    assert command(clip, "-o", tmp_path / "out.jpg", "--quality", 100)[0] == 0
    result = read_picture(tmp_path / "out.jpg").pixels / 255
    assert max(psnr(result, frame) for frame in VIEWS) > psnr(noisy(VIEWS)[0], VIEWS[0]) + 4
    exif = Image.open(tmp_path / "out.jpg").getexif()
    assert exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] == "2021:03:04 22:06:07"
    assert exif.get_ifd(IFD.GPSInfo)[GPS.GPSLongitude] == (2, 15, 0)


@pytest.mark.parametrize("suffix", [".dng", ".tif"])
def test_raw_shots_are_merged(tmp_path, command, suffix):
    def read(path):
        if suffix == ".tif":
            return read_picture(path).pixels / 65535
        with rawpy.imread(str(path)) as raw:
            return raw.postprocess(use_camera_wb=True, no_auto_bright=True, output_bps=16) / 65535

    lights = [ndimage.gaussian_filter(frame, (1, 1, 0)) ** 2 + 0.015 for frame in VIEWS[:6]]
    frames = noisy([light * (1, 2, 1)[at % 3] for at, light in enumerate(lights)], 0.004)
    paths = [write_raw(tmp_path / f"{at}.dng", frame) for at, frame in enumerate(frames)]
    assert command(*paths, "--base", paths[0], "-o", tmp_path / f"out{suffix}")[0] == 0
    truth, before, after = (
        read(path)[8:-8, 8:-8]
        for path in (write_raw(tmp_path / "clean.dng", lights[0]), paths[0], tmp_path / f"out{suffix}")
    )
    assert psnr(after, truth) > psnr(before, truth) + 4
    assert after.mean((0, 1)) == pytest.approx(truth.mean((0, 1)), rel=0.03)


def test_a_shake_beyond_repair_is_noted(command, shots, tmp_path, monkeypatch):
    assert BEYOND_REPAIR not in command(*shots, "-o", tmp_path / "sound.png")[1]
    render, notes = GainRestorer.render, []

    def giving_up(*arguments, **keywords):
        notes[:] = [BEYOND_REPAIR]  # known only after the render
        return render(*arguments, **keywords)

    monkeypatch.setattr("gain_restorer.Analysis.notes", property(lambda analysis: list(notes)))
    monkeypatch.setattr(GainRestorer, "render", giving_up)
    status, printed = command(*shots, "-o", tmp_path / "shaken.png")
    assert status == 0
    assert BEYOND_REPAIR in printed
    with pytest.warns(UserWarning, match=BEYOND_REPAIR):
        merged(noisy(VIEWS[:2]))
