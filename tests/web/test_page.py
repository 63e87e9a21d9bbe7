"""The page, in a real Chromium."""

import base64
import io
import re
import shutil

import numpy as np
import pytest
from gain_restorer import GainRestorer
from local_server import serving
from made_clips import texture
from PIL import Image

from varlide.options import Options

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=20_000)

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
OFFLINE += ["--disable-quic", "--disable-gpu", "--no-first-run"]
LARGE = (255 * texture(0, 1200, 1600)).astype(np.uint8)
SMALL = (255 * texture(1, 120, 160)).astype(np.uint8)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture(scope="module")
def restorer():
    return GainRestorer()


@pytest.fixture(scope="module")
def address(restorer):
    with serving(restorer) as address:
        yield address


@pytest.fixture
def page(browser, address):
    """Fails a test whose page throws, or asks anything of another server."""
    with browser.new_context(viewport={"width": 1100, "height": 800}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: address in request.url or faults.append(request.url))
        page.goto(address)
        yield page
    assert not faults


def file(pixels, name="night.png"):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return {"name": name, "mimeType": "image/png", "buffer": buffer.getvalue()}


def choose(page, *files):
    page.locator("#files").set_input_files(files)
    expect(page.locator("#status")).to_have_text("Preview matches the export")


def answered(page, part):
    return page.expect_response(lambda response: "show=restored" in response.url and part in response.url)


def download(page, action):
    with page.expect_download() as saved:
        action()
    return saved.value.suggested_filename, np.asarray(Image.open(saved.value.path()))


def test_at_100_percent_the_screen_shows_the_original_beside_the_download(page, restorer):
    choose(page, file(LARGE))
    page.get_by_label("Brightness").fill("0.5")
    page.get_by_role("button", name="100%").click()
    stage = page.locator("#stage").bounding_box()
    page.mouse.move(200, 200)
    page.mouse.down()
    page.mouse.move(1000, 700)
    page.mouse.up()
    expect(page.locator("#after .detail")).to_have_css("width", f"{stage['width']:.0f}px")
    expect(page.locator("#after .detail")).to_have_css("left", "0px")
    expect(page.locator("#status")).to_have_text("Preview matches the export")
    screen = np.asarray(Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("RGB"))
    name, saved = download(page, page.get_by_role("button", name="Download", exact=True).click)
    assert name == "night-restored.png"
    assert np.array_equal(saved, restorer(LARGE, Options(0.5)))
    assert np.array_equal(screen[60:500, 10:350], LARGE[60:500, 10:350])
    assert np.array_equal(screen[60:500, 450:790], saved[60:500, 450:790])


def test_scores_histograms_and_progress(page, restorer):
    choose(page, file(SMALL))
    expect(page.locator("#visibility-value")).to_have_text(f"{SMALL.mean() / 255:.2f}")
    expect(page.locator("#blur-value")).to_have_text("0.25")

    def brightest(side):
        url = page.locator(f"#histogram-{side}").evaluate("canvas => canvas.toDataURL()")
        drawn = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))[:-2, :, 3]
        return drawn.any(0).nonzero()[0].max() / drawn.shape[1]

    assert brightest("before") == pytest.approx(SMALL.max() / 255, abs=0.02)
    assert brightest("after") == pytest.approx(restorer(SMALL, Options()).max() / 255, abs=0.02)
    restorer.running.clear()
    page.get_by_label("Deblur").fill("0.5")
    expect(page.get_by_role("progressbar")).to_have_js_property("value", 0.5)
    restorer.running.set()
    expect(page.get_by_role("progressbar")).to_be_hidden()


def test_the_keyboard_reaches_everything(page, restorer):
    with page.expect_file_chooser() as chooser:
        page.wait_for_timeout(200)  # Playwright starts to intercept the dialog without waiting for it.
        page.keyboard.press("o")
    chooser.value.set_files([file(SMALL, "a.png"), file(SMALL // 2, "b.png")])
    expect(page.locator("#after img")).to_be_visible()
    page.keyboard.press("n")
    expect(page.locator("#name")).to_have_text("b.png")
    expect(page.locator("#after img")).to_be_visible()

    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("#split")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#split")).to_have_attribute("aria-valuenow", "52")
    page.keyboard.press("1")
    page.keyboard.press("+")
    expect(page.locator("#zoom")).to_have_text("141%")
    tab_to("#mean")
    with answered(page, "exposure=0.36"):
        page.keyboard.press("ArrowRight")
    tab_to("#denoise")
    with answered(page, "denoise=0&"):
        page.keyboard.press("Home")
    name, saved = download(page, lambda: page.keyboard.press("d"))
    assert name == "b-restored.png"
    assert np.array_equal(saved, restorer(SMALL // 2, Options(0.36)))
    page.keyboard.press("p")
    expect(page.get_by_label("Auto")).to_be_checked()


def test_more_photos_than_the_server_holds_and_a_bad_one(page, restorer):
    photos = [file(SMALL + n, f"{n}.png") for n in range(6)]
    choose(page, *photos, {"name": "notes.png", "mimeType": "image/png", "buffer": b"words"})
    expect(page.locator("#strip img[src]")).to_have_count(6)
    page.get_by_role("button", name="notes.png", exact=True).click()
    expect(page.get_by_role("alert")).to_have_text(re.compile("^notes.png: not a picture"))
    page.get_by_label("Remove notes.png").click()
    saved = []
    page.on("download", lambda download: saved.append(download))
    with page.expect_download(lambda download: download.suggested_filename == "5-restored.png"):
        page.get_by_role("button", name="Download all").click()
    expect(page.locator("#status")).to_have_text(re.compile("Downloaded 6 of 6|Preview matches"))
    assert len(saved) == 6
    for n, result in enumerate(saved):
        assert np.array_equal(Image.open(result.path()), restorer(SMALL + n, Options()))


def test_a_dropped_files_name_stays_text_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    name = "<img src=x onerror=alert(1)> 夜景 with a very long name, as some cameras give.png"
    page.evaluate(
        """([bytes, name]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        [list(file(SMALL)["buffer"]), name],
    )
    expect(page.locator("#after img")).to_be_in_viewport(ratio=0.4)
    expect(page.locator("#name")).to_have_text(name)
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert (
        download(page, page.get_by_role("button", name="Download", exact=True).click)[1].shape == SMALL.shape
    )
