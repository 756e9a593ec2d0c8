"""The explorer in a real JupyterLab, on a server of this test's own."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import time

import pytest

from ..e2e.launch import VARIABLES
from ..plots.samples import sample
from .reading import assert_exact, clipped, open_class, rows_of

nbformat = pytest.importorskip("nbformat")
pytest.importorskip("jupyterlab")

pytestmark = pytest.mark.slow

CELLS = ["import gpu_map\ngpu_map.load('a.npz').explore()", "gpu_map.load('b.npz').explore()"]


def wait_until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


@pytest.fixture
def notebook_url(tmp_path):
    sample(3).save(tmp_path / "a.npz")
    sample(8, "COCOMApMetric").save(tmp_path / "b.npz")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "two.ipynb")
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")
    (tmp_path / folders[0] / "labconfig").mkdir(parents=True)
    no_news = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
    (tmp_path / folders[0] / "labconfig" / "page_config.json").write_text(json.dumps(no_news))
    token = secrets.token_hex()
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        *(f"--IdentityProvider.token={token}", "--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = {**os.environ, **VARIABLES, **{name: str(tmp_path / name) for name in folders}}
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment
    ) as lab:
        try:
            infos = tmp_path / folders[2]
            info = wait_until(lambda: "".join(path.read_text() for path in infos.glob("jpserver-*.json")))
            yield f"http://127.0.0.1:{json.loads(info)['port']}/lab/tree/two.ipynb?token={token}"
        finally:
            lab.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                lab.wait(10)
            lab.kill()


def command(page, name, **arguments):
    page.evaluate("([name, args]) => void jupyterapp.commands.execute(name, args)", [name, arguments])


def explorer(page, number):
    element = page.locator(".jp-Cell").nth(number).locator("iframe")
    element.scroll_into_view_if_needed()
    frame = element.element_handle().content_frame()
    frame.wait_for_selector("#readout th")
    return frame


def assert_both_work_apart(page):
    first = explorer(page, 0)
    open_class(first, "class 1")
    first.fill("#score", "0.4")
    second = explorer(page, 1)
    second.select_option("#iou", "0.75")
    open_class(second, "class 6")
    assert_exact(rows_of(second, "#readout")[0], sample(8, "COCOMApMetric").curve("class 6", 0.75))
    (row,) = rows_of(explorer(page, 0), "#readout")
    assert (row[0], row[2]) == ("class 1", "0.4")
    assert_exact(row, sample(3).curve("class 1"))


def test_two_explorers_work_and_survive_saving_and_reopening(browser, notebook_url, tmp_path):
    page = browser.new_page(viewport={"width": 1300, "height": 1000})
    page.set_default_timeout(40_000)
    page.goto(notebook_url)
    page.wait_for_selector(".jp-Cell")
    status = "jupyterapp.shell.currentWidget?.sessionContext?.kernelDisplayStatus"
    wait_until(lambda: page.evaluate(status) == "idle")  # Until then, JupyterLab declines to run a cell.
    page.locator(".jp-Cell .cm-content").first.click()
    for _ in CELLS:
        page.keyboard.press("Shift+Enter")
    assert_both_work_apart(page)
    command(page, "docmanager:save")
    wait_until(lambda: (tmp_path / "two.ipynb").read_text().count("<iframe title") == 2)
    page.close()

    page = browser.new_page(viewport={"width": 1300, "height": 1000})
    page.set_default_timeout(40_000)
    page.goto(notebook_url)
    assert_both_work_apart(page)

    page.set_viewport_size({"width": 1050, "height": 1000})  # which leaves the frame about 620 px
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    frame = explorer(page, 0)
    wait_until(lambda: frame.evaluate("chart.layout.paper_bgcolor") == "#1b1d22")
    wait_until(lambda: frame.evaluate("document.documentElement.scrollHeight <= innerHeight"))
    wait_until(lambda: clipped(frame) == [])
    assert 500 < frame.evaluate("innerWidth") <= 700
    page.screenshot(path=tmp_path / "dark.png")
    page.close()
