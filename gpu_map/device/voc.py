"""VOC matching: each detection claims the object that it overlaps most, and the best claim wins."""

from __future__ import annotations

from typing import Iterator

from ..protocol import VOCRules
from ..records import IGNORED
from .edges import find_edges
from .runtime import nd
from .scene import Matches, Scene
from .segments import first_in_segment, stable_order, where_true


def match(scene: Scene, rules: VOCRules) -> Iterator[Matches]:
    """The true positives, and the detections that a difficult box excuses."""
    slabs = find_edges(scene, rules, rules.iou_threshold, strict=rules.strict_threshold)
    claims = [edges.best_of_each(edges.detections) for edges in slabs]
    if not claims:
        return
    detections = nd.concat(*(claim.detections for claim in claims), dim=0)  # best score first
    objects = nd.concat(*(claim.objects for claim in claims), dim=0)

    order = stable_order(objects)
    detections, objects = detections.take(order), objects.take(order)
    difficult = scene.objects.excused.take(objects)
    outcomes = nd.where(difficult, difficult * IGNORED, first_in_segment(objects))
    kept = where_true(outcomes > 0)
    yield Matches(detections.take(kept), objects.take(kept), outcomes.take(kept).reshape((-1, 1, 1)))
