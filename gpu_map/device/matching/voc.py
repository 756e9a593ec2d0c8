"""VOC matching: each detection claims the object that it overlaps most, and the first claim wins."""

from __future__ import annotations

import numpy as np

from ...records import IGNORED, Matches
from ..ops.graph import Task, graph, host_int
from ..ops.segments import Segments, differs_from, flatnonzero, or_padding, stable_order
from ..ops.tensor import Tensor, scatter
from ..ops.transfer import fetch
from ..tables import GroundTruth, MatchInput
from .pairs import EdgeRule, PairBlock, find_edges


def match(match_input: MatchInput) -> Task[list[Matches]]:
    """The true positives, and the detections that claim a difficult box."""
    rule = EdgeRule(match_input.rules.iou_thresholds[0], match_input.rules.strict_threshold)
    matches, taken = [], None
    for finding in (yield from find_edges(match_input, rule)):
        block = yield from finding
        if block is not None:
            columns, count, taken = yield from _match_slab(block, match_input.objects, taken)
            detections, objects, outcomes = (fetch(column, count) for column in columns)
            matches.append(Matches(detections, objects, outcomes.reshape(-1, 1, 1)))
    return matches


@graph
def _match_slab(
    block: PairBlock, truth: GroundTruth, taken: Tensor | None
) -> tuple[tuple[Tensor, ...], int, Tensor | None]:
    """``taken`` flags the objects that the detections of earlier slabs have claimed."""
    edges = block.edges()
    by_detection = Segments(edges.detections, block.most_edges, adjacent=True)
    claimed = or_padding(edges.objects, edges.highest(by_detection, among=edges.objects >= 0))  # (E,)

    order = stable_order(claimed)  # by object, and then by rank
    detections, claimed = edges.detections.take(order), claimed.take(order)
    first = differs_from(claimed, -1)
    wins = first if taken is None else first > taken.take(claimed)
    outcomes = wins.maximum(truth.ignored.take(claimed) * IGNORED) * (claimed >= 0)

    kept, count = flatnonzero(outcomes > 0)
    columns = detections.take(kept), claimed.take(kept), outcomes.take(kept).astype(np.uint8)
    if block.is_last:
        return columns, host_int(count), None
    now_taken = scatter(first, or_padding(claimed, first), len(truth.ignored))  # (G,)
    return columns, host_int(count), now_taken if taken is None else taken.maximum(now_taken)
