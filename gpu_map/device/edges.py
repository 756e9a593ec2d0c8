"""Edges: the pairs of a detection and an object that overlap enough."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from ..protocol import Rules, VOCRules
from .boxes import coco_iou, voc_iou
from .grid import Grid
from .ranking import best_first
from .runtime import NDArray, nd
from .scene import Scene
from .segments import segment_starts, where_true
from .transfer import constant


class Edges(NamedTuple):
    """E > 0 edges."""

    detections: NDArray  # (E,) ranks
    objects: NDArray  # (E,)
    ious: NDArray  # (E,)

    def take(self, at: NDArray) -> Edges:
        return Edges(*(column.take(at) for column in self))

    def part(self, rows: slice) -> Edges:
        return Edges(*(column[rows] for column in self))

    def reversed(self) -> Edges:
        return Edges(*(nd.reverse(column, axis=0) for column in self))

    def best_of_each(self, groups: NDArray) -> Edges:
        """Each group's edge with the highest IoU; the first, if several are equal."""
        order = best_first(groups, self.ious)
        return self.take(order.take(segment_starts(groups.take(order))))


def find_edges(
    scene: Scene, rules: Rules, least_iou: float, *, strict: bool = False, across_classes: bool = False
) -> Iterator[Edges]:
    """The pairs of one image and class whose IoU reaches ``least_iou``, or exceeds it if ``strict``.

    A detection's edges lie in one slab, by object, and slabs follow each other by rank. With
    ``across_classes``, classes may differ and excused objects are left out.
    """
    found, truth = scene.detections, scene.objects
    grid = Grid(scene, least_iou, by_class=not across_classes)
    threshold = constant((least_iou,), truth.images.context)
    for detections, objects in grid.pairs():
        ours, theirs = found.boxes.take(detections), truth.boxes.take(objects)
        if isinstance(rules, VOCRules):
            ious = voc_iou(ours, theirs)
        else:
            ious = coco_iou(ours, theirs, crowds=truth.excused.take(objects))
        passes = ious > threshold if strict else ious >= threshold
        if across_classes:
            passes = passes > truth.excused.take(objects)
        elif not grid.separates_classes:
            passes = passes * (found.classes.take(detections) == truth.classes.take(objects))
        kept = where_true(passes)
        if len(kept):
            yield Edges(found.ranks.take(detections.take(kept)), objects.take(kept), ious.take(kept))
