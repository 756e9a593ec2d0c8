"""The README's code runs as it stands, links lead somewhere, and the reference is up to date."""

import re
from pathlib import Path

import pytest

from examples import api_reference

from ..readers.samples import run_python

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.slow
def test_the_readmes_python_runs(tmp_path):
    pytest.importorskip("plotly")
    blocks = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)
    run = run_python("-c", "\n".join(blocks), cwd=tmp_path, env={"MPLBACKEND": "Agg"})
    assert run.returncode == 0, run.stderr
    assert run.stdout.startswith("(['cat', 'dog', 'mAP'], [1.0, 0.0, 0.5])")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_reference_is_up_to_date():
    assert api_reference.PAGE.read_text(encoding="utf-8") == api_reference.page(), "run make docs"
