"""Overlaps across classes, which explain why a detection went wrong."""

from __future__ import annotations

import numpy as np

from ..protocol import BACKGROUND_IOU, Rules
from .edges import Edges, find_edges
from .runtime import NDArray
from .scene import Scene
from .transfer import to_host


def nearest_objects(scene: Scene | None, rules: Rules, detections: int) -> tuple[np.ndarray, np.ndarray]:
    """For each detection, the object that it overlaps most in its own class and in any other.

    Returns the objects (D, 2), -1 for none, and the IoUs (D, 2).
    """
    nearest, overlaps = np.full((detections, 2), -1, np.int32), np.zeros((detections, 2))
    if scene is None:
        return nearest, overlaps
    for edges in find_edges(scene, rules, min(BACKGROUND_IOU, *rules.iou_thresholds), across_classes=True):
        best = edges.best_of_each(_slots(edges, scene))
        slots = to_host(_slots(best, scene), "int32")
        nearest.flat[slots], overlaps.flat[slots] = to_host(best.objects, "int32"), to_host(best.ious)
    return nearest, overlaps


def _slots(edges: Edges, scene: Scene) -> NDArray:
    """Each edge's flat position in (D, 2)."""
    found = scene.detections
    classes = found.classes.take(found.order.take(edges.detections))
    return edges.detections * 2 + (classes != scene.objects.classes.take(edges.objects))
