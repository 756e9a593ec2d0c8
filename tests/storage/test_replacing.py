"""An output replaces only an empty file or one of its own kind, and is never a URL."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gpu_map
from gpu_map.cli import main
from gpu_map.gluoncv import COCODetectionMetric

from ..analysis.evaluations import cluttered, evaluated
from ..scenes import SmallDataset, columns, random_scene

pytest.importorskip("plotly")

RELEASED = Path(__file__).parents[1] / "released"
FIRST_RELEASES_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
img-src data: blob:">
<link rel="icon" href="data:,">
<title>Detection report</title>
"""


@pytest.fixture(scope="module")
def result():
    return evaluated(*cluttered(0))


@pytest.fixture(scope="module")
def writers(result, tmp_path_factory):
    """Each with the kind of file that it writes."""
    history = gpu_map.History(tmp_path_factory.mktemp("run"))
    history.add(result)

    def results_file(path):
        labels, preds = random_scene(0)
        metric = COCODetectionMetric(SmallDataset(labels), str(path)[: -len(".json")], use_time=False)
        metric.update(*columns(preds))
        metric.get()

    return [
        (result.save, "result"),
        (result.to_html, "page"),
        (history.to_html, "page"),
        (results_file, "dets"),
    ]


@pytest.fixture
def files(result, tmp_path):
    """The contents of all kinds of file."""
    result.save(tmp_path / "result")
    result.to_html(tmp_path / "page")
    np.savez(tmp_path / "arrays.npz", header=np.arange(3))
    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        archive.write(tmp_path / "result")
    return {
        **{path.name: path.read_bytes() for path in tmp_path.iterdir()},
        "dets": json.dumps([{"image_id": 1, "category_id": 0, "bbox": [0, 0, 0, 0], "score": 0}]).encode(),
        "truth": json.dumps({"images": [], "annotations": [{"image_id": 1, "score": 1}]}).encode(),
        "annotations": json.dumps([{"image_id": 1, "category_id": 0, "bbox": [0, 0, 9, 9]}]).encode(),
        "table": b"image,class,x1,y1,x2,y2\n",
        "home page": b'<!DOCTYPE html>\n<html lang="en">\n<head>\n<title>gpu_map</title>',
        "empty": b"",
    }


def test_only_its_own_kind_is_replaced(writers, files, tmp_path):
    path, link = tmp_path / "out.json", tmp_path / "link.json"
    link.symlink_to(path)
    for write, own in writers:
        for kind, content in files.items():
            path.write_bytes(content)
            before = path.stat().st_ino
            if kind in (own, "empty"):
                write(link)
                assert path.stat().st_ino != before
                continue
            with pytest.raises(RuntimeError if own == "dets" else FileExistsError, match="so it stays"):
                write(link)
            assert path.read_bytes() == content


def test_the_files_of_earlier_releases_are_replaced(result, tmp_path):
    path = tmp_path / "out"
    for released in RELEASED.rglob("*.npz"):
        path.write_bytes(released.read_bytes())
        result.save(path)
        assert gpu_map.load(path).mean_ap == result.mean_ap
    path.write_text(FIRST_RELEASES_PAGE)
    result.to_html(path)
    assert path.stat().st_size > 10**6


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["evaluate", "gone.json", "gone.json", "--save", "notes"], "notes"),
        (["merge", "gone.npz", "--html", "notes"], "notes"),
        (["show", "gone", "--follow", "--html", "notes"], "notes"),
        (["show", "gone", "--follow", "--html", "notes"], "notes.data.js"),
    ],
)
def test_the_command_refuses_before_it_reads_anything(arguments, name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path(name).write_text("mine")
    assert main(arguments) == 1 and f"{name}: This file is not" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("url", ["s3://bucket/out.json", Path("gs://bucket/out.json")])
def test_a_url_is_refused(url, writers, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for write, _ in writers:
        with pytest.raises(ValueError, match="must be a local path"):
            write(url)
    for flag in ("--save", "--html"):
        assert main(["merge", "gone.npz", flag, str(url)]) == 1
        assert f"{flag} must be a local path" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
