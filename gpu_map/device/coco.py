"""COCO matching: the greedy result for every range and threshold, with no loop over detections.

A lane is one area range with one IoU threshold. Lanes are matched independently, side by side.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

from ..protocol import COCORules
from ..records import IGNORED
from .edges import Edges, find_edges
from .ranking import best_first
from .runtime import NDArray, nd
from .scene import Matches, Objects, Rows, Scene
from .segments import (
    Groups,
    flags_at,
    order_of,
    positions,
    running_total,
    scatter,
    segment_starts,
    slabs,
    stable_order,
    start_of_own_segment,
    where_true,
)
from .transfer import constant

_HIGHEST_THRESHOLD = 1 - 1e-10


def within_ranges(areas: NDArray, rules: COCORules) -> NDArray:
    """(n, A) flags; both ends of a range are inside it."""
    _, lows, highs = zip(*rules.area_ranges)
    low, high = (constant(ends, areas.context).reshape((1, -1)) for ends in (lows, highs))
    areas = areas.reshape((-1, 1))
    return (areas >= low) * (areas <= high)


def within_cap(preds: Rows, order: NDArray, cap: int) -> NDArray:
    """The ranked ``order`` without the detections past the cap of their image and class."""
    images = preds.images
    # Images ascend, so this finds any that has more detections than the cap in all.
    if len(images) <= cap or not len(where_true(images[cap:] == images[:-cap])):
        return order
    groups = Groups(preds.image_and_class().take(order))
    return order.take(where_true(groups.place - groups.first < cap))


def match(scene: Scene, rules: COCORules) -> Iterator[Matches]:
    """The edges that win in some lane. Slabs go in rank order, each seeing what the earlier ones took."""
    objects = scene.objects
    ious = tuple(min(iou, _HIGHEST_THRESHOLD) for iou in rules.iou_thresholds)
    thresholds = constant(ious, objects.images.context).reshape((1, -1))  # (1, T)
    taken = matches = None
    for edges in _slabs_by_preference(scene, rules, min(ious)):
        if matches is not None:
            taken = _with_taken(taken, matches, objects)
        matches = _match_slab(edges, thresholds, objects, taken)
        if matches is not None:
            yield matches


def _slabs_by_preference(scene: Scene, rules: COCORules, least_iou: float) -> Iterator[Edges]:
    """Edges by detection, then falling IoU, the last object first among equals."""
    for found in find_edges(scene, rules, least_iou):
        edges = found.reversed()
        edges = edges.take(best_first(edges.detections, edges.ious))
        for _, rows in slabs(segment_starts(edges.detections), len(edges.ious), scene.budget.edges):
            yield edges.part(rows)


def _match_slab(edges: Edges, thresholds: NDArray, objects: Objects, taken: NDArray | None) -> Matches | None:
    count, ctx = len(edges.ious), edges.ious.context
    # A crowd is never used up, so each edge to one gets a box of its own.
    own_box = positions(count, ctx) + len(objects.classes)
    boxes = Groups(nd.where(objects.excused.take(edges.objects), own_box, edges.objects))
    suitors = start_of_own_segment(edges.detections)  # (E,)
    counted = objects.counted.take(edges.objects)  # (E, A)
    free = None if taken is None else taken.take(edges.objects) == 0  # (E, A, T)

    # Where no suitor of a box has another choice, the best-ranked one wins, whatever the range.
    passes = edges.ious.reshape((-1, 1)) >= thresholds  # (E, T)
    contested = _contested_up_to(edges, suitors, boxes.first).reshape((-1, 1)) >= thresholds  # (E, T)
    wins = ((passes - contested) > boxes.sum_before(passes)).expand_dims(1)  # (E, 1, T)
    if free is not None:
        wins = wins * free  # (E, A, T)
    has_won = nd.sum(wins, axis=(1, 2))  # (E,)

    lanes = counted.shape[1] * thresholds.shape[1]
    bids = _bids(contested, suitors, boxes.first, counted, free)
    if bids is not None:
        accepted = nd.sort(_hold_rounds(bids, count * lanes))  # flat positions in (E, A, T)
        edge = nd.floor(accepted / lanes)
        has_won = has_won + flags_at(edge.take(segment_starts(edge)), count)

    has_won = has_won > 0
    winners = where_true(has_won)  # (K,)
    if not len(winners):
        return None
    worth = (IGNORED - counted.take(winners)).expand_dims(2)  # (K, A, 1) TRUE_POSITIVE where the box counts
    outcomes = wins.take(winners) * worth  # (K, A, T)
    if bids is not None:
        at = accepted + (running_total(has_won).take(edge) - 1 - edge) * lanes  # flat positions in (K, A, T)
        values = worth.reshape((-1,)).take(nd.floor(at / thresholds.shape[1]))
        outcomes = outcomes + scatter(values, at, outcomes.size).reshape(outcomes.shape)
    return Matches(edges.detections.take(winners), edges.objects.take(winners), outcomes)


def _contested_up_to(edges: Edges, suitors: NDArray, boxes: NDArray) -> NDArray:
    """(E,) the highest threshold that an edge passes while some suitor of its box has two choices."""
    count = len(suitors)
    second = nd.clip(suitors + 1, 0, count - 1)  # each suitor's second-best edge, if it has one
    torn = where_true((suitors.take(second) == suitors) * (second > suitors))
    if not len(torn):
        return nd.zeros_like(edges.ious)
    choices = edges._replace(objects=boxes, ious=nd.broadcast_minimum(edges.ious, edges.ious.take(second)))
    choices = choices.take(torn)
    highest = choices.best_of_each(choices.objects)
    return nd.broadcast_minimum(edges.ious, scatter(highest.ious, highest.objects, count).take(boxes))


class _Bids(NamedTuple):
    """Contested edges, once for each lane, ordered by suitor and then by the suitor's preference.

    Suitors and boxes are numbered apart in each lane, below E * A * T. A lower suitor ranks better.
    """

    suitors: NDArray
    boxes: NDArray
    places: NDArray  # flat positions in (E, A, T)

    def take(self, at: NDArray) -> _Bids:
        return _Bids(*(column.take(at) for column in self))


def _bids(
    contested: NDArray, suitors: NDArray, boxes: NDArray, counted: NDArray, free: NDArray | None
) -> _Bids | None:
    """Lay out the (E, T) contested edges in every range in which their box is still free."""
    (count, thresholds), ranges = contested.shape, counted.shape[1]
    chosen = where_true(contested.reshape((-1,)))  # (n,)
    if not len(chosen):
        return None
    edge = nd.floor(chosen / thresholds)  # (n,)
    column = edge.reshape((-1, 1))
    first_lanes = positions(ranges, edge.context).reshape((1, -1)) * thresholds  # (1, A)
    lane = first_lanes + (chosen.reshape((-1, 1)) - column * thresholds)  # (n, A)
    suitor = lane * count + suitors.take(column)  # (n, A)
    box = lane * count + boxes.take(column)  # (n, A)
    # A suitor prefers any box that counts to one that is ignored, and then follows the edges' order.
    preference = (suitor * 2 - counted.take(edge)) * count + column  # (n, A)

    bids = _Bids(*(part.reshape((-1,)) for part in (suitor, box, column * (ranges * thresholds) + lane)))
    preference = preference.reshape((-1,))
    if free is None:
        return bids.take(order_of(preference))
    open_ = where_true(free.reshape((-1,)).take(bids.places))
    return bids.take(open_.take(order_of(preference.take(open_)))) if len(open_) else None


def _hold_rounds(bids: _Bids, size: int) -> NDArray:
    """The places of the bids that greedy matching accepts.

    Each suitor proposes to its preferred box, and each box strikes out every suitor ranked below its
    best proposer. All boxes rank suitors alike, so once no proposal is struck, the result is greedy's.
    """
    while True:
        proposals = bids.take(segment_starts(bids.suitors))
        by_box = stable_order(proposals.boxes)
        best = by_box.take(segment_starts(proposals.boxes.take(by_box)))
        if len(best) == len(by_box):
            return proposals.places
        # Counting down from `size` leaves 0, which strikes nobody, for a box without a proposal.
        standing = scatter(size - proposals.suitors.take(best), proposals.boxes.take(best), size)
        bids = bids.take(where_true(size - bids.suitors >= standing.take(bids.boxes)))


def _with_taken(taken: NDArray | None, matches: Matches, objects: Objects) -> NDArray | None:
    """(G, A, T) flags of the objects that are used up, after these matches too."""
    _, ranges, thresholds = matches.outcomes.shape
    lanes, count = ranges * thresholds, len(objects.classes)
    exhaustible = 1 - objects.excused.take(matches.objects)  # (K,) 0 for a crowd
    uses = matches.outcomes.reshape((-1, lanes)) * exhaustible.reshape((-1, 1))  # (K, A * T)
    used = where_true(uses.reshape((-1,)) > 0)
    if not len(used):
        return taken
    row = nd.floor(used / lanes)
    at = used + (matches.objects.take(row) - row) * lanes
    now = flags_at(at, count * lanes).reshape((count, ranges, thresholds))
    return now if taken is None else taken + now
