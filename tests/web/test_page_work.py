"""The page keeps the user's work, and says what state each photo is in."""

import re

import httpx
import numpy as np
from local_server import wait_until
from page_kit import (
    SMALL,
    asks_before_leaving,
    button,
    choose,
    devtools,
    downloaded,
    expect,
    expect_states,
    file,
    on_disk,
    other_file,
    pick,
    pixels_of,
    settled,
    unzipped,
)

from varlide.options import Options

STORED = """async () => {
    const answer = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const database = await answer(indexedDB.open("varlide"));
    return localStorage.length + (await answer(database.transaction("files").objectStore("files").count()));
}"""


def test_work_survives_a_reload_back_and_moved_files_until_it_is_cleared(page, site, tmp_path):
    paths = [on_disk(tmp_path / "a.png"), on_disk(tmp_path / "b.png", SMALL // 2)]
    choose(page, *paths)
    pick(page, 1)
    page.locator("#ev").fill("1")
    page.get_by_label("Keep metadata").uncheck()
    page.get_by_label("Format").select_option("TIFF")
    expect(page.locator("#kept")).to_contain_text("2 photos (")
    assert not asks_before_leaving(page)
    for path in paths:
        path.unlink()

    page.reload()
    page.goto(f"{site.address}/static/icon.svg")
    page.go_back()
    settled(page)
    expect_states(page, "Auto", "Tuned")
    expect(page.get_by_label("Keep metadata")).not_to_be_checked()
    name, path = downloaded(page, button(page, "Download").click)
    assert name == "b-restored.tif"
    assert np.array_equal(pixels_of(path), site.restorer(SMALL // 2, Options(ev=1)))

    assert page.evaluate(STORED) > 0
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Clear all").click()
    expect(page.locator("#welcome")).to_be_visible()
    wait_until(lambda: page.evaluate(STORED) == 0)


def test_past_the_size_that_is_kept_leaving_asks_and_the_settings_stay(site, visit, tmp_path):
    first, second = on_disk(tmp_path / "a.png"), on_disk(tmp_path / "b.png")
    site.start(keep_mb=1.5 * first.stat().st_size / 1e6)
    choose(page := visit(), first, second)
    pick(page, 1)
    page.get_by_label("Denoise").fill("0.5")
    expect(page.locator("#kept")).to_have_text(re.compile(r"^1 photo \(.*Not kept: 1 photo"))
    expect_states(page, "Auto", "Tuned")
    settled(page)
    assert asks_before_leaving(page)

    moved = second.rename(on_disk(tmp_path / "elsewhere" / "b.png"))
    assert list(unzipped(downloaded(page, button(page, "Download all").click)[1])) == ["a-restored.png"]
    expect(page.locator("#unopened li")).to_contain_text("b.pngIt was moved")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("b.png: This browser has no copy")
    choose(page, first, moved)
    expect(page.locator("#notice")).to_have_text("Already open: 1 photo.")
    pick(page, 1)
    settled(page)
    expect(page.get_by_label("Denoise")).to_have_value("0.5")
    assert page.locator(".pick").count() == 2


def test_two_tabs_share_the_work_and_a_closed_ones_photo_leaves_the_server(page, site):
    with page.expect_response("**/api/photos?*") as upload:
        choose(page, file(SMALL, "a.png"))
    held = f"{site.address}/api/photos/{upload.value.json()['id']}/tone"
    other = page.context.new_page()
    other.goto(site.address)
    choose(other, file(SMALL, "b.png"))
    other.get_by_label("Keep metadata").uncheck()
    expect(page.get_by_label("Keep metadata")).not_to_be_checked()
    expect(page.locator("#kept")).to_contain_text("2 photos (")
    page.locator("#ev").fill("1")
    expect_states(other, "Tuned", "Auto")
    assert httpx.get(held, trust_env=False, timeout=60).is_success
    page.close(run_before_unload=True)
    wait_until(lambda: httpx.get(held, trust_env=False, timeout=60).status_code == 404)


def test_states_thumbnails_and_undo(page, site):
    def thumbnail_mean(number):
        image = (
            page.locator("#strip li")
            .nth(number)
            .locator("xpath=self::*[not(contains(@class, 'stale'))]/button/img")
        )
        return image.evaluate(
            """async (image) => {
                await image.decode();
                const pen = new OffscreenCanvas(40, 30).getContext("2d");
                pen.drawImage(image, 0, 0, 40, 30);
                const colours = pen.getImageData(0, 0, 40, 30).data.filter((_, at) => at % 4 < 3);
                return colours.reduce((sum, level) => sum + level, 0) / colours.length / 255;
            }"""
        )

    site.restorer.running.clear()
    page.locator("#files").set_input_files([file(SMALL, "a.png"), file(SMALL, "b.png"), file(SMALL, "c.png")])
    expect_states(page, "Waiting", "Waiting", "Waiting")
    site.restorer.running.set()
    settled(page)
    page.get_by_label("Brightness").fill("0.1")
    downloaded(page, button(page, "Download").click)
    pick(page, 1)
    settled(page)
    page.get_by_label("Brightness").fill("0.5")
    expect_states(page, "Saved", "Tuned", "Auto")
    assert np.allclose([thumbnail_mean(n) for n in range(3)], [0.1, 0.5, 0.27], atol=0.02)

    button(page, "Use for all").click()
    expect_states(page, "Tuned", "Tuned", "Tuned")
    assert np.allclose([thumbnail_mean(n) for n in range(3)], 0.5, atol=0.02)
    page.get_by_label("Remove b.png").click()
    expect(page.locator("#kept")).to_contain_text("2 photos (")
    for _ in range(2):
        button(page, "Undo").click()
    expect_states(page, "Saved", "Tuned", "Auto")
    expect(page.locator("#kept")).to_contain_text("3 photos (")
    page.reload()
    settled(page)
    expect(page.locator("#name")).to_have_text("b.png")
    expect_states(page, "Saved", "Tuned", "Auto")


def test_bad_files_are_named_at_once_and_do_not_hold_up_the_rest(site, visit):
    site.start(max_upload_mb=0.2)
    bad = [other_file("notes.png", b"words"), other_file("clip.mp4", bytes(300_000))]
    choose(page := visit(), file(), *bad, other_file("scan.tif", bytes(300_000)))
    expect(page.locator("#unopened li")).to_have_text(
        [
            re.compile("^notes.pngNot a picture"),
            re.compile("^clip.mp4The page takes photos"),
            re.compile("^scan.tifIt has 0.3 MB, and this server takes up to 0.2 MB"),
        ]
    )
    pick(page, 1)
    assert list(unzipped(downloaded(page, button(page, "Download all").click)[1])) == ["night-restored.png"]
    expect_states(page, "Saved", "Failed", "Failed", "Failed")
    button(page, "Remove these").click()
    expect_states(page, "Saved")


def test_the_page_recovers_when_the_server_is_back(page, site):
    choose(page, file(SMALL, "a.png"))
    site.restorer.running.clear()
    with page.expect_request(re.compile("show=restored")):
        page.locator("#ev").fill("1")
    site.stop()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    page.locator("#files").set_input_files(file(SMALL, "b.png"))
    expect_states(page, "Tuned", "Waiting")
    site.restorer.running.set()
    site.start()
    settled(page)
    expect(page.locator("#error")).to_be_hidden()
    expect_states(page, "Tuned", "Auto")
    pick(page, 0)
    settled(page)


def make_trip(folder):
    for name in ("day 10/a.png", "day 2/a.png", ".trash/a.png", "@eaDir/a.png"):
        on_disk(folder / name)
    (folder / "a.xmp").write_text("a sidecar")
    return folder


def expect_trip(page):
    expect(page.locator("#notice")).to_have_text("Passed over 1 other file.")
    names = list(unzipped(downloaded(page, button(page, "Download all").click)[1]))
    assert names == ["trip/day 2/a-restored.png", "trip/day 10/a-restored.png"]


def test_a_chosen_folder_opens(page, tmp_path):
    page.locator("#folder").set_input_files(make_trip(tmp_path / "trip"))
    expect_trip(page)


def test_a_dropped_folder_opens(page, tmp_path):
    session = devtools(page)
    data = {"items": [], "files": [str(make_trip(tmp_path / "trip"))], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 300, "data": data})
    expect_trip(page)
