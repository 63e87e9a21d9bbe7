"""The page's viewer and controls, by mouse, keyboard and touch."""

import base64
import re

import numpy as np
import pytest
from page_kit import (
    LARGE,
    SMALL,
    button,
    choose,
    devtools,
    downloaded,
    expect,
    file,
    pixels_of,
    settled,
)

from varlide.errors import VarlideError
from varlide.options import Options

ACCENT = (233, 180, 76)


def screen(page):
    return pixels_of(page.locator("#stage").screenshot())[..., :3]


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()


def test_at_100_percent_the_screen_shows_the_original_beside_the_download(page, site):
    choose(page, file(LARGE))
    page.get_by_label("Brightness").fill("0.5")
    button(page, "100%").click()
    drag(page, (200, 200), (1000, 700))
    settled(page)
    shown = screen(page)
    name, path = downloaded(page, button(page, "Download").click)
    assert name == "night-restored.png"
    assert np.array_equal(saved := pixels_of(path), site.restorer(LARGE, Options(0.5)))
    assert np.array_equal(shown[60:500, 10:350], LARGE[60:500, 10:350])
    assert np.array_equal(shown[60:500, 450:790], saved[60:500, 450:790])


def test_nothing_stale_passes_for_the_result(page, site, monkeypatch):
    choose(page, file(LARGE))
    tag, layers = page.locator("#after-tag"), page.locator("#after img")
    button(page, "100%").click()
    settled(page)
    layers.evaluate_all("images => images.forEach((image) => image.classList.add('old'))")

    site.restorer.running.clear()
    page.locator("#ev").fill("-1")
    expect(tag).to_have_text("After · out of date")
    site.restorer.running.set()
    expect(tag).to_have_text("After")
    assert page.locator("#after .old").count() == 0

    expect(layers).to_have_count(2)
    site.restorer.running.clear()
    button(page, "Fit").click()
    expect(tag).to_have_text("After · draft")
    site.restorer.running.set()
    settled(page)

    def fail(*_):
        raise VarlideError("out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(site.restorer, "render", fail)
        page.locator("#ev").fill("1")
        expect(page.get_by_role("alert")).to_have_text("night.png: Out of memory.")
        expect(tag).to_have_text("After · failed")
        assert layers.count() == 0
    page.locator("#retry").click()
    settled(page)


def test_scores_shake_histograms_and_progress(page, site):
    choose(page, file())
    expect(page.locator("#visibility-value")).to_have_text(f"{SMALL.mean() / 255:.2f}")
    expect(page.locator("#blur-value")).to_have_text("0.25")
    expect(page.locator("#shake")).to_have_text("Shake of about 23 px")

    def brightest(side):
        url = page.locator(f"#histogram-{side}").evaluate("canvas => canvas.toDataURL()")
        drawn = pixels_of(base64.b64decode(url.split(",")[1]))[:-2, :, 3]
        return drawn.any(0).nonzero()[0].max() / drawn.shape[1]

    assert brightest("before") == pytest.approx(SMALL.max() / 255, abs=0.02)
    assert brightest("after") == pytest.approx(site.restorer(SMALL, Options()).max() / 255, abs=0.02)
    expect(page.locator("#strip img[src]")).to_be_visible()
    page.route("**/api/restore", lambda route: None)  # The thumbnail must not take the server first.
    site.restorer.running.clear()
    page.get_by_label("Deblur").fill("0.5")
    expect(page.get_by_role("progressbar")).to_have_js_property("value", 0.5)
    site.restorer.running.set()
    expect(page.get_by_role("progressbar")).to_be_hidden()


def test_sliders_start_from_what_auto_chose(page):
    choose(page, file())
    command = page.locator("#command")
    for label in ("Brightness", "EV", "Shadows"):
        page.get_by_label(label, exact=True).press("ArrowLeft")
    expect(command).to_have_text("varlide restore . --exposure 0.26 --ev -0.1 --shadows 0.39")
    button(page, "Back to auto").click()
    expect(page.get_by_label("Shadows")).to_have_value("0.4")
    page.get_by_label("Off").check()
    expect(page.get_by_label("Brightness")).to_have_value(str(round(SMALL.mean() / 255, 2)))
    box = page.get_by_label("Denoise").bounding_box()
    drag(page, (box["x"] + 5, box["y"] + 9), (box["x"] + box["width"] / 2, box["y"] + 60))
    expect(command).to_have_text("varlide restore . --exposure off --denoise 0.5 --ev -0.1")


def test_the_keyboard_reaches_everything_and_its_focus_shows(page, site):
    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    with page.expect_file_chooser() as chooser:
        tab_to("#choose")
        page.keyboard.press("Enter")
    chooser.value.set_files([file(SMALL, "a.png"), file(SMALL // 2, "b.png")])
    settled(page)
    expect(page.locator("#stage")).to_be_focused()
    for _ in range(3):
        page.keyboard.press("+")
    expect(page.locator("#zoom")).to_have_text("800%")
    assert tuple(screen(page)[300, 1]) == ACCENT

    tab_to("#split")
    page.keyboard.press("ArrowRight")
    for tags, split in ((["Before"], "100"), (["After"], "0"), (["Before", "After"], "52")):
        page.keyboard.press("b")
        expect(page.locator(".tag:visible")).to_have_text(tags)
        expect(page.locator("#split")).to_have_attribute("aria-valuenow", split)

    tab_to(".pick")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".pick:focus")).to_contain_text("b.png")
    tab_to("#exposure")
    for key in "pn":
        page.keyboard.press(key)
    settled(page)
    page.keyboard.press("ArrowRight")
    tab_to("#format")
    name, path = downloaded(page, lambda: page.keyboard.press("d"))
    assert name == "b-restored.png"
    assert np.array_equal(pixels_of(path), site.restorer(SMALL // 2, Options(0.28)))
    tab_to("#download")
    downloaded(page, lambda: page.keyboard.press("Enter"))
    expect(page.locator("#download")).to_be_focused()
    page.keyboard.press("p")
    expect(page.get_by_label("Auto")).to_be_checked()


def test_on_a_phone_a_swipe_scrolls_a_drag_tunes_and_a_pinch_zooms(visit):
    page = visit(viewport={"width": 360, "height": 740}, has_touch=True)
    session = devtools(page)

    def touch(*paths):
        """Fingers come down one after the other, and each moves from its start to its end."""

        def send(kind, fingers, share):
            places = (np.add(start, share * np.subtract(end, start)) for start, end in fingers)
            points = [{"id": n, "x": x, "y": y} for n, (x, y) in enumerate(places)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

        for count in range(len(paths)):
            send("touchStart", paths[: count + 1], 0.0)
        for share in (0.25, 0.5, 0.75, 1.0):
            send("touchMove", paths, share)
        page.wait_for_timeout(150)  # Lifted in motion, it would fling, and the next tap only stop that.
        send("touchEnd", (), 1.0)

    def middle(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    choose(page, file(SMALL, "a.png"), file(SMALL, "b.png"))
    x, y = middle(page.locator("#split"))
    touch(((x, y), (x - 30, y)), ((x + 60, y), (x + 90, y)))
    expect(page.locator("#zoom")).to_have_text("450%")
    expect(page.locator("#split")).to_have_attribute("aria-valuenow", "50")
    touch(((x, y), (x + 90, y)))
    expect(page.locator("#split")).to_have_attribute("aria-valuenow", "75")
    page.get_by_label("Remove a.png").tap()
    button(page, "Undo").tap()
    button(page, "Before").tap()
    expect(page.locator("#after-tag")).to_be_hidden()

    x, y = middle(page.locator("#ev"))
    touch(((x, y), (x + 52, y + 4)))
    expect(page.locator("#ev")).to_have_value("1")
    touch(((x - 100, y), (x - 94, y - 150)))
    expect(page.locator("header")).not_to_be_in_viewport()
    expect(page.locator("#command")).to_have_text("varlide restore . --ev 1")


def test_a_dropped_files_name_stays_text_and_fits_a_phone(visit):
    page = visit(viewport={"width": 360, "height": 740})
    name = "<img src=x onerror=alert(1)> 夜景 with a very long name, as some cameras give.png"
    page.evaluate(
        """([bytes, name]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            dataTransfer.items.add(new File(["words"], `bad ${name}`));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        [list(file()["buffer"]), name],
    )
    expect(page.locator("#after img")).to_be_in_viewport(ratio=0.4)
    expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#unopened li")).to_have_text(re.compile(re.escape(f"bad {name}Not a picture")))
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert pixels_of(downloaded(page, button(page, "Download").click)[1]).shape == SMALL.shape
