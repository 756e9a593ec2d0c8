"""Questions at the thresholds that are deployed, and sizes under VOC's rules."""

import math
import pickle

import numpy as np
import pytest

import gpu_map

from .evaluations import box, cluttered, evaluated, ranked

NAMES = list("abcd")
THRESHOLDS = {"a": 0.2, "b": 0.7, "c": math.inf, "d": 0.5}
SIZES = {"small": (0, 3000), "large": (3000, None)}


def scored(preds=None, protocol="voc", **options):
    labels, own = cluttered(0, flagged=0.1)
    preds = own if preds is None else preds
    return evaluated(labels, preds, protocol, **{"class_names": NAMES, "diagnostics": True, **options})


def deployed():
    preds = cluttered(0, flagged=0.1)[1]
    preds[preds[..., 1] < np.take(list(THRESHOLDS.values()), preds[..., 0].astype(int))] = -1
    return scored(preds)


def test_a_point_is_read_at_a_threshold():
    result = ranked("TFTF", [0.9, 0.8, 0.7, 0.6], missed=2)
    assert result.operating_point(threshold=0.65) == (0.65, 2 / 3, 0.5, 4 / 7)
    np.testing.assert_equal(tuple(result.operating_point(threshold=1)), (1, np.nan, 0, 0))
    with pytest.raises(ValueError, match="threshold or recall, not both"):
        result.operating_points(threshold=0.5, recall=0.5)


def test_fitted_thresholds_read_the_same():
    result = scored()
    fitted = result.operating_points()
    assert list(result.operating_points(threshold=fitted.thresholds).by_class) == list(fitted.by_class)


def test_a_dict_keeps_what_the_deployed_detector_would():
    result, fresh = scored(), deployed()
    assert result.select(min_score=THRESHOLDS).ap == fresh.ap
    assert result.operating_point(threshold=THRESHOLDS)[1:] == fresh.operating_point(threshold=0)[1:]
    assert result.confusion(THRESHOLDS).matrix.tolist() == fresh.confusion(0).matrix.tolist()
    assert list(result.worst_images(THRESHOLDS)) == list(fresh.worst_images(0))
    assert len(gpu_map.compare(result, fresh, draws=2).images((THRESHOLDS, 0))) == 0


def test_a_dict_is_drawn():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    image_id = deployed().worst_images(0)[0].image_id
    ax, expected = scored().draw(image_id, threshold=THRESHOLDS), deployed().draw(image_id, threshold=0)
    assert [patch.get_xy() for patch in ax.patches] == [patch.get_xy() for patch in expected.patches]
    assert "each class's threshold" in ax.get_title()
    pyplot.close("all")


def test_a_dict_must_cover_the_classes_that_are_asked_about():
    result = scored()
    assert result.worst_images({"a": 0.5}, classes="a").rows == result.worst_images(0.5, classes="a").rows
    for thresholds, cause in (
        ({"a": 0.5}, r"no value for \['b', 'c', 'd'\]"),
        ({**THRESHOLDS, "e": 0.5}, "no class 'e'"),
        ({**THRESHOLDS, 0: 0.9}, "two values for class 'a'"),
        ({**THRESHOLDS, "a": math.nan}, "got nan"),
    ):
        with pytest.raises(ValueError, match=cause):
            result.confusion(thresholds)


@pytest.mark.parametrize("protocol", ["voc", "coco"])
def test_top_k_is_across_classes(protocol):
    preds = cluttered(0, flagged=0.1)[1]
    preds[np.argsort(np.argsort(-preds[..., 1], axis=1), axis=1) >= 3] = -1
    np.testing.assert_equal(scored(None, protocol).select(top_k=3).ap, scored(preds, protocol).ap)


def test_top_k_needs_the_detections_that_the_rules_dropped():
    with pytest.raises(ValueError, match="top_k is 3, but this result kept only 2"):
        scored(None, "coco", max_dets=[2]).select(top_k=3)


def test_these_cuts_are_said_saved_and_kept_apart(tmp_path):
    whole = scored(image_ids=range(30))
    part = whole.select(min_score=THRESHOLDS, top_k=3)
    part.save(tmp_path / "part.npz")
    for again in (gpu_map.load(tmp_path / "part.npz"), pickle.loads(pickle.dumps(part))):
        assert str(again) == str(part) and "cut to each class's threshold; at most 3 per image" in str(part)
        assert gpu_map.merge([again, part]).ap == part.ap
    with pytest.raises(ValueError, match="what they were cut to"):
        gpu_map.merge([part, whole.select(min_score={**THRESHOLDS, "a": 0.3}, top_k=3)])


def test_sizes_under_vocs_rules(tmp_path):
    labels = [[(0, *box(0)), (0, *box(1, 20)), (0, *box(2, 20))]]
    preds = [[(0, 0.9, *box(5)), (0, 0.8, *box(1, 20)), (0, 0.7, *box(0)), (0, 0.6, *box(6, 20))]]
    plain = evaluated(labels, preds, diagnostics=True)
    with pytest.raises(ValueError, match="give area_ranges"):
        plain.curve(0, area="small")
    sized = plain.rescore(area_ranges=SIZES)
    assert sized.stats == {"mAP": plain.mean_ap, "AP_small": 0.5, "AP_large": 0.5}
    assert sized.curve(0, area="small").precision.tolist() == [1, 0.5]
    metric = gpu_map.DetectionMetric("voc", pixel_offset=0, area_ranges=SIZES)
    metric.update(np.array(labels), np.array(preds))
    sized.save(tmp_path / "sized.npz")
    assert metric.result().stats == gpu_map.load(tmp_path / "sized.npz").stats == sized.stats
    assert sized.rescore(area_ranges={}).rules == plain.rules


def test_cocos_sizes_do_not_follow_into_vocs_rules():
    assert list(scored(None, "coco").rescore("voc").stats) == ["mAP"]


@pytest.mark.parametrize("options", [{}, {"convention": "ssd"}, {"use_difficult": True}], ids=str)
@pytest.mark.parametrize("protocol", ["voc", "voc07"])
def test_a_size_is_scored_as_if_the_other_objects_were_difficult(protocol, options):
    labels, preds = cluttered(2, images=100, flagged=0 if options else 0.1)
    labels[..., 1:5] /= 4  # so small that the added pixel matters
    preds[..., 2:] /= 4

    def evaluate(labels, preds, **more):
        return gpu_map.evaluate(list(labels), list(preds), protocol, diagnostics=True, **{**options, **more})

    def is_large(boxes):
        return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) > 250

    plain, sized = evaluate(labels, preds), evaluate(labels, preds, area_ranges={"small": (0, 250)})
    assert sized.ap == plain.ap == plain.rescore(area_ranges=SIZES).ap
    labels[is_large(labels[..., 1:5]), 5] = 1
    expected = evaluate(labels, preds, use_difficult=False).detections()
    is_unmatched_large = (expected.outcome == "FP") & is_large(expected[["x1", "y1", "x2", "y2"]].to_numpy())
    assert (
        sized.detections(area="small").outcome.tolist()
        == expected.outcome.mask(is_unmatched_large, "ignored").tolist()
    )


def test_results_with_and_without_sizes_differ_in_their_rules():
    pair = scored(), scored().rescore(area_ranges=SIZES)
    for a, b in (pair, pair[::-1]):
        for question in (gpu_map.compare, lambda a, b: gpu_map.merge([a, b])):
            with pytest.raises(ValueError, match="differ in area_ranges"):
                question(a, b)
