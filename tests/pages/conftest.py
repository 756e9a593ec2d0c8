"""A real browser: Chromium, or Firefox where PAGES_BROWSER=firefox."""

import gzip
import json
import os
import shutil

import pytest

import gpu_map

from ..plots.samples import scored

IS_FIREFOX = os.environ.get("PAGES_BROWSER") == "firefox"


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("plotly")
    playwright = pytest.importorskip("playwright.sync_api")
    names = ["firefox", "firefox-esr"] if IS_FIREFOX else ["chromium", "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")
    with playwright.sync_playwright() as driver:
        kind, channel = (driver.firefox, "moz-firefox") if IS_FIREFOX else (driver.chromium, None)
        arguments = [] if IS_FIREFOX else ["--disable-gpu"]  # An emulated GPU is slower than none.
        browser = kind.launch(executable_path=program, channel=channel, args=arguments)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A tab whose test fails if the page raises, complains or asks for anything but itself."""
    context = browser.new_context(viewport={"width": 1200, "height": 1300})
    page, complaints, requests = context.new_page(), [], []
    page.set_default_timeout(20_000)
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    context.on("request", lambda request: requests.append(request.url))
    yield page
    context.close()
    assert complaints == []
    assert [
        url for url in requests if not url.startswith(("data:", "blob:")) and "page.html" not in url
    ] == []


@pytest.fixture
def show(page, tmp_path):
    """Write the page of a result or a history, and open it."""

    def open_page(subject, *others, **options):
        if subject is not None:
            subject.to_html(tmp_path / "page.html", *others, **options)
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_selector("#readout th")
        return page

    return open_page


@pytest.fixture
def yolov2(voc2007):
    """A checkpoint's result on VOC2007."""

    def result_of(checkpoint):
        data = voc2007(checkpoint)
        names = data["class_names"].tolist()
        metric = gpu_map.VOC07MApMetric(class_names=names, convention="voc", diagnostics=True)
        return scored(metric, data["labels"], data["preds"], data["image_ids"].tolist())

    return result_of


@pytest.fixture
def lvis100(shared_data):
    files = (shared_data / "lvis100" / f"{name}.json.gz" for name in ("gt", "dt"))
    documents = (json.loads(gzip.decompress(path.read_bytes())) for path in files)
    return gpu_map.evaluate(*documents, "lvis", diagnostics=True)
