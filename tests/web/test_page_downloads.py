"""Downloads from the page, and the command that it copies."""

import io
import re
import shlex

import numpy as np
from cyclopts import App
from files_kit import camera_exif
from made_raws import flat, write_raw
from page_kit import (
    SMALL,
    asks_before_leaving,
    button,
    choose,
    downloaded,
    expect,
    expect_states,
    file,
    other_file,
    pick,
    pixels_of,
    unzipped,
)
from PIL import Image
from PIL.ExifTags import IFD

from varlide.cli.restore import restore
from varlide.options import Options
from varlide.raw import restore_raw


def hold_from(page, number):
    """Keeps the upload of the ZIP's photo with this number waiting. Returns a list that gets its route."""
    seen, held = [], []

    def handle(route):
        seen.append(route)
        held.append(route) if len(seen) == number else route.continue_()

    page.route("**/api/restore/into/*", handle)
    return held


def start_zip(page, photos):
    choose(page, *photos)
    held = hold_from(page, 2)
    with page.expect_download() as saving:
        button(page, "Download all").click()
    while not held:
        page.wait_for_timeout(20)
    return saving.value, held[0]


def test_download_all_is_one_zip_with_distinct_names_and_a_lasting_list_of_failures(page, site):
    names = ["a.png", "A.png", "a.tif", "b.png", "c.png"]
    photos = [file(SMALL + n, name) for n, name in enumerate(names)]
    pages = file(SMALL, "scan.tif", "TIFF", save_all=True, append_images=[Image.fromarray(SMALL)])
    choose(page, *photos[:2], pages, *photos[2:])
    page.get_by_label("Format").select_option("PNG")
    name, path = downloaded(page, button(page, "Download all").click)
    assert name == "varlide-restored.zip"
    saved = unzipped(path)
    assert " ".join(saved) == "a-restored.png A-restored-2.png a-restored-3.png b-restored.png c-restored.png"
    for n, data in enumerate(saved.values()):
        assert np.array_equal(pixels_of(data), site.restorer(SMALL + n, Options()))

    pick(page, 1)
    page.reload()
    expect_states(page, "Saved", "Saved", "Failed", "Saved", "Saved", "Saved")
    expect(page.locator("#unsaved li")).to_have_text(re.compile("^scan.tif.* 2 pages.*use the format TIFF.$"))
    page.get_by_label("Format").select_option("TIFF")
    assert downloaded(page, button(page, "Download these").click)[0] == "scan-restored.tif"
    expect(page.locator("#unsaved")).to_be_hidden()


def test_a_zip_keeps_the_choices_of_the_click(page):
    page.locator("#files").set_input_files(file(SMALL, "a.jpg", "JPEG", exif=camera_exif()))
    page.get_by_label("Keep metadata").uncheck()
    saving, second = start_zip(
        page, [file(SMALL, f"{name}.jpg", "JPEG", exif=camera_exif()) for name in "bc"]
    )
    expect(page.locator("#job-text")).to_have_text("2 of 3: b.jpg")
    assert asks_before_leaving(page)
    page.get_by_label("Keep metadata").check()
    page.get_by_label("Format").select_option("PNG")
    page.locator("#ev").fill("-2")
    button(page, "Use for all").click()
    pick(page, 2)
    page.get_by_label("Remove c.jpg").click()
    second.continue_()
    saved = unzipped(saving.path())
    assert list(saved) == ["a-restored.jpg", "b-restored.jpg", "c-restored.jpg"]
    assert len(set(saved.values())) == 1
    assert not Image.open(io.BytesIO(saved["c-restored.jpg"])).getexif().get_ifd(IFD.GPSInfo)


def test_cancel_leaves_a_whole_zip_and_lists_the_rest(page):
    saving, _ = start_zip(page, [file(SMALL, f"{name}.png") for name in "abc"])
    button(page, "Cancel").click()
    assert list(unzipped(saving.path())) == ["a-restored.png"]
    expect_states(page, "Saved", "Cancelled", "Cancelled")
    expect(page.locator("#unsaved b")).to_have_text("b.png, c.png")


def test_nothing_counts_as_saved_when_the_server_stops_during_a_zip(page, site):
    saving, second = start_zip(page, [file(SMALL, f"{name}.png") for name in "ab"])
    site.stop()
    second.continue_()
    expect(page.locator("#unsaved li")).to_have_text("a.png, b.pngThe server stopped answering.")
    assert list(unzipped(saving.path())) == ["a-restored.png"]


def test_a_raw_photo_is_offered_as_dng_and_what_a_format_loses_is_noted(page, site, tmp_path):
    choose(page, file(np.dstack([SMALL, SMALL[..., 0]])))
    expect(page.locator("#dng")).to_have_js_property("disabled", True)
    page.get_by_label("Format").select_option("JPEG")
    downloaded(page, button(page, "Download").click)
    expect_states(page, "Saved · note")
    expect(page.locator("#notes")).to_have_text("Transparency made white")

    source = write_raw(tmp_path / "raw.dng", flat(0.02), noise=20)
    choose(page, other_file(source.name, source.read_bytes()))
    page.locator("#ev").fill("1")
    page.get_by_label("Format").select_option("dng")
    expect(page.locator("#ev")).to_be_disabled()
    expect(page.locator("#after-tag")).to_have_text("After · close to the DNG")
    expect(page.locator("#command")).to_have_text("varlide restore . --format dng")
    saved = unzipped(downloaded(page, button(page, "Download all").click)[1])
    restore_raw(site.restorer, source, target := tmp_path / "out.dng", Options())
    assert list(saved) == ["night-restored.png", "raw-restored.dng"]
    assert saved["raw-restored.dng"] == target.read_bytes()
    assert downloaded(page, button(page, "Download").click)[1].read_bytes() == target.read_bytes()


def test_the_copied_command_means_the_present_settings(site, visit):
    site.start(restore_flags="--weights '/my weights/night.safetensors'")
    choose(page := visit(), file())
    settings = {"Brightness": 0.3, "EV": -0.5, "Shadows": 0.7, "White balance": 1, "Deblur": 0}
    for label, value in settings.items():
        page.get_by_label(label, exact=True).fill(str(value))
    page.get_by_label("Format").select_option("JPEG")
    page.get_by_label("Quality").select_option("80")
    page.get_by_label("Keep metadata").uncheck()
    button(page, "Copy command").click()
    expect(page.locator("#notice")).to_contain_text("Copied")
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").press("ControlOrMeta+v")
    expect(page.locator("textarea")).to_have_value(re.compile("^varlide restore "))
    words = shlex.split(page.locator("textarea").input_value())
    given = App(default_command=restore).parse_args(words[2:])[1].arguments
    assert given["options"] == Options(0.3, deblur=0, ev=-0.5, shadows=0.7, white_balance=1)
    assert (given["format"], given["quality"], given["strip_metadata"]) == ("jpg", 80, True)
    assert given["model"].weights.name == "night.safetensors"
