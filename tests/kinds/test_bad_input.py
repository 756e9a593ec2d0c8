import copy

import numpy as np
import pytest

import gpu_map
from gpu_map import COCOKeypointMetric, COCOMaskMetric, LVISMetric

from ..scenes import on
from .scenes import SIGMAS, as_json, class_lists, feed, mask_scene, point_scene

MASKS, POINTS, LISTS = mask_scene(0), point_scene(0), class_lists(0, 12)
GONE = object()


def keypoint_metric():
    return COCOKeypointMetric(sigmas=SIGMAS)


@pytest.mark.parametrize(
    ("make", "scene", "message"),
    [
        (
            COCOMaskMetric,
            MASKS._replace(pred_details=MASKS.pred_details[..., :14, :14]),
            r"one size, got \(14, 14\)",
        ),
        (
            COCOMaskMetric,
            MASKS._replace(label_details=MASKS.label_details[:, :2]),
            "label_masks must have a whole mask",
        ),
        (COCOMaskMetric, MASKS._replace(preds=MASKS.preds[..., :5]), "a whole box or none"),
        (COCOKeypointMetric, POINTS, "a point for each of the 17 sigmas"),
        (
            keypoint_metric,
            POINTS._replace(label_details=POINTS.label_details[..., :2]),
            "label_points must have shape",
        ),
        (keypoint_metric, POINTS._replace(labels=POINTS.labels[..., :1]), "labels must have shape"),
    ],
)
def test_a_wrong_shape_is_named_and_changes_nothing(make, scene, message):
    metric = make()
    with pytest.raises(ValueError, match=message):
        metric.update(*scene)
    assert metric.result().num_images == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"negative": LISTS["negative"][1:]}, "negative must hold a list of class ids for each of the 12"),
        ({"not_exhaustive": [[0.5]] * 12}, "whole class ids"),
        ({"negative": None}, "negative must hold"),
        ({"pred_masks": MASKS.pred_details}, "masks must be given for iou_type 'segm'"),
    ],
)
def test_bad_lists(changes, message):
    with pytest.raises(ValueError, match=message):
        LVISMetric().update(*MASKS[:2], **{**LISTS, **changes})


@pytest.mark.parametrize(
    ("make", "scene"), [(COCOMaskMetric, MASKS), (keypoint_metric, POINTS)], ids=["masks", "points"]
)
def test_nan(make, scene, ctx):
    def with_nan(details, rows):
        spoilt = details.astype(np.float32 if details.dtype.kind == "u" else float)
        spoilt[rows, 1, 0] = np.nan
        return spoilt

    clean, real = feed(make(), scene, ctx).result(), scene.preds[..., 0] >= 0
    padding = scene._replace(
        pred_details=with_nan(scene.pred_details, ~real),
        label_details=with_nan(scene.label_details, scene.labels[..., 0] < 0),
    )
    assert feed(make(), padding, ctx).result().ap == clean.ap
    with pytest.warns(UserWarning, match=f"{real.sum()} a NaN or infinite box, mask or point"):
        assert (
            feed(make(), scene._replace(pred_details=with_nan(scene.pred_details, real)), ctx).get()[1] == 0
        )
    with pytest.raises(ValueError, match="In image 0.*labels hold a NaN"):
        feed(
            make(),
            scene._replace(label_details=with_nan(scene.label_details, scene.labels[..., 0] >= 0)),
            ctx,
        ).get()


@pytest.mark.parametrize(
    ("iou_type", "side", "changes", "message"),
    [
        (
            "segm",
            1,
            {"segmentation": GONE},
            r"detections: \[0\]: has no 'segmentation', which iou_type 'segm' needs",
        ),
        (
            "segm",
            1,
            {"segmentation": {"size": [9, 9], "counts": "a2"}},
            r"has the size \[9, 9\], but .* \[18, 29\]",
        ),
        (
            "segm",
            1,
            {"segmentation": {"size": [18, 29], "counts": "a b"}},
            "not COCO's compressed run lengths",
        ),
        (
            "segm",
            1,
            {"segmentation": {"size": [18, 29], "counts": "0ooo3"}},
            r"\[0\].segmentation: is damaged",
        ),
        ("segm", 1, {"segmentation": {"size": [18, 29], "counts": "12"}}, r"\[0\].segmentation: is damaged"),
        ("segm", 0, {"segmentation": {"size": [18, 29], "counts": [1, 2]}}, "add up to its 522 pixels"),
        (
            "segm",
            0,
            {"segmentation": [[0, 0, 1e9, 0, 5, 5]]},
            r"annotations\[0\].segmentation: a polygon must be",
        ),
        ("segm", 0, {"segmentation": None}, "must be a list of polygons"),
        (
            "bbox",
            1,
            {"bbox": GONE, "segmentation": GONE},
            "has no 'bbox'. For masks or keypoints, give iou_type",
        ),
        ("keypoints", 1, {"keypoints": [1, 2, 3]}, "each of 4 points .*sigmas"),
        ("keypoints", 0, {"keypoints": [np.nan, 1, 2] * 4}, "keypoints: must be finite"),
    ],
)
def test_a_bad_entry_names_its_place_and_cause(iou_type, side, changes, message):
    truth, results = copy.deepcopy(as_json(POINTS if iou_type == "keypoints" else MASKS))
    entries = results if side else truth["annotations"]
    entries[0] = {key: value for key, value in {**entries[0], **changes}.items() if value is not GONE}
    with pytest.raises(ValueError, match=message):
        gpu_map.evaluate(
            truth,
            results,
            iou_type=iou_type,
            sigmas=SIGMAS if iou_type == "keypoints" else None,
            diagnostics=True,
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"iou_type": "mask"}, "iou_type must be 'bbox', 'segm', 'keypoints'"),
        ({"iou_type": "segm", "protocol": "voc"}, "'voc' does not take iou_type"),
        ({"iou_type": "keypoints", "protocol": "lvis"}, "'lvis' does not take iou_type"),
        ({"sigmas": [1]}, "sigmas are for iou_type 'keypoints'"),
        ({"iou_type": "keypoints", "sigmas": [0]}, "sigmas must be a positive number"),
        ({"protocol": "lvis"}, "has no 'neg_category_ids', which LVIS's rules need"),
        ({"iou_type": "segm", "scale": 2}, "are for boxes"),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(ValueError, match=message):
        gpu_map.evaluate(*as_json(MASKS), **options)


def test_boxes_are_no_masks():
    with pytest.raises(ValueError, match="truth: holds only boxes"):
        gpu_map.evaluate(MASKS.labels, MASKS.preds, iou_type="segm")


def test_a_metric_warns_of_empty_masks(ctx):
    masks = np.zeros((1, 3, 20, 20), np.uint8)
    masks[0, 0, :9, :9] = 1
    metric = COCOMaskMetric()
    arrays = np.array([[[1], [1], [-1.0]]]), np.array([[[1, 0.9]]]), masks, masks[:, :1]
    metric.update(*(on(ctx, array) for array in arrays))
    with pytest.warns(gpu_map.InputWarning, match="Of 2 labels, 1 have an empty mask"):
        assert metric.result().mean_ap == pytest.approx(51 / 101)


def test_a_pose_with_an_area_of_0_gets_its_boxs(ctx):
    """The third has no labelled point, and so is ignored."""
    labels = np.array([[[0, 0, 0, 90, 90, 0, area] for area in (5000.0, 0, 0)]])
    points = np.full((1, 3, len(SIGMAS), 3), 40.0)
    points[0, 2] = 0
    metric = keypoint_metric()
    metric.update(
        *(on(ctx, array) for array in (labels, np.array([[[0, 0.9]] * 2]), points, points[:, :2] + 0.1))
    )
    assert metric.result().mean_ap == 1
    assert metric.result().repairs == ("Of 3 labels, 1 had a stored area of 0 or less, and got their own.",)
