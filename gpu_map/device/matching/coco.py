"""COCO matching: in score order, each detection takes the best object that is still free.

Taking turns would be a loop over detections. But a detection need not wait for its turn if no earlier
one could still take its choice. So matching goes in rounds: all such detections take their choice at
once, and the edges that this rules out are closed. In each lane the first detection with an open edge
always takes its choice, so the rounds end, and in the result of taking turns.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...records import IGNORED, TRUE_POSITIVE, Matches
from ...structures.rules import Rules
from ..ops.graph import Task, graph, host_int, trim
from ..ops.segments import Segments, cumsum, differs_from, flatnonzero, or_padding
from ..ops.sizes import power_of_two
from ..ops.tensor import Tensor, arange, full, scatter, where
from ..ops.transfer import fetch
from ..tables import GroundTruth, MatchInput
from . import settings
from .pairs import EdgeRule, Edges, PairBlock, find_edges
from .ranking import best_first, in_order

# The first round settles most edges. The rest are then gathered, and again after this many more.
_LATER_ROUNDS_A_STEP = 3


class _GreedyState(NamedTuple):
    """Edges by detection and then by its preference, with (E, W) sets of lanes."""

    detections: Tensor  # (E,)
    objects: Tensor  # (E,)
    gt_keys: Tensor  # (E,) the object, or for a crowd, which is never used up, a number of the edge's own
    counted: Tensor  # where the object counts
    open: Tensor  # where the edge could still become a match
    won: Tensor  # where it has


def match(match_input: MatchInput) -> Task[list[Matches]]:
    """The edges that win in some lane."""
    rules, max_dets_per_gt = match_input.rules, power_of_two(match_input.most_detections)
    matches, taken = [], None
    for finding in (yield from find_edges(match_input, EdgeRule(min(rules.matching_thresholds)))):
        block = yield from finding
        if block is None:
            continue
        for exact in (False, True):
            state, is_sorted = yield from _begin(block, match_input.objects, taken, exact, rules)
            if is_sorted:
                break
        state, still_open, count = yield from _rounds(state, None, block.most_edges, max_dets_per_gt)
        while count:
            undecided = trim(still_open, power_of_two(count))
            state, still_open, count = yield from _rounds(state, undecided, block.most_edges, max_dets_per_gt)
        columns, count = yield from _winners(state)
        if count:
            detections, objects, won, hits = (fetch(column, count) for column in columns)
            outcomes = (
                settings.unpack(hits, rules) * TRUE_POSITIVE + settings.unpack(won ^ hits, rules) * IGNORED
            )
            matches.append(Matches(detections, objects, outcomes))
        if not block.is_last:
            taken = yield from _used_up(state, match_input.objects, taken, max_dets_per_gt)
    return matches


def _round(open_: Tensor, counted: Tensor, by_detection: Segments, by_gt: Segments) -> tuple[Tensor, Tensor]:
    """The lanes that each edge wins in this round, and those that stay open."""
    # A detection takes an ignored object only if none that counts is free.
    counting = open_ & counted
    choices = by_detection.first(counting | open_.without(by_detection.any(counting)))
    wins = choices.without(by_gt.any_earlier(open_))
    return wins, open_.without(by_detection.any(wins) | by_gt.any_earlier(wins))


@graph
def _begin(
    block: PairBlock, truth: GroundTruth, taken: Tensor | None, exact: bool, rules: Rules
) -> tuple[_GreedyState, int]:
    """``taken`` holds the lanes in which the detections of earlier slabs have used up each object."""
    edges, is_sorted = _by_preference(block.edges(), exact)
    crowds = truth.ignored.take(edges.objects) * int(rules.ignored_gts_are_reusable)
    gt_keys = where(crowds, arange(len(crowds)) + len(truth.ignored), edges.objects)
    open_ = settings.passed_by(edges.ious, rules)
    if taken is not None:
        open_ = open_.without(taken.take(edges.objects))
    counted = settings.counted_in(truth.range_codes.take(edges.objects), rules)
    return _GreedyState(
        edges.detections, edges.objects, gt_keys, counted, open_, full(open_.shape, 0, np.int64)
    ), host_int(is_sorted)


def _by_preference(edges: Edges, exact: bool) -> tuple[Edges, Tensor]:
    """Each detection's edges by falling IoU, the last object first among equals."""
    count = len(edges.ious)
    backwards = (count - 1) - arange(count)
    groups = cumsum(differs_from(edges.detections, -1))  # 1 to count
    order = backwards.take(best_first(groups.take(backwards), edges.ious.take(backwards), count + 1, exact))
    edges = Edges(*(column.take(order) for column in edges))
    return edges, in_order(edges.detections, edges.ious)


@graph
def _rounds(
    state: _GreedyState, undecided: Tensor | None, most_edges: int, max_dets_per_gt: int
) -> tuple[_GreedyState, Tensor, int]:
    """Hold some rounds among the edges at ``undecided``, or among all."""
    some = state if undecided is None else _GreedyState(*(column.take(undecided) for column in state))
    detections, gt_keys, open_ = some.detections, some.gt_keys, some.open
    if undecided is not None:
        real = undecided >= 0
        detections, gt_keys, open_ = (
            or_padding(detections, real),
            or_padding(gt_keys, real),
            where(real, open_, 0),
        )
    by_detection, by_gt = Segments(detections, most_edges, adjacent=True), Segments(gt_keys, max_dets_per_gt)
    won = full(open_.shape, 0, np.int64)
    for _ in range(1 if undecided is None else _LATER_ROUNDS_A_STEP):
        wins, open_ = _round(open_, some.counted, by_detection, by_gt)
        won = won | wins
    if undecided is not None:
        won, open_ = (scatter(bits, undecided, len(state.won)) for bits in (won, open_))
    still_open, count = flatnonzero(settings.any_lane(open_))
    return state._replace(open=open_, won=state.won | won), still_open, host_int(count)


@graph
def _winners(state: _GreedyState) -> tuple[tuple[Tensor, ...], int]:
    """The edges that won in some lane, those lanes, and those among them in which the object counts."""
    winners, count = flatnonzero(settings.any_lane(state.won))
    columns = state.detections, state.objects, state.won, state.won & state.counted
    return tuple(column.take(winners) for column in columns), host_int(count)


@graph
def _used_up(state: _GreedyState, truth: GroundTruth, taken: Tensor | None, max_dets_per_gt: int) -> Tensor:
    """(G, W) the lanes in which each object is taken, after this slab too."""
    objects = or_padding(state.objects, state.gt_keys == state.objects)  # no crowds
    by_object = Segments(objects, max_dets_per_gt)
    once = or_padding(objects, by_object.first(objects >= 0))
    now_taken = scatter(by_object.any(state.won), once, len(truth.ignored))
    return now_taken if taken is None else taken | now_taken
