"""The notebooks run, on the demo's detector and on a reader's files, and are stored small."""

import pytest

import gpu_map

from .launch import ROOT, VARIABLES, after_demo

nbformat = pytest.importorskip("nbformat")
run_notebooks = pytest.importorskip("examples.run_notebooks")

NAMES = [
    "1-evaluate-in-training",
    "2-curves-and-thresholds",
    "3-errors-and-comparison",
    "4-follow-a-run",
    "5-ship-or-not",
]

pytestmark = pytest.mark.slow


def stored(name):
    return nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def kinds_of_output(notebook):
    return [output.get("name") or sorted(output.data) for output in outputs(notebook)]


@pytest.fixture(autouse=True)
def kernel_environment(monkeypatch):
    for module in ("ipykernel", "matplotlib", "plotly"):
        pytest.importorskip(module)
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MPLBACKEND", raising=False)


@pytest.mark.parametrize("name", NAMES)
def test_runs_and_shows_what_is_stored(name, tmp_path_factory):
    notebook = stored(name)
    run_notebooks.execute(notebook, after_demo(tmp_path_factory) / "notebooks")
    for cell in tagged(notebook, "interactive"):
        assert "plotly" in cell.outputs[-1].data["text/html"].lower()
    assert "stderr" not in kinds_of_output(notebook)
    run_notebooks.keep_static_outputs(notebook)
    assert kinds_of_output(notebook) == kinds_of_output(stored(name))


def test_the_training_cell_trains_each_time_it_is_run():
    notebook = stored(NAMES[0])
    (setup,), (training,) = tagged(notebook, "your-data"), tagged(notebook, "training")
    setup.source = setup.source.replace("epochs=3", "epochs=1")
    again, table = (nbformat.v4.new_code_cell(source) for source in (training.source, "results[epoch]"))
    notebook.cells[notebook.cells.index(training) + 1 :] = [again, table]
    run_notebooks.execute(notebook, ROOT / "notebooks")
    run_notebooks.keep_static_outputs(notebook)
    assert [cell.outputs[0].text[:7] for cell in (training, again)] == ["epoch 1"] * 2
    assert "mAP" in table.outputs[0].data["text/plain"]


@pytest.mark.parametrize("name", NAMES[1:])
def test_one_cell_switches_to_the_readers_data(name, voc2007, tmp_path):
    """Here the reader has a real YOLOv2, and no examples/ to import."""
    for checkpoint in ("e150", "e260"):
        data = voc2007(checkpoint)
        metric = gpu_map.VOC07MApMetric(class_names=data["class_names"].tolist(), diagnostics=True)
        metric.update(data["labels"][:600], data["preds"][:600], data["image_ids"][:600])
        metric.result().save(tmp_path / f"{checkpoint}.npz")
        gpu_map.History(tmp_path / "run").add(metric.result(), int(checkpoint[1:]))

    notebook = stored(name)
    (cell,) = tagged(notebook, "your-data")
    cell.source = cell.source.replace("MY_RESULT = None", "MY_RESULT = 'e260.npz'")
    cell.source = cell.source.replace("MY_RESULTS = None", "MY_RESULTS = 'e150.npz', 'e260.npz'")
    cell.source = cell.source.replace("MY_HISTORY = None", "MY_HISTORY = 'run'")
    run_notebooks.execute(notebook, tmp_path)
    run_notebooks.keep_static_outputs(notebook)
    assert "pottedplant" in str(outputs(notebook))
    assert "diamond" not in str(outputs(notebook))


@pytest.mark.parametrize("name", NAMES)
def test_is_stored_with_small_static_outputs(name):
    notebook = stored(name)
    text = nbformat.writes(notebook)
    assert len(text) < 400_000
    assert "<script" not in text
    assert len(tagged(notebook, "your-data")) == 1
    assert any("image/png" in output.get("data", ()) for output in outputs(notebook))
    assert not any(
        output.output_type == "error" or output.get("name") == "stderr" for output in outputs(notebook)
    )
