"""COCO matching: in score order, each detection takes the best object that is still free.

Taking turns would be a loop over detections. But a detection need not wait for its turn if no earlier
one could still take its choice. So matching goes in rounds: all such detections take their choice at
once, and the edges that this rules out are closed. In each lane the first detection with an open edge
always takes its choice, so the rounds end, and in the result of taking turns.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...protocol import Rules
from ...records import IGNORED, TRUE_POSITIVE, Matches
from ..edges import EdgeRule, Edges, Slab, find_edges
from ..ranking import best_first, in_order
from ..scene import GroundTruth, Scene
from ..segments import Groups, differs_from, or_padding, running_total, where_true
from ..sizes import power_of_two
from ..steps import Steps, head, read, step
from ..tensor import Tensor, full, positions, scatter, where
from ..transfer import fetch
from . import lanes

# The first round settles most edges. The rest are then gathered, and again after this many more.
_LATER_ROUNDS_A_STEP = 3


class _Contest(NamedTuple):
    """Edges by detection and then by its preference, with (E, W) sets of lanes."""

    detections: Tensor  # (E,)
    objects: Tensor  # (E,)
    prizes: Tensor  # (E,) the object, or for a crowd, which is never used up, a number of the edge's own
    counted: Tensor  # where the object counts
    open: Tensor  # where the edge could still become a match
    won: Tensor  # where it has


def match(scene: Scene) -> Steps[list[Matches]]:
    """The edges that win in some lane."""
    rules, most_rivals = scene.rules, power_of_two(scene.most_detections)
    matches, taken = [], None
    for finding in (yield from find_edges(scene, EdgeRule(min(rules.matching_thresholds)))):
        slab = yield from finding
        if slab is None:
            continue
        for exact in (False, True):
            contest, is_sorted = yield from _begin(slab, scene.objects, taken, exact, rules)
            if is_sorted:
                break
        contest, still_open, count = yield from _rounds(contest, None, slab.most_edges, most_rivals)
        while count:
            undecided = head(still_open, power_of_two(count))
            contest, still_open, count = yield from _rounds(contest, undecided, slab.most_edges, most_rivals)
        columns, count = yield from _winners(contest)
        if count:
            detections, objects, won, hits = (fetch(column, count) for column in columns)
            outcomes = lanes.unpack(hits, rules) * TRUE_POSITIVE + lanes.unpack(won ^ hits, rules) * IGNORED
            matches.append(Matches(detections, objects, outcomes))
        if not slab.is_last:
            taken = yield from _used_up(contest, scene.objects, taken, most_rivals)
    return matches


def _round(open_: Tensor, counted: Tensor, by_detection: Groups, by_prize: Groups) -> tuple[Tensor, Tensor]:
    """The lanes that each edge wins in this round, and those that stay open."""
    # A detection takes an ignored object only if none that counts is free.
    counting = open_ & counted
    choices = by_detection.first(counting | open_.without(by_detection.any(counting)))
    wins = choices.without(by_prize.any_earlier(open_))
    return wins, open_.without(by_detection.any(wins) | by_prize.any_earlier(wins))


@step
def _begin(
    slab: Slab, truth: GroundTruth, taken: Tensor | None, exact: bool, rules: Rules
) -> tuple[_Contest, int]:
    """``taken`` holds the lanes in which the detections of earlier slabs have used up each object."""
    edges, is_sorted = _by_preference(slab.edges(), exact)
    crowds = truth.ignored.take(edges.objects) * int(rules.has_crowds)
    prizes = where(crowds, positions(len(crowds)) + len(truth.ignored), edges.objects)
    open_ = lanes.passed_by(edges.ious, rules)
    if taken is not None:
        open_ = open_.without(taken.take(edges.objects))
    counted = lanes.counted_in(truth.zones.take(edges.objects), rules)
    return _Contest(
        edges.detections, edges.objects, prizes, counted, open_, full(open_.shape, 0, np.int64)
    ), read(is_sorted)


def _by_preference(edges: Edges, exact: bool) -> tuple[Edges, Tensor]:
    """Each detection's edges by falling IoU, the last object first among equals."""
    count = len(edges.ious)
    backwards = (count - 1) - positions(count)
    groups = running_total(differs_from(edges.detections, -1))  # 1 to count
    order = backwards.take(best_first(groups.take(backwards), edges.ious.take(backwards), count + 1, exact))
    edges = Edges(*(column.take(order) for column in edges))
    return edges, in_order(edges.detections, edges.ious)


@step
def _rounds(
    contest: _Contest, undecided: Tensor | None, most_edges: int, most_rivals: int
) -> tuple[_Contest, Tensor, int]:
    """Hold some rounds among the edges at ``undecided``, or among all."""
    some = contest if undecided is None else _Contest(*(column.take(undecided) for column in contest))
    detections, prizes, open_ = some.detections, some.prizes, some.open
    if undecided is not None:
        real = undecided >= 0
        detections, prizes, open_ = (
            or_padding(detections, real),
            or_padding(prizes, real),
            where(real, open_, 0),
        )
    by_detection, by_prize = Groups(detections, most_edges, adjacent=True), Groups(prizes, most_rivals)
    won = full(open_.shape, 0, np.int64)
    for _ in range(1 if undecided is None else _LATER_ROUNDS_A_STEP):
        wins, open_ = _round(open_, some.counted, by_detection, by_prize)
        won = won | wins
    if undecided is not None:
        won, open_ = (scatter(bits, undecided, len(contest.won)) for bits in (won, open_))
    still_open, count = where_true(lanes.any_lane(open_))
    return contest._replace(open=open_, won=contest.won | won), still_open, read(count)


@step
def _winners(contest: _Contest) -> tuple[tuple[Tensor, ...], int]:
    """The edges that won in some lane, those lanes, and those among them in which the object counts."""
    winners, count = where_true(lanes.any_lane(contest.won))
    columns = contest.detections, contest.objects, contest.won, contest.won & contest.counted
    return tuple(column.take(winners) for column in columns), read(count)


@step
def _used_up(contest: _Contest, truth: GroundTruth, taken: Tensor | None, most_rivals: int) -> Tensor:
    """(G, W) the lanes in which each object is taken, after this slab too."""
    objects = or_padding(contest.objects, contest.prizes == contest.objects)  # no crowds
    by_object = Groups(objects, most_rivals)
    once = or_padding(objects, by_object.first(objects >= 0))
    now_taken = scatter(by_object.any(contest.won), once, len(truth.ignored))
    return now_taken if taken is None else taken | now_taken
