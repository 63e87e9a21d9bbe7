"""Retake page.jpg in Chromium: PYTHONPATH=benchmarks:tests/kits python docs/images/draw_page.py"""

import shutil
from pathlib import Path

from local_server import serving
from page_kit import button, choose, expect_states, file, pick, settled
from playwright.sync_api import sync_playwright
from scenes import spoil
from skimage import data

from varlide import Restorer

HERE = Path(__file__).parent


def main() -> None:
    photos = [
        file(spoil(getattr(data, name)(), stops=4.5, shake=14), f"{name}.jpg", "JPEG", quality=96)
        for name in ("astronaut", "coffee", "chelsea", "rocket")
    ]
    with serving(Restorer.load()) as address, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.goto(address)
        choose(page, *photos)
        with page.expect_download():
            pick(page, 1)
            button(page, "Download").click()
        pick(page, 2)
        page.locator("#ev").fill("0.5")
        pick(page, 0)
        expect_states(page, "Auto", "Saved", "Tuned", "Auto")
        settled(page)
        page.locator("#strip .stale").first.wait_for(state="detached")
        page.mouse.move(0, 0)
        page.screenshot(path=HERE / "page.jpg", quality=88, animations="disabled")


if __name__ == "__main__":
    main()
