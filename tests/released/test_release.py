"""What was released keeps working, and what it stored keeps opening. Never write a sample again."""

import copy
import json
import pickle
import pickletools
import warnings
from pathlib import Path

import numpy as np
import pytest

import gpu_map
from gpu_map.cli.arguments import make_parser

from ..readers.samples import assert_identical, run_python
from ..scenes import NAMES, columns, random_scene
from .surface import RELEASES, surface

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "format1/expected.json").read_text())
LABELS, PREDS = random_scene(0)


def unpickled(name):
    return pickle.loads((HERE / f"format1/{name}.pickle").read_bytes())


@pytest.fixture(scope="module")
def now():
    pytest.importorskip("plotly")
    return surface(make_parser())


@pytest.mark.parametrize("release", RELEASES)
def test_released_signatures_and_flags_are_kept(release, now):
    for name, released in RELEASES[release].items():
        assert name in now
        if released is not None:
            assert [parameter for parameter in now[name] if parameter in released] == released, name
            added = [parameter for parameter in now[name] if parameter not in released]
            named = [parameter for parameter in added if not parameter.startswith("**")]
            assert all(parameter.startswith("keyword ") and "=" in parameter for parameter in named), name


@pytest.mark.parametrize("name", EXPECTED)
def test_saved_and_pickled_results_open_whole(name, tmp_path):
    saved = gpu_map.load(HERE / f"format1/{name}.npz")
    assert saved.mean_ap == pytest.approx(EXPECTED[name], abs=1e-15)
    saved.save(tmp_path / "again.npz")
    for other in (
        unpickled(f"{name}_result"),
        unpickled(f"{name}_metric").result(),
        gpu_map.load(tmp_path / "again.npz"),
    ):
        assert_identical(other, saved)


@pytest.mark.parametrize("name", EXPECTED)
def test_pickled_metrics_take_more_batches(name):
    metric = unpickled(f"{name}_metric")
    before, fresh = metric.result(), type(metric)(**metric._kwargs)
    ids = [f"new {n}" for n in range(len(LABELS))] if before._card.records.has_ids else None
    for each in (metric, fresh):
        each.update(*(columns(PREDS, LABELS) if name == "gluoncv" else (LABELS, PREDS)), image_ids=ids)
    assert_identical(copy.deepcopy(metric).result(), gpu_map.merge([before, fresh.result()]))
    assert metric.get()[1][-1] == metric.result().mean_ap != before.mean_ap


def test_a_pickled_metric_keeps_its_data_set_and_its_results(tmp_path):
    metric = unpickled("dataset_metric")
    fresh = type(metric)(metric.dataset, tmp_path / "fresh", use_time=False, data_shape=(500, 400))
    metric._labels.results.path = tmp_path / "old.json"
    metric.update(*columns(PREDS[5:]))
    fresh.update(*columns(PREDS))
    assert metric.get() == fresh.get()
    assert (tmp_path / "old.json").read_text() == (tmp_path / "fresh.json").read_text() != "[]"


def test_a_pickled_metric_keeps_its_windows_and_its_outputs(tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    monkeypatch.chdir(tmp_path)
    metric, places = unpickled("logging_metric"), {"tensorboard_path": tmp_path / "logs"}
    assert metric._publisher.places["tensorboard_path"].name == "logs"
    metric._publisher.places.update(places)
    metric.update(LABELS[5:], PREDS[5:])
    for figures, first in ((metric.get(), 3), (metric.get_global(), 0)):
        fresh = gpu_map.MApMetric(class_names=NAMES)
        fresh.update(LABELS[first:], PREDS[first:])
        assert figures == fresh.get()
    assert {event.step for event in events.EventAccumulator("logs").Reload().Scalars("mAP")} == {1}
    assert len(list(Path("roc").iterdir())) == len(NAMES)


def test_pickled_answers_open():
    metric = gpu_map.MApMetric(class_names=NAMES, diagnostics=True)
    metric.update(LABELS, PREDS)
    old, result = unpickled("answers"), metric.result()
    assert (old["point"], old["rules"], old["explorer"].html) == (
        result.operating_point(),
        result.rules,
        "<p>curves</p>",
    )
    np.testing.assert_array_equal(old["curve"].precision, result.curve("a").precision)
    np.testing.assert_array_equal(old["confusion"].matrix, result.confusion(0.5).matrix)
    now = {
        "interval": result.interval(draws=20),
        "comparison": gpu_map.compare(result, result, draws=20),
        "errors": result.errors(),
        "confusion": result.confusion(0.5),
        "images": result.worst_images(0.5),
    }
    assert {name: str(old[name]) for name in now} == {name: str(answer) for name, answer in now.items()}


@pytest.mark.slow
def test_a_fresh_process_opens_pickles_with_no_import_of_its_own(tmp_path):
    pytest.importorskip("pycocotools")
    program = "import pickle, sys; [pickle.load(open(path, 'rb')) for path in sys.argv[1:]]"
    run = run_python("-c", program, *sorted(HERE.glob("format*/**/*.pickle")), cwd=tmp_path)
    assert run.returncode == 0, run.stderr


def names_in(thing):
    strings = [value for _, value, _ in pickletools.genops(pickle.dumps(thing, 2)) if isinstance(value, str)]
    return {text for text in strings if text.startswith("gpu_map.")}


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("voc07_metric", "gpu_map.metric.voc VOC07MApMetric"),
        ("coco_metric", "gpu_map.metric.coco COCOMApMetric"),
        ("gluoncv_metric", "gpu_map.gluoncv.voc VOCMApMetric"),
        ("dataset_metric", "gpu_map.gluoncv.coco COCODetectionMetric"),
        ("coco_result", "gpu_map.result _unpickled"),
    ],
)
def test_new_pickles_name_one_path_and_no_inner_class(name, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert names_in(unpickled(name)) == {path}
