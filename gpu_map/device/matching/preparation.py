"""From checked rows to what a matcher needs: detections in rank order, and objects with their zones."""

from __future__ import annotations

import numpy as np

from ...structures.boxes import to_corners
from ...structures.rules import Rules
from ..intake.checks import CheckedSide
from ..ops.graph import Task, graph, host_int, trim
from ..ops.segments import differs_from, flatnonzero, stable_order
from ..ops.sizes import power_of_two
from ..ops.tensor import Tensor, column_stack, full, scatter
from ..tables import ChunkSide, GroundTruth, RankedDetections, Rows, take_or_pad
from .area_ranges import AreaRangeCodes
from .ranking import best_first, in_order


def with_shapes(
    side: ChunkSide | None, box_format: str, first_runs: np.ndarray | None, rules: Rules
) -> Task[ChunkSide | None]:
    """In the similarity's terms, which plain corners are already."""
    if side is None or (box_format == "xyxy" and side.rows.details is None):
        return side
    return side._replace(rows=(yield from _with_shapes(side.rows, box_format, first_runs, rules)))


def ranked_detections(
    preds: ChunkSide, checked: CheckedSide, rules: Rules
) -> Task[tuple[RankedDetections, int]]:
    """The detections that take part, and how many they are."""
    num_groups = power_of_two(checked.highest_class + 2)  # the last is the padding
    for exact in (not checked.all_finite, True):
        ranked, is_sorted = yield from _rank(preds.rows, num_groups, exact)
        if exact or is_sorted:
            break
    if rules.det_limit is None or preds.most <= rules.det_limit:
        return ranked, preds.count
    kept, count = yield from _within_cap(ranked, rules.det_limit)
    return (yield from _take(ranked, trim(kept, count))), count


def ground_truth(labels: Rows, rules: Rules) -> GroundTruth:
    if labels.flags is None or not rules.ignores_crowd_or_difficult:
        ignored = full(labels.images.shape, 0, np.int32)
    else:
        ignored = (labels.flags > 0).astype(np.int32)
    areas = rules.similarity().areas(labels.geometry) if labels.areas is None else labels.areas
    range_codes = AreaRangeCodes(rules).of(areas) * (1 - ignored)
    return GroundTruth(labels.images, labels.classes.astype(np.int32), labels.geometry, ignored, range_codes)


def image_and_class(table: RankedDetections | GroundTruth) -> Tensor:
    """(n,) both in one int32, the class in its low 16 bits."""
    return table.images * 2**16 + table.classes


@graph
def _with_shapes(rows: Rows, box_format: str, first_runs: Tensor | None, rules: Rules) -> Rows:
    if box_format != "xyxy" and rows.geometry is not None:
        boxes = rows.geometry.astype(np.float64)
        rows = rows._replace(
            geometry=column_stack(*to_corners([boxes.column(at) for at in range(4)], box_format))
        )
    return rules.similarity().completed(rows, first_runs)._replace(details=None)


@graph
def _rank(preds: Rows, num_groups: int, exact: bool) -> tuple[RankedDetections, int]:
    assert preds.scores is not None
    classes = preds.classes.astype(np.int32)
    order = best_first(classes + (classes < 0) * num_groups, preds.scores, num_groups, exact)
    ranked = RankedDetections(
        *(column.take(order) for column in (preds.images, classes, preds.scores, preds.geometry))
    )
    return ranked, host_int(in_order(ranked.classes, ranked.scores))


@graph
def _within_cap(ranked: RankedDetections, cap: int) -> tuple[Tensor, int]:
    groups = image_and_class(ranked)
    order = stable_order(groups)
    # A detection is past the cap if the one that many places before it has the same image and class.
    within = scatter(differs_from(groups.take(order), -cap), order, len(order))
    kept, count = flatnonzero(within * (ranked.images >= 0))
    return kept, host_int(count)


_take = graph(take_or_pad)
