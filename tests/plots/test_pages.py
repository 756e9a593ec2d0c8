"""The explorer and the report, in headless Chromium."""

import re
import sys

import numpy as np
import pytest

import gpu_map

from .samples import AWKWARD_ID, AWKWARD_NAMES, awkward, bare, sample, scene, scored

pytest.importorskip("plotly")

pytestmark = pytest.mark.slow


@pytest.fixture
def show(page, tmp_path):
    """Open the report, or the explorer as a notebook holds it, and return the frame."""

    def open_page(door, result, *others):
        path = tmp_path / "page.html"
        if door == "to_html":
            result.to_html(path, *others)
        else:
            markup = result.explore(*others)._repr_html_()
            path.write_text(f'<!DOCTYPE html><meta charset="utf-8">{markup}', encoding="utf-8")
        page.goto(path.as_uri())
        frame = page.frames[-1]
        frame.wait_for_selector("#chart .nsewdrag", state="attached")
        return frame

    return open_page


both_doors = pytest.mark.parametrize("door", ["explore", "to_html"])


def choose_only(frame, name):
    frame.click("#choose-none")
    frame.get_by_role("group", name="Classes").get_by_text(name, exact=True).click()


def traces(frame):
    return frame.evaluate("document.getElementById('chart').data")


def legend(frame):
    return frame.locator(".legendtext").all_text_contents()


def hover(frame, x, y):
    """Put the mouse on a point of the chart, and return the lines of the label."""
    area = frame.locator("#chart .nsewdrag")
    area.scroll_into_view_if_needed()
    axes, box = frame.evaluate("document.getElementById('chart').layout"), area.bounding_box()
    across, up = np.interp(x, axes["xaxis"]["range"], [0, 1]), np.interp(y, axes["yaxis"]["range"], [0, 1])
    frame.page.mouse.move(box["x"] + box["width"] * across, box["y"] + box["height"] * (1 - up), steps=2)
    frame.wait_for_selector(".hovertext")
    frame.page.wait_for_timeout(120)  # Plotly throttles hovering
    return frame.locator(".hovertext tspan.line").all_text_contents()


def assert_label_is_exact(lines, curve):
    """The threshold, typed as shown, keeps the detections that give the figures shown."""
    shown = {line.split()[0]: line.split()[1] for line in lines[1:]}
    last = np.count_nonzero(curve.scores >= float(shown.pop("threshold"))) - 1
    precision, recall = curve.precision[last], curve.recall[last]
    expected = {"precision": precision, "recall": recall, "F1": 2 * precision * recall / (precision + recall)}
    assert {name: float(text) for name, text in shown.items()} == pytest.approx(expected, abs=5.001e-5)


def rows_of(frame, section):
    rows = frame.locator(f"#section-{section} tbody tr")
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")


@both_doors
def test_class_iou_and_size_combine_and_hovering_gives_the_figures(show, door):
    result = sample(8, "COCOMApMetric")
    frame = show(door, result)
    for name, iou, area in [("class 5", 0.5, "small"), ("class 2", 0.75, "large")]:
        frame.select_option("#iou", str(iou))
        choose_only(frame, name)
        frame.select_option("#area", area)
        best = result.operating_point(name, iou=iou, area=area)
        lines = hover(frame, best.recall, best.precision)
        assert (lines[0], lines[-1]) == (name, f"F1 {best.f1:.4f}")
        assert_label_is_exact(lines, result.curve(name, iou, area))
    frame.select_option("#view", "f1")
    assert hover(frame, best.threshold, best.f1) == lines


@both_doors
def test_names_ids_and_labels_stay_text(show, door):
    label = '<img src="z.png" onerror="window.ran = true">'
    frame = show(door, awkward(), {label: awkward(), "other": sample(1)})
    assert set(frame.locator("#classes .name").all_text_contents()) == {
        "All classes",
        "class 0",
        *AWKWARD_NAMES,
    }
    assert frame.locator("#results .name").all_text_contents() == [label, "other"]
    for name in AWKWARD_NAMES[:4]:
        choose_only(frame, name)
        (trace,) = traces(frame)
        assert hover(frame, trace["x"][0], trace["y"][0])[0] == f"{name} · {label}"
    if door == "to_html":
        assert tuple(row[0] for row in rows_of(frame, "classes")) == AWKWARD_NAMES
        assert {row[0][:-1] for row in rows_of(frame, "worst-images")} == {AWKWARD_ID}
    assert frame.evaluate("window.ran") is None
    assert frame.locator("img").count() == 0


def test_results_are_laid_over_and_can_be_hidden(show):
    new, old, voc = sample(8, "COCOMApMetric"), sample(8, "COCOMApMetric", seed=1), sample(8)
    frame = show("explore", new, {"new": new, "old": old, "voc": voc})
    choose_only(frame, "class 3")
    assert [text.split()[3] for text in legend(frame)] == ["new", "old", "voc"]
    assert legend(frame)[2].endswith(f"{voc.ap['class 3']:.3f}")
    frame.select_option("#iou", "0.6")
    assert "voc was not evaluated at this IoU and size" in frame.inner_text("#caption")
    frame.get_by_label("new", exact=True).uncheck()
    best = old.operating_point("class 3", iou=0.6)
    lines = hover(frame, best.recall, best.precision)
    assert (len(traces(frame)), lines[0]) == (1, "class 3 · old")
    assert_label_is_exact(lines, old.curve("class 3", 0.6))


def test_many_classes_can_be_searched_and_drawn_within_the_budget(show):
    result = scored(gpu_map.MApMetric(), *scene(1200, images=1000, objects=40, detections=120))
    frame = show("explore", result)
    assert frame.locator("#classes .name").nth(1).text_content() == str(min(result.ap, key=result.ap.get))
    assert frame.locator("#iou").is_hidden()
    frame.click("#choose-all")
    crowd, pooled = traces(frame)
    assert crowd["x"].count(None) == 1200
    assert 10_000 < len(crowd["x"]) + len(pooled["x"]) < 25_000
    frame.click("#choose-none")
    frame.fill("#filter", "119")
    frame.click("#choose-all")
    assert {text.split()[0] for text in legend(frame)} == {str(key) for key in result.ap if "119" in str(key)}


def test_float64_scores_are_shown_in_full(show):
    labels, preds = scene(1)
    preds = preds.astype(np.float64)
    preds[..., 1] = 7 + preds[..., 1] * 1e-9
    result = scored(gpu_map.MApMetric(), labels, preds)
    frame = show("explore", result)
    for text in filter(None, traces(frame)[0]["text"]):
        assert_label_is_exact(text.split("<br>"), result.curve(0))


@pytest.mark.parametrize("kind", ["no classes", "no objects"])
def test_a_report_with_little_to_show(show, kind):
    frame = show("to_html", bare(kind, "COCOMApMetric"))
    assert not re.search(r"\b(nan|undefined)\b", frame.inner_text("main"), re.IGNORECASE)
    assert ("No detections to show" in frame.text_content("#chart")) == (kind != "no objects")


def test_the_report_on_real_results(show, voc2007):
    data = voc2007("e260")
    metric = gpu_map.VOC07MApMetric(
        class_names=data["class_names"].tolist(), convention="voc", diagnostics=True
    )
    result = scored(metric, data["labels"], data["preds"], data["image_ids"].tolist())
    frame = show("to_html", result)
    assert frame.locator(".tiles b").all_text_contents() == ["0.7219", "0.7491", "4,952", "12,032", "98,023"]
    assert [text.split()[0] for text in legend(frame)] == ["All", "bottle", "pottedplant", "chair"]
    assert [row[:2] for row in rows_of(frame, "classes")] == [
        [name, f"{ap:.4f}"] for name, ap in result.ap.items()
    ]
    lost = frame.locator(".error-bars > div > b").all_text_contents()
    assert lost == [f"{value:.4f}" for value in result.errors().ap_lost.values()]
    worst = result.worst_images(result.operating_point().threshold)
    assert rows_of(frame, "worst-images") == [list(map(str, row)) for row in worst]
    choose_only(frame, "person")
    best = result.operating_point("person")
    assert_label_is_exact(hover(frame, best.recall, best.precision), result.curve("person"))


def test_without_diagnostics_the_report_names_the_option(tmp_path):
    scored(gpu_map.MApMetric(), *scene(2)).to_html(str(tmp_path / "report.html"))
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
    assert "<code>diagnostics=True</code>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_explorer_does_not_print_its_page():
    assert len(repr(sample(3).explore())) < 200


def test_bad_calls_say_what_is_wrong(tmp_path, monkeypatch):
    with pytest.raises(TypeError, match="path must be a string or a Path, got Result"):
        sample(3).to_html(sample(3))
    with pytest.raises(FileNotFoundError, match="report.html"):
        sample(3).to_html(tmp_path / "absent" / "report.html")
    monkeypatch.setitem(sys.modules, "plotly.offline", None)
    with pytest.raises(ImportError, match=r"needs plotly.*\[notebook\]"):
        sample(3).to_html(tmp_path / "report.html")
    assert not list(tmp_path.iterdir())
