"""A threshold that is copied from any printout gives what was printed beside it."""

import pickle
import re

import numpy as np
import pytest

import gpu_map

from .evaluations import cluttered, evaluated

SCORES = {
    "float64": lambda scores: scores,
    "float32": lambda scores: scores.astype(np.float32),
    "saturated": lambda scores: (1 - (1 - scores) * 1e-5).astype(np.float32),
    "tiny": lambda scores: scores * 1e-9,
    "logits": lambda scores: np.log(scores) * 1e7,
    "adjacent": lambda scores: 0.5 + np.round(scores * 300) * np.spacing(0.5),
}


@pytest.fixture(scope="module", params=SCORES)
def result(request):
    labels, preds = cluttered(0, images=60)
    scores = SCORES[request.param](abs(preds[..., 1]))
    preds = preds.astype(scores.dtype)
    preds[..., 1] = scores
    return evaluated(labels, preds, class_names=list("abcd"), diagnostics=True)


def threshold_in(text):
    return float(re.search(r"(?:>=|≥|at|threshold) (-?\d[\d.e+-]*)", text)[1])


@pytest.mark.parametrize("aim", [{}, {"precision": 0.4}, {"recall": 0.2}])
def test_each_classes(result, aim):
    points = result.operating_points(**aim)
    assert str(pickle.loads(pickle.dumps(points))) == str(points)
    assert all(not row.note for row in points.by_class[1:2])
    for row, line in zip(points.by_class, str(points).splitlines()[3:]):
        if row.note:
            continue
        text = line.split()[1]
        assert result.operating_point(row.class_, threshold=float(text))[1:] == row[2:5]
        assert f">{text}<" in points._repr_html_() and f"| {text} |" in points.by_class.to_markdown()
        in_own_type = result._card.records.detections.scores.dtype.type(text)
        assert result.operating_point(row.class_, threshold=float(in_own_type))[1:] == row[2:5]
    assert str(points.by_class[1:2]).splitlines()[3].split() == str(points).splitlines()[4].split()


def test_the_miss_rates(result):
    table = result.miss_rate().by_fppi
    for row, line in zip(table, str(table).splitlines()[3:]):
        assert 1 - result.operating_point(threshold=float(line.split()[2])).recall == row.miss_rate


def test_titles_and_legends(result):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    best = result.operating_point()
    for text in (
        result.worst_images().title,
        str(result.confusion()),
        result.operating_points(threshold=best.threshold).by_class.title,
        gpu_map.compare(result, result, draws=1).images().title,
        result.draw(0, ax=figure.add_subplot()).get_title().replace("\n", " "),
        result.plot_thresholds(ax=figure.add_subplot()).get_legend().get_texts()[-1].get_text(),
    ):
        assert result.operating_point(threshold=threshold_in(text))[1:] == best[1:], text


def test_the_best_attainable(result):
    with pytest.raises(ValueError, match="unreachable") as caught:
        result.operating_point(recall=1)
    attained = result.operating_point(threshold=threshold_in(str(caught.value))).recall
    assert attained == result.operating_point(threshold=-np.inf).recall
