"""Overlaps across classes, which explain why a detection went wrong."""

from __future__ import annotations

import numpy as np

from ...structures.rules import BACKGROUND_IOU
from ..ops.graph import Task, graph, host_int
from ..ops.segments import Segments, flatnonzero
from ..ops.tensor import Tensor
from ..ops.transfer import fetch
from ..tables import MatchInput
from .pairs import EdgeRule, PairBlock, find_edges


def nearest_objects(match_input: MatchInput | None, detections: int) -> Task[tuple[np.ndarray, np.ndarray]]:
    """For each detection, the object that it overlaps most in its own class and in any other.

    Returns the objects (D, 2), -1 for none, and the IoUs (D, 2).
    """
    nearest, overlaps = np.full((detections, 2), -1, np.int32), np.zeros((detections, 2))
    if match_input is None:
        return nearest, overlaps
    rule = EdgeRule(min(BACKGROUND_IOU, *match_input.rules.iou_thresholds), across_classes=True)
    for finding in (yield from find_edges(match_input, rule)):
        block = yield from finding
        if block is not None:
            columns, count = yield from _nearest(
                block, match_input.detections.classes, match_input.objects.classes
            )
            slots, objects, ious = (fetch(column, count) for column in columns)
            nearest.flat[slots], overlaps.flat[slots] = objects, ious
    return nearest, overlaps


@graph
def _nearest(
    block: PairBlock, detection_classes: Tensor, object_classes: Tensor
) -> tuple[tuple[Tensor, ...], int]:
    """The best edges' flat positions in (D, 2), their objects and their IoUs."""
    edges = block.edges()
    by_detection, real = Segments(edges.detections, block.most_edges, adjacent=True), edges.objects >= 0
    other = (detection_classes.take(edges.detections) != object_classes.take(edges.objects)) * real  # (E,)
    best, count = flatnonzero(edges.highest(by_detection, real - other) + edges.highest(by_detection, other))
    columns = edges.detections * 2 + other, edges.objects, edges.ious
    return tuple(column.take(best) for column in columns), host_int(count)
