"""Overlaps across classes, which explain why a detection went wrong."""

from __future__ import annotations

import numpy as np

from ..protocol import BACKGROUND_IOU
from .edges import EdgeRule, Slab, find_edges
from .scene import Scene
from .segments import Groups, where_true
from .steps import Steps, read, step
from .tensor import Tensor
from .transfer import fetch


def nearest_objects(scene: Scene | None, detections: int) -> Steps[tuple[np.ndarray, np.ndarray]]:
    """For each detection, the object that it overlaps most in its own class and in any other.

    Returns the objects (D, 2), -1 for none, and the IoUs (D, 2).
    """
    nearest, overlaps = np.full((detections, 2), -1, np.int32), np.zeros((detections, 2))
    if scene is None:
        return nearest, overlaps
    rule = EdgeRule(min(BACKGROUND_IOU, *scene.rules.iou_thresholds), across_classes=True)
    for finding in (yield from find_edges(scene, rule)):
        slab = yield from finding
        if slab is not None:
            columns, count = yield from _nearest(slab, scene.detections.classes, scene.objects.classes)
            slots, objects, ious = (fetch(column, count) for column in columns)
            nearest.flat[slots], overlaps.flat[slots] = objects, ious
    return nearest, overlaps


@step
def _nearest(slab: Slab, detection_classes: Tensor, object_classes: Tensor) -> tuple[tuple[Tensor, ...], int]:
    """The best edges' flat positions in (D, 2), their objects and their IoUs."""
    edges = slab.edges()
    by_detection, real = Groups(edges.detections, slab.most_edges, adjacent=True), edges.objects >= 0
    other = (detection_classes.take(edges.detections) != object_classes.take(edges.objects)) * real  # (E,)
    best, count = where_true(edges.highest(by_detection, real - other) + edges.highest(by_detection, other))
    columns = edges.detections * 2 + other, edges.objects, edges.ious
    return tuple(column.take(best) for column in columns), read(count)
