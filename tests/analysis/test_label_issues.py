"""Suspect labels, and the crops that show a mistake with what explains it."""

import numpy as np
import pytest

from .evaluations import box, evaluated

SOUND = [(0, *box(0)), (1, *box(1))]
SPOILED = {
    "unlabelled": [(0, *box(0))],
    "wrong class": [(0, *box(0)), (0, *box(1))],
    "misplaced": [(0, *box(0)), (1, *box(1, 35))],
    "nothing there": [*SOUND, (1, *box(3))],
    "duplicate": [*SOUND, (1, *box(1, 98))],
}


@pytest.fixture(scope="module")
def result():
    labels = [*SPOILED.values(), *[SOUND] * 60]
    preds = [[(0, score, *box(0)), (1, score, *box(1))] for score in np.linspace(0.99, 0.5, len(labels))]
    ids = [*SPOILED, *map(str, range(60))]
    return evaluated(labels, preds, image_ids=ids, class_names=["cat", "dog"], diagnostics=True)


@pytest.fixture
def blank():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    yield lambda image_id: np.zeros((100, 800))
    pyplot.close("all")


def test_each_fault_is_listed_once_with_its_fix(result):
    assert {row.image_id: (row.reason, row.class_, row[2:6], row.fix) for row in result.label_issues()} == {
        "unlabelled": ("unlabelled", "dog", box(1), "add"),
        "wrong class": ("wrong class", "cat", box(1), "rename to dog"),
        "misplaced": ("misplaced", "dog", box(1, 35), "move to 200, 0, 300, 100"),
        "nothing there": ("nothing there", "dog", box(3), "remove"),
        "duplicate": ("duplicate", "dog", box(1, 98), "remove"),
    }
    assert len(result.label_issues()) == 5 and len(result.label_issues(limit=2)) == 2
    assert [row.reason for row in result.label_issues(classes="cat")] == ["wrong class"]


def test_the_rows_are_those_of_the_tables(result):
    pytest.importorskip("pandas")
    objects, detections = result.objects(), result.detections()
    for row in result.label_issues():
        table, number = (objects, row.object_row) if row.object_row >= 0 else (detections, row.detection_row)
        assert table.loc[number, ["image_id", "class", "x1", "y1", "x2", "y2"]].tolist() == list(row[:6])


def test_it_needs_diagnostics():
    with pytest.raises(ValueError, match="diagnostics=True"):
        evaluated([SOUND], [[]]).label_issues()


def test_the_gallery_draws_the_label_and_the_detection(result, blank):
    figure = result.gallery(images=blank, kind="label_issues")
    assert {ax.get_title(): len(ax.patches) for ax in figure.axes} == {
        "unlabelled\ndog: unlabelled?": 1,
        "wrong class\ncat or dog?": 2,
        "misplaced\ndog: misplaced?": 2,
        "nothing there\ndog: nothing there?": 1,
        "duplicate\ndog: duplicate?": 1,
    }


def test_a_false_positives_crop_holds_its_object(blank):
    preds = [[(0, 0.9, *box(0)), (0, 0.8, *box(0, 90)), (0, 0.7, *box(0, 20))]]
    duplicate, poor = evaluated([SOUND], preds, diagnostics=True).gallery(0, blank).axes
    assert [patch.get_height() for patch in duplicate.patches] == [90, 100, 100]
    assert [patch.get_height() for patch in poor.patches] == [20, 100] and max(poor.get_ylim()) > 100
