"""Scenes of rotated boxes, and their APs by shapely and plain loops."""

from collections import defaultdict

import numpy as np
import pytest

from ..reference import _ap


def corners(boxes):
    """(..., 8) from centre, size and clockwise radians, by complex numbers."""
    x, y, width, height, angle = np.moveaxis(np.asarray(boxes, float)[..., None], -2, 0)
    upright = (width * np.array([-1, 1, 1, -1]) + 1j * height * np.array([-1, -1, 1, 1])) / 2
    points = x + 1j * y + upright * np.exp(1j * angle)
    return np.stack([points.real, points.imag], -1).reshape(*points.shape[:-1], 8)


def polygon(numbers):
    return pytest.importorskip("shapely").Polygon(np.reshape(numbers, (4, 2)))


def iou(det, gt, is_crowd=False):
    det, gt = polygon(det), polygon(gt)
    shared = det.intersection(gt).area
    return shared and shared / (det.area if is_crowd else det.area + gt.area - shared)


def angle_scene(seed, images=8, objects=12, classes=3, side=300):
    """Labels of id, cx, cy, w, h, angle, flag, and twice as many preds near them; both with padding."""
    rng = np.random.default_rng(seed)
    shape = images, objects
    boxes = np.dstack(
        [rng.uniform(0, side, (*shape, 2)), rng.uniform(8, 120, (*shape, 2)), rng.uniform(-4, 4, shape)]
    )
    labels = np.dstack([rng.integers(-1, classes, shape), boxes, rng.random(shape) < 0.15])
    near = np.tile(labels, (1, 2, 1))
    moved = near[..., 1:6] + rng.normal(size=(images, 2 * objects, 5)) * [4, 4, 0, 0, 0.15]
    moved[..., 2:4] *= rng.uniform(0.75, 1.3, (images, 2 * objects, 2))
    ids = np.where(rng.random(near.shape[:2]) < 0.2, rng.integers(-1, classes, near.shape[:2]), near[..., 0])
    return labels, np.dstack([ids, rng.random(ids.shape).round(2), moved])


def with_corners(labels, preds):
    return (
        np.dstack([labels[..., 0], corners(labels[..., 1:6]), labels[..., 6]]),
        np.dstack([preds[..., :2], corners(preds[..., 2:])]),
    )


def voc_aps(labels, preds, rules):
    """{class id: AP}, for rows with corners."""
    num_gts, outcomes = defaultdict(int), defaultdict(list)
    for gts, dets in zip(labels, preds):
        for gt in gts[gts[:, 0] >= 0]:
            num_gts[int(gt[0])] += not gt[9]
        taken = set()
        for det in sorted(dets[dets[:, 0] >= 0], key=lambda det: -det[1]):
            ious = [iou(det[2:], gt[1:9]) if gt[0] == det[0] else 0 for gt in gts]
            best = int(np.argmax(ious))
            passes = ious[best] > rules.iou_threshold
            if not (passes and gts[best, 9]):
                outcomes[int(det[0])].append((-det[1], passes and best not in taken))
            if passes:
                taken.add(best)
    return {
        class_id: _ap([hit for _, hit in sorted(outcomes[class_id], key=lambda one: one[0])], count, rules)
        for class_id, count in sorted(num_gts.items())
    }


def coco_stats(labels, preds, classes=3):
    """The twelve values of pycocotools, with shapely's IoUs and areas in place of its own."""
    coco = pytest.importorskip("pycocotools.coco")
    cocoeval = pytest.importorskip("pycocotools.cocoeval")

    class RotatedEval(cocoeval.COCOeval):
        def computeIoU(self, image, category):
            dets = sorted(self._dts[image, category], key=lambda det: -det["score"])
            gts = self._gts[image, category]
            ious = [[iou(det["corners"], gt["corners"], gt["iscrowd"]) for gt in gts] for det in dets]
            return np.array(ious) if dets and gts else []

    def side(arrays, start, key, column):
        rows = [(image, row) for image, array in enumerate(arrays) for row in array if row[0] >= 0]
        index = coco.COCO()
        index.dataset = {
            "images": [{"id": image} for image in range(len(arrays))],
            "categories": [{"id": class_id} for class_id in range(classes)],
            "annotations": [
                {
                    "id": number,
                    "image_id": image,
                    "category_id": int(row[0]),
                    "corners": row[start : start + 8],
                    "area": polygon(row[start : start + 8]).area,
                    key: row[column],
                }
                for number, (image, row) in enumerate(rows, 1)
            ],
        }
        index.createIndex()
        return index

    evaluation = RotatedEval(side(labels, 1, "iscrowd", 9), side(preds, 2, "score", 1), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return np.where(evaluation.stats < 0, np.nan, evaluation.stats)
