import numpy as np
import pytest

from gpu_map import COCOMApMetric, MApMetric

from ..reference import pycocotools_eval
from ..scenes import NAMES, feed, random_scene

LABELS, PREDS = random_scene(7, images=30)
TWELVE = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]


def test_the_twelve_figures(ctx):
    pytest.importorskip("pycocotools")
    result = feed(COCOMApMetric(NAMES), LABELS, PREDS, ctx).result()
    evaluation = pycocotools_eval(LABELS, PREDS, result.rules, 3)
    evaluation.summarize()
    assert list(result.stats) == TWELVE
    np.testing.assert_allclose(np.nan_to_num(list(result.stats.values()), nan=-1), evaluation.stats, 0, 1e-12)
    assert result.mean_ap == result.stats["AP"]
    assert all(key in str(result) for key in TWELVE)


def test_keys_follow_the_options(ctx):
    metric = COCOMApMetric(iou_threshold=[0.3, 0.75], max_dets=[300, 5], area_ranges={"tiny": (0, 900)})
    stats = feed(metric, LABELS, PREDS, ctx).result().stats
    assert list(stats) == ["AP", "AP50", "AP75", "AP_tiny", "AR5", "AR300", "AR_tiny"]
    assert np.isnan(stats["AP50"]) and stats["AP75"] < stats["AP"]


def test_any_curve(ctx):
    result = feed(COCOMApMetric(NAMES), LABELS, PREDS, ctx).result()
    precision, recall = result.coco_arrays()
    curve = result.curve("b", iou_threshold=0.9, area="medium")
    assert curve.recall[-1] == recall[8, 1, 2, -1]
    assert curve.precision.max() == precision[8, 0, 1, 2, -1]
    with pytest.raises(ValueError, match="0.5, 0.55, .*0.95"):
        result.curve("b", iou_threshold=0.52)
    with pytest.raises(ValueError, match="'all', 'small', 'medium', 'large'"):
        result.curve("b", area="huge")
    with pytest.raises(KeyError, match="no class 'z'"):
        result.curve("z")


def test_a_result_is_immutable_and_outlives_its_metric(ctx):
    metric = feed(MApMetric(), LABELS, PREDS, ctx)
    result = metric.result()
    before = result.ap
    result.ap.clear()
    feed(metric, LABELS[:3], PREDS[:3], ctx).reset()
    assert result.ap == before and list(before) == [0, 1, 2]
    with pytest.raises(AttributeError):
        result.mean_ap = 1
    with pytest.raises(ValueError, match="read-only"):
        result.curve(0).recall[0] = 1
