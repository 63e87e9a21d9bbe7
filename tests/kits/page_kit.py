"""What a user does on the page."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

expect = pytest.importorskip("playwright.sync_api").expect
TIMEOUT_MS = 60_000  # Only a fault waits this long, however busy the machine is.
expect.set_options(timeout=TIMEOUT_MS)

READY = "Preview matches the export"


def ramp(height, width, shift=0):
    """Dark, and different at every place."""
    y, x = np.mgrid[:height, :width]
    return np.stack([x % 41, y % 37, (x + y) // 9 % 31], axis=2).astype(np.uint8) + np.uint8(8 + shift)


LARGE, SMALL = ramp(900, 1200), ramp(120, 160)


def file(pixels=SMALL, name="night.png", kind="PNG", **options):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, **options)
    return other_file(name, buffer.getvalue())


def other_file(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def on_disk(path, pixels=SMALL):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def settled(page):
    expect(page.locator("#status")).to_have_text(READY)


def choose(page, *files):
    page.locator("#files").set_input_files(files)
    settled(page)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def pick(page, number):
    page.locator(".pick").nth(number).click()


def expect_states(page, *states):
    expect(page.locator("#strip .state")).to_have_text(list(states))


def downloaded(page, action):
    """The name and the path of the file that the action saves."""
    with page.expect_download() as saved:
        action()
    path = saved.value.path()
    expect(page.locator("#job")).to_be_hidden()
    return saved.value.suggested_filename, path


def pixels_of(source):
    return np.asarray(Image.open(io.BytesIO(source) if isinstance(source, bytes) else source))


def unzipped(source):
    with zipfile.ZipFile(source) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def asks_before_leaving(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def devtools(page):
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be sent touches and drops")
    return page.context.new_cdp_session(page)
