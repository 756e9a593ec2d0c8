"""Each front for another kind or for LVIS, with a batch for it, for the tests that all fronts must pass."""

from functools import partial

import numpy as np

from gpu_map import COCOKeypointMetric, COCOMaskMetric, DetectionMetric, LVISMetric, gluoncv

from ..scenes import on
from .rotated_scenes import angle_scene
from .scenes import SIGMAS, as_json, class_lists, dataset_of, mask_scene, point_scene


def small_masks(ctx, images, diverged, **options):
    """`COCOMaskMetric` with masks in boxes."""
    labels, preds, label_masks, pred_masks = _in_boxes(images, diverged)
    metric = COCOMaskMetric(**options)
    metric.update = partial(metric.update, masks_in_boxes=True)
    return metric, [on(ctx, array) for array in (labels, preds, label_masks.astype(np.float32), pred_masks)]


def small_instances(ctx, images, diverged, **options):
    """`COCOInstanceMetric` with masks in boxes."""
    scene = _in_boxes(1, diverged)
    dataset = dataset_of(as_json(scene._replace(preds=scene.preds[:, :0]))[0])
    metric = gluoncv.COCOInstanceMetric(dataset, "", cleanup=True, ctx=ctx, **options)
    metric.update = partial(metric.update, masks_in_boxes=True)
    return metric, [on(ctx, array) for array in instance_calls(scene)[0]]


def rotated_boxes(ctx, images, diverged, **options):
    labels, preds = angle_scene(2, images)
    if diverged:
        preds[0, 0] = [0, np.nan, 1, 1, 1, 1, np.nan]
    metric = DetectionMetric("coco", iou_type="rotated", box_format="cxcywh-rad-cw", **options)
    return metric, [on(ctx, labels), on(ctx, preds)]


def _in_boxes(images, diverged):
    scene = mask_scene(2, images)
    scene.labels[0, :, 0], scene.labels[0, :, 5], scene.preds[0, :, 0] = 0, 0, 0
    masks = np.random.default_rng(0).uniform(0.4, 1, (*scene.preds.shape[:2], 14, 14)).astype(np.float32)
    if diverged:
        masks[0, 0, 0, 0] = np.nan
    return scene._replace(pred_details=masks)


FRONTS = [
    small_masks,
    small_instances,
    COCOMaskMetric,
    COCOKeypointMetric,
    LVISMetric,
    gluoncv.COCOInstanceMetric,
    gluoncv.COCOKeyPointsMetric,
]


def instance_calls(scene):
    return [
        [preds[:, 2:], preds[:, 0], preds[:, 1], masks]
        for preds, masks in zip(scene.preds, scene.pred_details)
    ]


def pose_call(scene):
    images, rows = np.nonzero(scene.preds[..., 0] == 0)
    points = scene.pred_details[images, rows]
    return [points[..., :2], points[..., 2:], scene.preds[images, rows, 1], images.astype(float)]


def metric_and_batch(front, ctx, images, diverged=False, **options):
    """The metric's ``update`` takes the batch's arrays alone."""
    if front in (small_masks, small_instances, rotated_boxes):
        return front(ctx, images, diverged, **options)
    has_points = front in (COCOKeypointMetric, gluoncv.COCOKeyPointsMetric)
    scene = (point_scene if has_points else mask_scene)(
        2, 1 if front is gluoncv.COCOInstanceMetric else images
    )
    scene.labels[0, :, 0], scene.labels[0, :, 5], scene.preds[0, :, 0] = 0, 0, 0
    dataset = dataset_of(as_json(scene)[0])
    if diverged:
        scene = scene._replace(pred_details=scene.pred_details.astype(np.float32))
        scene.preds[0, 0, 1] = np.nan
        if front is COCOMaskMetric:
            scene.pred_details[0, 0, 0, 0] = np.nan
    if front is gluoncv.COCOInstanceMetric:
        metric, arrays = front(dataset, "", cleanup=True, ctx=ctx, **options), instance_calls(scene)[0]
    elif front is gluoncv.COCOKeyPointsMetric:
        metric, arrays = front(dataset, "", cleanup=True, sigmas=SIGMAS, ctx=ctx, **options), pose_call(scene)
    elif front is LVISMetric:
        metric, arrays = front(max_dets=6, **options), scene[:2]
        metric.update = lambda *batch: LVISMetric.update(metric, *batch, **class_lists(0, images))
    else:
        metric, arrays = front(**options, **({"sigmas": SIGMAS} if has_points else {})), scene
    return metric, [
        on(ctx, array if array.dtype.kind == "f" else array.astype(np.float32)) for array in arrays
    ]
