"""The exact order by group and score, from a sort that takes one key and is not stable."""

from __future__ import annotations

from .runtime import NDArray, nd
from .segments import (
    boundaries,
    first_in_segment,
    order_of,
    running_total,
    scatter,
    sorted_with_order,
    stable_order,
    where_true,
)

# The rough key tells scores apart up to this size. Larger ones tie in it, and are settled afterwards.
_SCORE_REACH = 1024


def best_first(groups: NDArray, scores: NDArray) -> NDArray:
    """The positions ordered by group, then falling score with NaN last, then position.

    One sort on a rough key, which may round two scores together but never swaps them, places nearly
    everything. Only what ties in it is sorted again.
    """
    known = scores == scores
    bounded = nd.clip(scores, -_SCORE_REACH, _SCORE_REACH)
    rough = groups * (4 * _SCORE_REACH) - nd.where(known, bounded, known - 2 * _SCORE_REACH)
    rough, order = sorted_with_order(rough)
    edges = boundaries(rough)
    tied_at = where_true(edges[:-1] * edges[1:] == 0)
    if not len(tied_at):
        return order
    tied = order.take(tied_at)
    settled = _exact_order(tied, groups.take(tied), scores.take(tied), len(order))
    return order + scatter(settled - tied, tied_at, len(order))


def _exact_order(members: NDArray, groups: NDArray, scores: NDArray, count: int) -> NDArray:
    """``members``, which are positions below ``count``, sorted as `best_first` promises."""
    unknown = scores != scores
    falling = nd.where(unknown, unknown, nd.negative(scores))
    falling, order = sorted_with_order(falling)
    levels = running_total(first_in_segment(falling))
    order = order.take(order_of(levels * count + members.take(order)))
    order = order.take(stable_order((groups * 2 + unknown).take(order)))
    return members.take(order)
