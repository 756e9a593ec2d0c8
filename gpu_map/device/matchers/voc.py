"""VOC matching: each detection claims the object that it overlaps most, and the first claim wins."""

from __future__ import annotations

import numpy as np

from ...records import IGNORED, Matches
from ..edges import EdgeRule, Slab, find_edges
from ..scene import GroundTruth, Scene
from ..segments import Groups, differs_from, or_padding, stable_order, where_true
from ..steps import Steps, read, step
from ..tensor import Tensor, scatter
from ..transfer import fetch


def match(scene: Scene) -> Steps[list[Matches]]:
    """The true positives, and the detections that claim a difficult box."""
    rule = EdgeRule(scene.rules.iou_thresholds[0], scene.rules.strict_threshold)
    matches, taken = [], None
    for finding in (yield from find_edges(scene, rule)):
        slab = yield from finding
        if slab is not None:
            columns, count, taken = yield from _match_slab(slab, scene.objects, taken)
            detections, objects, outcomes = (fetch(column, count) for column in columns)
            matches.append(Matches(detections, objects, outcomes.reshape(-1, 1, 1)))
    return matches


@step
def _match_slab(
    slab: Slab, truth: GroundTruth, taken: Tensor | None
) -> tuple[tuple[Tensor, ...], int, Tensor | None]:
    """``taken`` flags the objects that the detections of earlier slabs have claimed."""
    edges = slab.edges()
    by_detection = Groups(edges.detections, slab.most_edges, adjacent=True)
    claimed = or_padding(edges.objects, edges.highest(by_detection, among=edges.objects >= 0))  # (E,)

    order = stable_order(claimed)  # by object, and then by rank
    detections, claimed = edges.detections.take(order), claimed.take(order)
    first = differs_from(claimed, -1)
    wins = first if taken is None else first > taken.take(claimed)
    outcomes = wins.maximum(truth.ignored.take(claimed) * IGNORED) * (claimed >= 0)

    kept, count = where_true(outcomes > 0)
    columns = detections.take(kept), claimed.take(kept), outcomes.take(kept).astype(np.uint8)
    if slab.is_last:
        return columns, read(count), None
    now_taken = scatter(first, or_padding(claimed, first), len(truth.ignored))  # (G,)
    return columns, read(count), now_taken if taken is None else taken.maximum(now_taken)
