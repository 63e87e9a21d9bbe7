"""What a run does with what an earlier one left, with a model that returns the negative."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from files_kit import Inverter, camera_exif, distance, save, scene
from made_clips import read_frames, texture, write_clip

from varlide.batch.record import RECORD, File
from varlide.batch.worker import Worker
from varlide.cli.main import run
from varlide.media.pictures import read_picture

FIRST, SECOND, EDIT = scene(), scene() // 2, scene() // 3


@pytest.fixture(autouse=True)
def one_photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Worker, "restorer", Inverter())
    save(Path("card/a.bmp"), FIRST)  # a BMP's size says nothing of its content


@pytest.fixture
def restore(capsys):
    """Returns each file's status, with its output or its error."""

    def call(arguments="card"):
        capsys.readouterr()
        status = run(["restore", *arguments.split(), "--json"])
        call.printed = capsys.readouterr()
        lines = [json.loads(line) for line in call.printed.out.splitlines()]
        assert status == any(line["status"] == "failed" for line in lines)
        return [f"{line['status']} {line['output'] or line['error']}" for line in lines]

    return call


def holds(path, pixels):
    return np.array_equal(read_picture(path).pixels, pixels)


def visible(folder="restored"):
    return sorted(path.name for path in Path(folder).iterdir() if not path.name.startswith(RECORD))


def forbid_reading(monkeypatch):
    digest = File.digest.func

    def of_weights_only(file):
        assert Path(file.path).suffix != ".bmp"
        return digest(file)

    monkeypatch.setattr(File, "digest", property(of_weights_only))


def test_a_finished_file_is_skipped_unread_and_overwrite_redoes_it(restore, monkeypatch):
    assert restore() == restore("card --overwrite") == ["restored restored/a.bmp"]
    forbid_reading(monkeypatch)
    assert restore() == restore("card --device cpu --max-megapixels 9") == ["skipped restored/a.bmp"]


def test_copied_folders_are_still_finished_and_are_read_only_once(restore, monkeypatch, tmp_path):
    restore(f"{tmp_path}/card -o {tmp_path}/restored")
    assert tmp_path.name not in Path("restored", RECORD).read_text()
    for folder in ("card", "restored"):
        shutil.copytree(folder, f"disk/{folder}", copy_function=shutil.copy)
    assert restore("disk/card -o disk/restored") == ["skipped disk/restored/a.bmp"]
    forbid_reading(monkeypatch)
    assert restore("disk/card -o disk/restored") == ["skipped disk/restored/a.bmp"]


@pytest.mark.parametrize(
    "option",
    ["--denoise 0.5", "--ev 1", "--quality 50", "--strip-metadata", "--assessor vlm", "--backbone varsr"],
)
def test_other_options_redo_a_result_and_so_does_going_back(restore, option):
    assert restore() == restore(f"card {option}") == restore() == ["restored restored/a.bmp"]


def test_weights_count_by_their_content(restore):
    for name in ("one", "copy"):
        Path(name).write_text("weights")
    restore("card --weights one")
    assert restore("card --weights copy") == ["skipped restored/a.bmp"]
    Path("one").write_text("retrained")
    assert restore("card --weights one") == ["restored restored/a.bmp"]


def test_stripping_afterwards_removes_the_place(restore):
    save(Path("b.jpg"), exif=camera_exif())
    restore("b.jpg")
    assert read_picture("restored/b.jpg").metadata.exif
    restore("b.jpg --strip-metadata")
    assert not read_picture("restored/b.jpg").metadata.exif


def test_an_empty_result_is_redone(restore):
    restore()
    Path("restored/a.bmp").write_bytes(b"")
    assert restore() == ["restored restored/a.bmp"]
    assert holds("restored/a.bmp", 255 - FIRST)


@pytest.mark.parametrize("options", ["", "--overwrite"])
def test_a_second_card_in_the_same_place_gets_numbered_names(restore, options):
    restore("card --compare")
    before = Path("card/a.bmp").stat()
    save(Path("card/a.bmp"), SECOND)
    os.utime("card/a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert restore(f"card --compare {options}") == ["restored restored/a-2.bmp"]
    assert "restored/a-2.bmp" in restore.printed.err
    assert restore() == ["skipped restored/a-2.bmp"]
    for name, pixels in (("a.bmp", FIRST), ("a-2.bmp", SECOND)):
        assert holds(f"restored/{name}", 255 - pixels)
        comparison = read_picture(f"restored/{name}.compare.jpg").pixels
        assert distance(comparison, np.hstack([pixels, 255 - pixels])) < 1.5
    Path("restored/a.bmp").unlink()
    assert restore("card --denoise 0") == ["restored restored/a-2.bmp"]


def test_numbering_steps_over_other_files_even_with_overwrite(restore):
    restore()
    save(Path("restored/a-2.bmp"), EDIT)
    save(Path("card/a.bmp"), SECOND)
    assert restore("card --overwrite") == ["restored restored/a-3.bmp"]
    assert holds("restored/a-2.bmp", EDIT)
    assert "would overwrite an input" in restore("card/a.bmp restored/a-3.bmp --overwrite")[0]


def test_identical_photos_each_get_a_result(restore):
    save(Path("card/a-2.bmp"), FIRST)
    restore("card/a-2.bmp")
    assert restore() == ["skipped restored/a-2.bmp", "restored restored/a.bmp"]


@pytest.mark.parametrize("name", ["a.bmp", "a.bmp.compare.jpg"])
@pytest.mark.parametrize(("ran_before", "cause"), [(True, "was edited"), (False, "no record")])
def test_the_users_own_file_is_left_and_named_unless_overwrite(restore, name, ran_before, cause):
    if ran_before:
        restore("card --compare")
    own = save(Path("restored", name), EDIT).read_bytes()
    for options in ("", "--denoise 0"):
        (line,) = restore(f"card --compare {options}")
        assert line.startswith(f"failed card/a.bmp: restored/{name} ") and cause in line
    assert Path("restored", name).read_bytes() == own
    assert restore("card --compare --overwrite") == ["restored restored/a.bmp"]
    assert Path("restored", name).read_bytes() != own


def test_a_folder_under_the_results_name_is_named_and_left_even_with_overwrite(restore):
    own = save(Path("restored/a.bmp/own.png"))
    assert restore("card --overwrite") == ["failed card/a.bmp: restored/a.bmp: Is a directory"]
    assert own.exists()


def test_a_named_output_keeps_another_photos_result_unless_overwrite(restore):
    save(Path("b.bmp"), SECOND)
    restore("card/a.bmp -o out.png")
    assert "out.png holds the result of another input" in restore("b.bmp -o out.png --compare")[0]
    assert holds("out.png", 255 - FIRST)
    assert restore("b.bmp -o out.png --overwrite") == ["restored out.png"]
    assert holds("out.png", 255 - SECOND)


def test_a_comparison_is_added_without_the_model_and_renewed_with_its_result(restore, monkeypatch):
    restore()
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "restorer", None)
        assert restore("card --compare") == ["skipped restored/a.bmp"]
    monkeypatch.setattr(Inverter, "render", lambda *arguments, **keywords: EDIT)
    restore("card --denoise 0")
    restore("card --denoise 0 --compare")
    assert distance(read_picture("restored/a.bmp.compare.jpg").pixels, np.hstack([FIRST, EDIT])) < 1.5


def test_a_lost_or_damaged_record_costs_no_picture(restore):
    restore()
    Path("restored", RECORD).write_bytes(b'\xff\x00\n[1, 2]\n["a.bmp","a.b')
    save(Path("card/a.bmp"), SECOND)
    save(Path("card/b.bmp"))
    assert [line.split()[0] for line in restore() + restore()] == ["failed", "restored", "failed", "skipped"]
    assert holds("restored/a.bmp", 255 - FIRST)


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_run_that_ends_around_the_rename_leaves_a_true_record(restore, monkeypatch, is_renamed):
    replace = Path.replace

    def dying(path, target):
        if is_renamed or Path(target).name != "a.bmp":
            replace(path, target)
        if Path(target).name == "a.bmp":
            raise KeyboardInterrupt

    restore()
    monkeypatch.setattr(Inverter, "render", lambda *arguments, **keywords: EDIT)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        assert run(["restore", "card", "--denoise", "0"]) == 130
    assert restore("card --denoise 0") == [f"{'skipped' if is_renamed else 'restored'} restored/a.bmp"]
    assert holds("restored/a.bmp", EDIT)


def test_an_input_that_changes_under_the_run_is_not_taken_for_done(restore, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Inverter, "render", lambda *_, **__: save(Path("card/a.bmp"), SECOND[1:]) and EDIT)
        assert "changed while" in restore()[0]
    assert restore() == ["restored restored/a.bmp"]


def test_two_cards_at_once_both_keep_their_results(monkeypatch):
    both, analyse = threading.Barrier(2, timeout=20), Inverter.analyse
    monkeypatch.setattr(Inverter, "analyse", lambda *arguments: (both.wait(), analyse(*arguments))[1])
    save(Path("other/a.bmp"), SECOND)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [["restore", "card"], ["restore", "other"]])) == [0, 0]
    assert visible() == ["a-2.bmp", "a.bmp"]
    results = {read_picture(f"restored/{name}").pixels.tobytes() for name in visible()}
    assert results == {(255 - pixels).tobytes() for pixels in (FIRST, SECOND)}


def test_a_run_that_overtakes_another_on_one_clip_does_not_disturb_it(restore, monkeypatch):
    write_clip(Path("a.mp4"), [texture()] * 3)
    render, overtaking = Inverter.render, []

    def overtaken(*arguments, **keywords):
        monkeypatch.setattr(Inverter, "render", render)
        overtaking.append(run(["restore", "a.mp4"]))
        return render(*arguments, **keywords)

    monkeypatch.setattr(Inverter, "render", overtaken)
    assert (run(["restore", "a.mp4"]), overtaking) == (0, [0])
    assert (visible(), len(read_frames("restored/a.mp4"))) == (["a.mp4"], 3)
    assert restore("a.mp4") == ["skipped restored/a.mp4"]


def test_results_in_a_folder_are_passed_over_unless_they_are_what_is_asked_for(restore):
    restore(".")
    restore("card/a.bmp -o card/fixed.png")
    assert restore(". -o softer") == ["restored softer/card/a.bmp"]
    assert "2 files passed over: written by an earlier run" in restore.printed.err
    assert restore("restored -o twice") == ["restored twice/card/a.bmp"]
    assert len(restore("card/a.bmp card/fixed.png -o named")) == 2
