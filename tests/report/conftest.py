import shutil

import pytest
import samples

from mcheck._report.export.render import render


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while it lives, Playwright keeps an event loop running on this thread."""
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page offline, and fails the test if it logs an error or asks for anything else."""
    context = browser.new_context(offline=True)
    page, problems, folder = context.new_page(), [], tmp_path.as_uri()
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    page.on("request", lambda request: request.url.startswith(folder) or problems.append(request.url))

    def open_page(shown, width=1366, name="page.html", height=700):
        file = tmp_path / name
        file.write_bytes(shown if isinstance(shown, bytes) else render(samples.example(shown), "html"))
        page.set_viewport_size({"width": width, "height": height})
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert problems == []


@pytest.fixture
def in_sight():
    """Whether all of an element is on the screen, with no scrolling pane cutting it off."""
    script = """(element) => new Promise((answer) => {
        new IntersectionObserver(([seen]) => answer(seen.intersectionRatio > 0.98)).observe(element);
    })"""
    return lambda locator: locator.evaluate(script)
