"""A small vocabulary for flat arrays: selections, scans, sorts and groups.

Indices, counts and 0/1 flags are all float64. They are then exact up to 2**53 and mix without casts.
"""

from __future__ import annotations

from typing import Iterator

import numpy as np

from .runtime import Context, NDArray, nd
from .transfer import read_counts, upload

# A GPU gives each lane of a cumsum one thread, so long scans go in blocks.
SCAN_BLOCK = 1024

# Nearly every step counts from zero, so each context keeps one such array, of 16 MB at most.
_MOST_KEPT_POSITIONS = 2**21
_kept_positions: dict[Context, NDArray] = {}


def positions(count: int, ctx: Context) -> NDArray:
    """0, 1, ..., count - 1. Never write to it."""
    if count > _MOST_KEPT_POSITIONS:
        return nd.arange(count, ctx=ctx, dtype="float64")
    kept = _kept_positions.get(ctx)
    if kept is None or len(kept) < count:
        # An upload is finished when it returns. An op could still be held by this thread, or fail.
        kept = _kept_positions[ctx] = upload(np.arange(1 << (count - 1).bit_length(), dtype=np.float64), ctx)
    return kept[:count]


def where_true(flags: NDArray) -> NDArray:
    """The positions of the ones among 0/1 flags; may be empty. This waits for their count."""
    return nd.contrib.boolean_mask(positions(len(flags), flags.context), flags)


def scatter(values: NDArray, at: NDArray, size: int) -> NDArray:
    """Zeros, with ``values`` at positions that must be distinct and below ``size``."""
    return nd.scatter_nd(values, at.reshape((1, -1)), shape=(size,))


def flags_at(at: NDArray, size: int) -> NDArray:
    """The reverse of `where_true`."""
    return scatter(nd.ones_like(at), at, size)


def running_total(values: NDArray) -> NDArray:
    """The inclusive cumulative sum down axis 0."""
    length, *rest = values.shape
    if length <= SCAN_BLOCK:
        return nd.cumsum(values, axis=0)
    blocks = -(-length // SCAN_BLOCK)
    padded = nd.zeros((blocks * SCAN_BLOCK, *rest), ctx=values.context, dtype=values.dtype)
    values.copyto(padded[:length])
    within = nd.cumsum(padded.reshape((blocks, SCAN_BLOCK, *rest)), axis=1)
    totals = nd.slice_axis(within, axis=1, begin=SCAN_BLOCK - 1, end=SCAN_BLOCK)  # (blocks, 1, ...)
    return (within + (running_total(totals) - totals)).reshape(padded.shape)[:length]


def boundaries(keys: NDArray) -> NDArray:
    """(n + 1,) flags: 1 at both ends, and between neighbours that differ."""
    flags = nd.ones(len(keys) + 1, ctx=keys.context, dtype="float64")
    if len(keys) > 1:
        nd.broadcast_not_equal(keys[1:], keys[:-1], out=flags[1:-1])
    return flags


def first_in_segment(keys: NDArray) -> NDArray:
    """Flags the first of each run of equal keys."""
    return boundaries(keys)[:-1]


def segment_starts(keys: NDArray) -> NDArray:
    """Where each run of equal keys begins."""
    return where_true(first_in_segment(keys))


def start_of_own_segment(keys: NDArray) -> NDArray:
    """For each element, where its run of equal keys begins."""
    first = first_in_segment(keys)
    return where_true(first).take(running_total(first) - 1)


def order_of(keys: NDArray) -> NDArray:
    """The positions that sort ``keys``. Equal keys come in any order."""
    return nd.argsort(keys, dtype="float64")


def sorted_with_order(keys: NDArray) -> tuple[NDArray, NDArray]:
    """The sorted keys, and `order_of` them."""
    return tuple(nd.topk(keys, k=len(keys), ret_typ="both", is_ascend=True, dtype="float64"))


def stable_order(keys: NDArray) -> NDArray:
    """The positions that sort whole numbers, equal ones staying in order."""
    return order_of(keys * len(keys) + positions(len(keys), keys.context))


def inverse(order: NDArray) -> NDArray:
    """Where each position stands in a permutation."""
    return scatter(positions(len(order), order.context), order, len(order))


def owners(starts: NDArray, total: int) -> NDArray:
    """For each of ``total`` positions, its segment. ``starts`` rise strictly from 0."""
    return running_total(flags_at(starts, total)) - 1


def slabs(starts: NDArray, total: int, limit: int) -> Iterator[tuple[slice, slice]]:
    """Cut ``total`` positions between segments, about ``limit`` apart. Yields segments and positions."""
    segments, offsets = [0], [0]
    if total > limit:
        cuts = segment_starts(nd.floor(starts / limit))
        counts = read_counts(cuts, starts.take(cuts))
        segments, offsets = counts[: len(cuts)], counts[len(cuts) :]
    yield from zip(
        map(slice, segments, [*segments[1:], len(starts)]), map(slice, offsets, [*offsets[1:], total])
    )


class Groups:
    """Elements grouped by a whole-number key. Within a group they keep their order.

    Attributes
    ----------
    place, first : (n,)
        With the groups laid end to end, where each element stands, and where its group begins.
    """

    def __init__(self, keys: NDArray) -> None:
        self._order = stable_order(keys)
        self.place = inverse(self._order)
        self.first = start_of_own_segment(keys.take(self._order)).take(self.place)

    def sum_before(self, values: NDArray) -> NDArray:
        """For each element, the sum over the earlier ones of its group."""
        grouped = values.take(self._order)
        before = running_total(grouped) - grouped
        return before.take(self.place) - before.take(self.first)
