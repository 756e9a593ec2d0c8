"""A result as two DataFrames, and back."""

import io
import warnings

import numpy as np
import pytest

import gpu_map

from .evaluations import box, cluttered, diverged, evaluated

pandas = pytest.importorskip("pandas")

LABELS = [[(0, *box(0)), (1, *box(1)), (0, *box(2)), (0, *box(3), 1)], [], [(1, *box(0))]]
PREDS = [
    [(0, 0.9, *box(0, 80)), (0, 0.8, *box(0)), (0, 0.7, *box(1)), (0, 0.6, *box(2, 30)), (0, 0.5, *box(3))],
    [(1, 0.4, *box(0))],
    [],
]


@pytest.fixture(scope="module")
def result():
    ids = ["001", "002", "003"]
    return evaluated(LABELS, PREDS, "voc07", ids, class_names=["zebra", "cat", "unseen"], diagnostics=True)


def rows(frame, names):
    return [[None if pandas.isna(cell) else cell for cell in row] for row in frame[names.split()].to_numpy()]


def test_a_row_for_each_detection(result):
    assert rows(result.detections(), "image_id class score outcome object_row iou error nearest_class") == [
        ["001", "zebra", 0.9, "TP", 0, 0.8, None, "zebra"],
        ["001", "zebra", 0.8, "FP", -1, 1, "duplicate", "zebra"],
        ["001", "zebra", 0.7, "FP", -1, 0, "classification", "cat"],
        ["001", "zebra", 0.6, "FP", -1, 0.3, "localization", "zebra"],
        ["001", "zebra", 0.5, "ignored", 3, 1, None, None],
        ["002", "cat", 0.4, "FP", -1, 0, "background", None],
    ]


def test_a_row_for_each_object(result):
    assert rows(result.objects(), "image_id class outcome detection_row detection_score iou error") == [
        ["001", "zebra", "found", 0, 0.9, 0.8, None],
        ["001", "cat", "missed", -1, None, None, "classification"],
        ["001", "zebra", "missed", -1, None, None, "localization"],
        ["001", "zebra", "ignored", -1, None, None, None],
        ["003", "cat", "missed", -1, None, None, "missed"],
    ]


def test_the_outcomes_are_those_of_the_setting():
    result = evaluated(*cluttered(0, flagged=0.1), "coco")
    at = {"iou_threshold": 0.75, "area": "large"}
    dets, gts, point = (
        result.detections(**at),
        result.objects(**at),
        result.operating_point(threshold=0, **at),
    )
    counts = dets.outcome.value_counts()
    assert point.precision == counts.TP / (counts.TP + counts.FP)
    assert (gts.outcome == "found").sum() / (gts.outcome != "ignored").sum() == point.recall
    with pytest.raises(ValueError, match="only if it was evaluated with diagnostics=True"):
        gpu_map.evaluate(gts, dets)


@pytest.mark.parametrize("protocol", ["voc07", "coco", "ultralytics", "openimages"])
@pytest.mark.parametrize("names", [None, ["3", "2", "1", "0"], ["a", "b"]], ids=str)
def test_evaluate_takes_them_back_with_their_rules(protocol, names):
    labels, preds = cluttered(1, flagged=0.1)
    preds[..., 1] = preds[..., 1].round(1)  # ties
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = evaluated(labels, preds, class_names=names, diagnostics=True).rescore(
            protocol, check_inputs=False
        )
    again = gpu_map.evaluate(result.objects(), result.detections(), diagnostics=True)
    assert (again.rules, again.image_ids) == (result.rules, result.image_ids)
    np.testing.assert_equal((list(again.ap.values()), again.stats), (list(result.ap.values()), result.stats))
    with pytest.raises(ValueError, match="image_ids"):
        again.draw(0, images=".")


def test_rotated_boxes_come_back():
    labels = [[[0, 50, 50, 80, 20, 30]]]
    preds = [[[0, 0.9, 50, 50, 80, 20, -30], [0, 0.8, 50, 50, 80, 20, 32]]]
    result = gpu_map.evaluate(labels, preds, "dota", box_format="cxcywh-deg-cw", diagnostics=True)
    assert gpu_map.evaluate(result.objects(), result.detections()).ap == result.ap == {0: 0.5}


def test_a_diverged_detection_stays_a_false_positive():
    result = diverged([[(0, *box(0))]], [[(0, 0.9, *[np.nan] * 4), (0, 0.8, *box(0))]], diagnostics=True)
    with pytest.warns(gpu_map.DivergenceWarning):
        assert gpu_map.evaluate(result.objects(), result.detections()).mean_ap == result.mean_ap == 0.5


@pytest.mark.filterwarnings("ignore:1 of 3 images have no detection")
def test_corrected_tables_are_scored_again(result):
    objects, detections = result.objects(), result.detections()
    objects.loc[1, "class"] = "zebra"
    again = gpu_map.evaluate(objects.drop([2, 4]), detections[detections.error != "duplicate"])
    assert (again.ap["zebra"], again.image_ids, again.class_names) == (
        1,
        result.image_ids,
        result.class_names,
    )
    assert (
        gpu_map.evaluate(objects, detections, iou_threshold=0.9).rules
        == result.rescore(iou_threshold=0.9).rules
    )
    assert gpu_map.evaluate(objects, detections, "coco").rules.protocol == "coco"


def test_mistakes_in_the_tables_are_named(result):
    objects, detections = result.objects(), result.detections()
    with pytest.raises(ValueError, match="swapped"):
        gpu_map.evaluate(detections, objects)
    with pytest.warns(gpu_map.InputWarning) as said:
        renamed = gpu_map.evaluate(
            *(table.replace({"class": {"zebra": "horse"}}) for table in (objects, detections))
        )
    assert "['horse'] were no classes" in str(said[0].message) and renamed.ap["horse"] == result.ap["zebra"]
    with pytest.raises(ValueError, match="detections: row 0: .*'high'"):
        gpu_map.evaluate(objects, detections.assign(score="high"))


def test_without_their_attrs_they_are_tables_like_any_other(result):
    def through_csv(frame):
        return pandas.read_csv(io.StringIO(frame.to_csv(index=False)))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the image without objects
        again = gpu_map.evaluate(
            *map(through_csv, (result.objects(), result.detections())), "voc07", pixel_offset=0
        )
    assert again.mean_ap == result.mean_ap


def test_tables_that_have_both_lost_their_rules_need_a_protocol(result):
    objects, detections = result.objects(), result.detections()
    objects.attrs = {}
    assert gpu_map.evaluate(objects, detections).rules == result.rules
    detections.attrs = {}
    with pytest.raises(gpu_map.InputError, match="has lost that result's rules.*protocol"):
        gpu_map.evaluate(objects, detections)
    assert gpu_map.evaluate(objects, detections, **result.rules.to_json()).mean_ap == result.mean_ap
