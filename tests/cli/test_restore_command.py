"""`varlide restore` on files and folders, with a model that returns the negative."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from files_kit import Inverter, camera_exif, distance, save, scene
from made_clips import read_frames, texture, write_clip
from PIL import Image

from varlide.batch.record import RECORD
from varlide.batch.worker import Worker
from varlide.cli.main import run
from varlide.errors import VarlideError
from varlide.media.pictures import read_picture


@pytest.fixture(autouse=True)
def inverter_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Worker, "restorer", Inverter())


def restore(*arguments):
    return run(["restore", *arguments])


def photos(*names):
    for name in names:
        save(Path(name))


def files(folder="restored"):
    found = (path for path in Path(folder).rglob("*") if path.is_file() and not path.name.startswith(RECORD))
    return sorted(path.relative_to(folder).as_posix() for path in found)


def test_one_file_to_one_file_with_a_comparison():
    photos("a.png")
    assert restore("a.png", "-o", "out/b.tif", "--compare") == 0
    assert np.array_equal(read_picture("out/b.tif").pixels, 255 - scene())
    assert distance(read_picture("out/b.tif.compare.jpg").pixels, np.hstack([scene(), 255 - scene()])) < 1.5


def test_a_folder_is_mirrored_past_bad_and_housekeeping_files(capsys):
    photos("in/a.JPG", "in/trip/夜景 é (1) [b].png", "in/@eaDir/thumb.jpg", "in/.hidden/b.png")
    for name in (".DS_Store", "._a.JPG", "Thumbs.db", "notes.txt", "empty.jpg"):
        Path("in", name).touch()
    Path("in/cut.jpg").write_bytes(Path("in/a.JPG").read_bytes()[:-100])
    Path("in/gone.png").symlink_to("nowhere")
    Path("in/trip/loop").symlink_to("..")

    assert restore("in", "--json") == 1
    assert files() == ["a.JPG", "trip/夜景 é (1) [b].png"]
    out, err = capsys.readouterr()
    lines = {line["input"]: line for line in map(json.loads, out.splitlines())}
    assert len(lines) == len(out.splitlines()) == 5
    assert (
        lines["in/a.JPG"].items() >= {"status": "restored", "output": "restored/a.JPG", "blur": 0.5}.items()
    )
    assert "truncated" in lines["in/cut.jpg"]["error"]
    assert "in/empty.jpg: the file is empty" in err
    assert "1 file passed over" in err
    assert "2 restored, 0 skipped, 3 failed" in err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_or_are_very_long():
    names = [os.fsdecode(b"caf\xe9.png"), "x" * 251 + ".png"]
    photos(*(f"in/{name}" for name in names))
    assert restore("in", "--json") == 0
    assert files() == names


def test_a_trailing_slash_makes_a_folder_of_any_name():
    photos("a.jpg")
    assert restore("a.jpg", "-o", "dir.jpg/") == 0
    assert files("dir.jpg") == ["a.jpg"]


def test_wildcards_that_the_shell_left_are_expanded(capsys):
    photos("trip [1]/a.jpg", "trip [1]/b.jpg", "trip [1]/c.png", "what?.png", "whats.png")
    assert restore("trip [1]/*.jpg", "what?.png") == 0
    assert files() == ["a.jpg", "b.jpg", "what?.png"]
    assert restore("*.tif") == 1
    assert "*.tif: No such file" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "arguments", "expected"),
    [
        (["in/a.JPG", "in/a.png"], ["in", "--format", "png"], ["a.JPG.png", "a.png.png"]),
        (["in/A.png", "in/a.png"], ["in"], ["A.png", "a-2.png"]),
        (["x/a.png", "y/a.png"], ["x", "y"], ["x/a.png", "y/a.png"]),
        (
            ["x/a.png", "y/a.png", "y/b.png"],
            ["x/a.png", "y/a.png", "y/b.png"],
            ["b.png", "x/a.png", "y/a.png"],
        ),
        (["x/in/a.png", "y/in/a.png"], ["x/in", "y/in"], ["x/in/a.png", "y/in/a.png"]),
        (["in/a.png"], ["in/a.png", "in/../in/a.png"], ["a.png"]),
        (
            ["in/a.jpg", "in/a.jpg.compare.jpg"],
            ["in", "--compare"],
            ["a.jpg", "a.jpg.compare-2.jpg", "a.jpg.compare-2.jpg.compare.jpg", "a.jpg.compare.jpg"],
        ),
    ],
)
def test_two_inputs_never_share_an_output(names, arguments, expected):
    photos(*names)
    assert restore(*arguments) == 0
    assert files() == expected


@pytest.mark.parametrize(("first", "later"), [("a.jpg", "a.png"), ("a.png", "a.bmp"), ("a.tif", "a.bmp")])
def test_a_later_namesake_is_not_taken_for_done(first, later, capsys):
    photos(f"in/{first}")
    assert restore("in", "--format", "png") == 0
    save(Path("in", later), scene() // 2)
    assert restore("in", "--format", "png", "--json") == 0
    outputs = {
        line["input"]: line["output"] for line in map(json.loads, capsys.readouterr().out.splitlines())
    }
    assert np.array_equal(read_picture(outputs[f"in/{later}"]).pixels, 255 - scene() // 2)
    for output in (outputs[f"in/{first}"], "restored/a.png"):
        assert distance(read_picture(output).pixels, 255 - scene()) < 3


@pytest.mark.parametrize(
    ("suffix", "width", "pages", "cause"),
    [
        ("jpg", 8, 2, "cannot hold these 2 pages"),
        ("jpg", 65501, 1, "65500"),
        ("webp", 16384, 1, "16383"),
        ("avif", 16385, 1, "16384"),
        ("heic", 8, 1, "[heic]"),
    ],
)
def test_an_impossible_output_is_refused_before_the_model_runs(
    monkeypatch, capsys, suffix, width, pages, cause
):
    monkeypatch.setattr(Worker, "restorer", None)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    pixels = scene(height=2, width=width)
    save(Path("a.tif"), pixels, save_all=True, append_images=[Image.fromarray(pixels)] * (pages - 1))
    assert restore("a.tif", "--format", suffix) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("output", ["in/a.png", "in", "soft.png", "hard.png", "linked"])
def test_an_input_is_never_overwritten(output, capsys):
    photos("in/a.png")
    Path("soft.png").symlink_to("in/a.png")
    Path("hard.png").hardlink_to("in/a.png")
    Path("linked").symlink_to("in")
    assert restore("in/a.png", "-o", output, "--overwrite") == 1
    assert "would overwrite an input" in capsys.readouterr().err
    assert np.array_equal(read_picture("in/a.png").pixels, scene())


def test_quality_reaches_the_encoder():
    photos("a.png")
    for quality in ("30", "95"):
        assert restore("a.png", "-o", f"{quality}.jpg", "--quality", quality) == 0
    assert Path("30.jpg").stat().st_size < 0.7 * Path("95.jpg").stat().st_size


def test_strip_metadata_reaches_every_file():
    save(Path("in/a.jpg"), exif=camera_exif())
    assert restore("in", "-o", "kept") == restore("in", "-o", "bare", "--strip-metadata") == 0
    assert [b"Lantern" in Path(folder, "a.jpg").read_bytes() for folder in ("kept", "bare")] == [True, False]


@pytest.mark.parametrize("error", [VarlideError("the result is not finite"), MemoryError("out of memory")])
def test_a_model_failure_is_an_error_and_saves_nothing(monkeypatch, capsys, error):
    def fail(*arguments, **keywords):
        raise error

    monkeypatch.setattr(Inverter, "render", fail)
    photos("a.png")
    assert restore("a.png") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "a.png" in line and str(error) in line
    assert files() == []


def test_a_full_disk_leaves_no_partial_file(monkeypatch, capsys):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    photos("a.png")
    monkeypatch.setattr(os, "fsync", full)
    assert restore("a.png") == 1
    assert "No space left" in capsys.readouterr().err
    assert files() == []


def test_a_killed_write_leaves_nothing_under_the_final_name_and_is_cleaned_up():
    script = (
        "import os; from varlide.media.atomic import atomic_path\n"
        "with atomic_path('restored/a.png') as path: path.write_text('half'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert [path.name[:8] for path in Path("restored").iterdir()] == [".partial"]
    photos("a.png")
    assert restore("a.png") == 0
    assert files() == ["a.png"]


def test_a_killed_clip_is_not_taken_for_done_and_is_cleaned_up():
    write_clip(Path("clip.mp4"), [texture(seed) for seed in range(60)])
    script = (
        "import itertools, time; from files_kit import Inverter\n"
        "from varlide.batch.worker import Worker; from varlide.cli.main import run\n"
        "class Stalling(Inverter):\n"
        "    frames = itertools.count()\n"
        "    def analyse(self, *arguments, **keywords):\n"
        "        if next(self.frames) == 50: print('midway', flush=True); time.sleep(60)\n"
        "        return super().analyse(*arguments, **keywords)\n"
        "Worker.restorer = Stalling(); run(['restore', 'clip.mp4'])"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout.readline() == b"midway\n"
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert [path.name[:8] for path in Path("restored").iterdir()] == [".partial"]
    assert restore("clip.mp4") == 0
    assert files() == ["clip.mp4"]
    assert len(read_frames("restored/clip.mp4")) == 60


def test_a_clips_lost_tracks_are_noted(capsys):
    clip = write_clip(Path("a.mkv"), [texture()] * 2, audio="ac3")
    clip.write_bytes(clip.read_bytes().replace(b"A_AC3", b"A_XYZ"))
    assert restore("a.mkv", "--json") == 0
    assert json.loads(capsys.readouterr().out)["notes"] == ["sound track in an unknown codec left out"]


def test_ctrl_c_keeps_finished_files_whole(monkeypatch):
    calls, render = iter(range(3)), Inverter.render

    def interrupted(*arguments, **keywords):
        if next(calls) == 1:
            raise KeyboardInterrupt
        return render(*arguments, **keywords)

    monkeypatch.setattr(Inverter, "render", interrupted)
    photos("in/a.png", "in/b.png", "in/c.png")
    assert restore("in") == 130
    assert files() == ["a.png"]
    assert np.array_equal(read_picture("restored/a.png").pixels, 255 - scene())


@pytest.mark.parametrize(
    "call",
    [
        "",
        "in --denoise 2",
        "in --exposure bright",
        "in --format gif",
        "in --quality 0",
        "in -o in",
        "in -o in/a.png",
        "in/a.png -o b.dng",
        "in/a.png -o b.mp4",
        "in/a.png -o b.png --format jpg",
    ],
)
def test_a_wrong_call_is_one_line_and_status_2(call, capsys):
    photos("in/a.png")
    assert restore(*call.split()) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_help_and_refusals_do_not_wait_for_heavy_imports():
    photos("a.png")
    script = (
        "import sys; from varlide.cli.main import run\n"
        "calls = '--help', 'restore --help', 'restore a --deblur 2'\n"
        "assert [run(call.split()) for call in calls] == [0, 0, 2]\n"
        "assert not {'torch', 'numpy', 'pyvips'} & set(sys.modules)\n"
        "assert run(['restore', 'a.png', '--max-megapixels', '0.001']) == 1 and 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
