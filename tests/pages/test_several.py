"""The pages that compare results and follow a run."""

import numpy as np
import pytest

import gpu_map
from gpu_map.cli import main
from gpu_map.pages.content import MOST_STEPS, short_labels

from ..plots.samples import sample, scene, scored
from .reading import assert_exact, clipped, heads_of, open_class, printed, resize, rows_of, traces

pytest.importorskip("plotly")

pytestmark = pytest.mark.slow

NAMES = [f"a class whose name is long, with {n} in the middle, and goes on for a while" for n in range(6)]


def blurred(spread):
    labels, preds = scene(len(NAMES))
    preds[..., 2:] += np.random.default_rng(1).normal(size=preds[..., 2:].shape) * spread
    return scored(gpu_map.COCOMApMetric(class_names=NAMES, diagnostics=True), labels, preds)


def test_the_commands_page_compares(show, tmp_path, monkeypatch):
    a, b = blurred(6), blurred(0)
    monkeypatch.chdir(tmp_path)
    for run, result in (("run1", a), ("run2", b)):
        (tmp_path / run).mkdir()
        result.save(f"{run}/result.npz")
    assert (
        main(["compare", "run1/result.npz", "run2/result.npz", "--level", "0.9", "--html", "page.html"]) == 0
    )
    page, expected = show(None), gpu_map.compare(a, b, 0.9)
    assert page.inner_text("#verdict b") == "b: run2/result.npz is better than a: run1/result.npz"
    assert f"{expected.delta:+.4f} mAP, 90% interval {expected.low:+.4f} to" in page.inner_text("#verdict")
    assert heads_of(page, "#classes")[1:3] == [
        f"AP|{run}/result.npz|IoU 0.50:0.95" for run in ("b: run2", "a: run1")
    ]
    rows = rows_of(page, "#classes")[1:]
    for row, of_class in zip(rows, sorted(expected.by_class, key=lambda one: one.delta)):
        assert row[0] == of_class.class_
        figures = [*row[1:4], *row[4].split("\nto ")]
        assert list(map(float, figures)) == printed([of_class.b, of_class.a, *of_class[3:]])

    open_class(page, NAMES[2])
    lines = [trace["line"] for trace in traces(page)[:2]]
    assert lines[0]["color"] == lines[1]["color"] and [line["dash"] for line in lines] == ["solid", "dot"]
    page.get_by_label(NAMES[0]).check()
    assert [trace["line"] for trace in traces(page)[:2]] == lines
    assert traces(page)[2]["line"]["color"] != lines[0]["color"]
    for row, result in zip(rows_of(page, "#readout"), (b, a)):
        assert_exact(row, result.curve(NAMES[2]))

    page.select_option("#subject", label="a: run1/result.npz")
    assert page.inner_text("#verdict b") == "a: run1/result.npz is worse than b: run2/result.npz"
    assert page.inner_text("#mistakes h2").endswith("a: run1/result.npz")
    for width in (620, 700):
        resize(page, width)
        assert clipped(page) == []


def test_results_that_cannot_be_paired_say_so(show):
    coco, voc = sample(8, "COCOMApMetric"), sample(8)
    page = show(coco, {"coco": coco, "voc": voc, "same": sample(8, "COCOMApMetric").select()}, draws=20)
    assert page.inner_text("#verdict b") == "These results cannot be paired"
    assert "Change" not in heads_of(page, "#classes")
    page.select_option("#iou", "0.6")
    assert rows_of(page, "#readout")[1][1::2] == ["voc", "not evaluated here"]
    page.select_option("#baseline", label="same")
    assert page.inner_text("#verdict b") == "No clear difference"
    assert [row[-1] for row in rows_of(page, "#ranking")] == ["+0.0000 to +0.0000", "cannot be paired", ""]
    page.select_option("#subject", label="voc")
    assert heads_of(page, "#classes")[1] == "AP|voc|IoU 0.5"


def test_a_slider_moves_the_curves_through_300_steps(show, tmp_path):
    history, results = gpu_map.History(tmp_path / "run"), [blurred(spread) for spread in (9, 3, 0)]
    for step, kind in ((0, 0), (1, 1), (151, 2)):
        history.add(results[kind], step)
    for step in set(range(300)) - set(history.steps):
        for path in history.folder.glob("step-000001.*"):
            (history.folder / f"step-{step:06}{path.suffix}").write_bytes(path.read_bytes())
    assert main(["show", str(history.folder), "--html", str(tmp_path / "page.html")]) == 0
    page = show(None)
    assert f"all 300 steps. The slider has the curves of {MOST_STEPS}" in page.inner_text("#steps-note")
    assert page.inner_text("#verdict").startswith("step 299 against step 151: -0.")
    open_class(page, NAMES[3])
    of_class, mean = traces(page, "steps-chart")
    assert mean["x"] == list(range(300))
    assert [mean["y"][151], of_class["y"][0]] == printed([results[2].mean_ap, results[0].ap[NAMES[3]]])
    page.focus("#step")
    page.keyboard.press("Home")
    rows = rows_of(page, "#readout")
    assert [row[1] for row in rows] == ["step 0", "step 151"]
    assert_exact(rows[0], results[0].curve(NAMES[3]))
    page.check("#others")
    assert len(traces(page)) == MOST_STEPS + 2


def test_long_labels_can_be_told_apart():
    for labels in (
        [f"experiments/2026/run{n}/checkpoints/result.npz" for n in range(12)],
        [f"{side}: a-folder-with-a-long-name/{n}.npz" for side in "ab" for n in range(2)],
    ):
        assert len(set(short_labels(labels))) == len(labels)
        assert max(map(len, short_labels(labels))) < 25
