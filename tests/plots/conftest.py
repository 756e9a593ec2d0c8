import os
import shutil

import pytest


@pytest.fixture
def pyplot():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("plotly")
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """An offline tab. Its test fails if the page raises, complains or asks for anything but itself."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 1300})
    page, complaints, requests = context.new_page(), [], []
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    context.on("request", lambda request: requests.append(request.url))
    yield page
    opened = page.url
    context.close()
    assert complaints == []
    assert set(requests) == {opened}
