"""A real browser: Chromium, or Firefox if VARLIDE_TEST_BROWSER names its program.

Firefox 153 needs Playwright 1.58, not 1.66, and the tests that save a single photo fail there:
the driver does not report that download.
"""

import os
import shutil
from contextlib import ExitStack

import pytest
from gain_restorer import GainRestorer

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_OFFLINE += ["--disable-quic", "--disable-gpu", "--no-first-run"]


@pytest.fixture(scope="module")
def browser():
    name = os.environ.get("VARLIDE_TEST_BROWSER", "chromium")
    program = shutil.which(name) or pytest.skip(f"{name} is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        if "firefox" in name:
            yield driver.firefox.launch(channel="moz-firefox", executable_path=program)
        else:
            yield driver.chromium.launch(executable_path=program, args=_OFFLINE)


class Site:
    """A server that a test can stop and start again, on the same port."""

    def __init__(self):
        self.restorer, self.port, self._running = GainRestorer(auto_mean=0.27), 0, ExitStack()

    def start(self, **limits):
        from local_server import serving

        self.stop()
        self.address = self._running.enter_context(serving(self.restorer, self.port, **limits))
        self.port = int(self.address.rpartition(":")[2])

    def stop(self):
        self._running.close()


@pytest.fixture
def site():
    site = Site()
    site.start()
    yield site
    site.restorer.running.set()
    site.stop()


@pytest.fixture
def visit(browser, site):
    """Opens the page. Fails a test whose page throws, or asks anything of another server."""
    from page_kit import TIMEOUT_MS

    faults = []
    with ExitStack() as contexts:

        def visit(**device):
            context = browser.new_context(**{"viewport": {"width": 1100, "height": 800}} | device)
            contexts.enter_context(context).set_default_timeout(TIMEOUT_MS)
            context.on("weberror", lambda fault: faults.append(fault.error))
            context.on("request", lambda request: site.address in request.url or faults.append(request.url))
            page = context.new_page()
            page.goto(site.address)
            return page

        yield visit
    assert not faults


@pytest.fixture
def page(visit):
    return visit()
