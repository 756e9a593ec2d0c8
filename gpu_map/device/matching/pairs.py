"""Edges: the pairs of a detection and an object that overlap enough. They are all that a matcher sees."""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np

from ...structures.rules import Rules
from ..ops.graph import Task, graph, host_int, trim
from ..ops.segments import Segments, cumsum, flatnonzero, or_padding, searchsorted, spread
from ..ops.sizes import power_of_two, size_class
from ..ops.tensor import Tensor, arange, where
from ..ops.transfer import fetch, padded
from ..similarity.base import Candidates
from ..tables import GroundTruth, MatchInput, RankedDetections


class Edges(NamedTuple):
    """Ordered by detection. Padding has detection and object -1, and overlap 0."""

    detections: Tensor  # (E,) ranks
    objects: Tensor  # (E,)
    ious: Tensor  # (E,) float64

    def take(self, at: Tensor) -> Edges:
        real = at >= 0
        detections, objects = (or_padding(column.take(at), real) for column in self[:2])
        return Edges(detections, objects, where(real, self.ious.take(at), 0))

    def highest(self, by_detection: Segments, among: Tensor) -> Tensor:
        """(E,) flags: each detection's edge with the highest IoU ``among`` some; the first, if equal."""
        ious = self.ious * among
        return by_detection.first((ious == by_detection.max(ious)).astype(np.int32) * among)


class PairBlock(NamedTuple):
    """The edges of some detections, still among the pairs that they were found in."""

    pairs: Edges
    passed: Tensor  # (E,) positions among the pairs
    most_edges: int  # no detection has more; a power of two
    is_last: bool

    def edges(self) -> Edges:
        """In a step."""
        return self.pairs.take(self.passed)


class EdgeRule(NamedTuple):
    """Which pairs are edges."""

    least_iou: float
    strict: bool = False  # whether the IoU must exceed it
    across_classes: bool = False  # then ignored objects are left out

    def passed_by(self, ious: Tensor) -> Tensor:
        return (ious > self.least_iou if self.strict else ious >= self.least_iou).astype(np.int32)


class _Pairing(NamedTuple):
    """Detections, each with the stretch of the candidates' objects that it meets."""

    detections: Tensor  # (N,)
    starts: Tensor  # (N,)
    lengths: Tensor  # (N,) 0 for padding


def find_edges(match_input: MatchInput, rule: EdgeRule) -> Task[Iterator[Task[PairBlock | None]]]:
    """The edges, in slabs that fit the budget. These follow each other by rank, and split no detection."""
    similarity = match_input.rules.similarity()
    candidates = yield from similarity.candidates(match_input, rule.least_iou, rule.across_classes)
    if candidates is None:
        return iter(())
    pairing, ends, count, longest = yield from _count_pairs(candidates)
    cuts, pair_cuts = [0, len(ends)], [0, count]
    if count > match_input.budget.pairs:
        stride = max(match_input.budget.pairs - longest, longest)
        marks = np.arange(stride, count + stride, stride)
        found = yield from _cut(ends, padded(marks))
        cuts, pair_cuts = ([0, *fetch(column, len(marks)).tolist()] for column in found)

    def block(start: int, stop: int, pairs: int) -> Task[PairBlock | None]:
        some = pairing
        if stop - start < len(ends):
            some = yield from _part(pairing, np.array([start, stop], np.int32), size_class(stop - start))
        edges, passed, count = yield from _overlaps(
            match_input.detections,
            match_input.objects,
            candidates,
            some,
            size_class(pairs),
            rule,
            match_input.rules,
        )
        if count and not similarity.is_exact:
            edges = yield from _take(edges, trim(passed, count))
            ious = yield from similarity.exact_overlaps(match_input, edges.detections, edges.objects)
            edges = edges._replace(ious=ious)
            passed, count = yield from _passing(edges, rule)
        return (
            PairBlock(edges, trim(passed, count), power_of_two(longest), stop == cuts[-1]) if count else None
        )

    return (block(*part) for part in zip(cuts, cuts[1:], np.diff(pair_cuts).tolist()) if part[2])


@graph
def _count_pairs(candidates: Candidates) -> tuple[_Pairing, Tensor, int, int]:
    lists = candidates.lists.take(candidates.detections) * (candidates.detections >= 0)  # (N,)
    starts = candidates.bounds.take(lists - 1)
    lengths = candidates.bounds.take(lists) - starts
    ends = cumsum(lengths, np.int64)
    return (
        _Pairing(candidates.detections, starts, lengths),
        ends,
        host_int(ends[-1:]),
        host_int(lengths.max()),
    )


@graph
def _part(pairing: _Pairing, window: Tensor, size: int) -> _Pairing:
    rows = arange(size) + window[:1]
    detections, starts, lengths = (column.take(rows) for column in pairing)
    return _Pairing(detections, starts, lengths * (rows < window[1:]))


@graph
def _cut(ends: Tensor, marks: Tensor) -> tuple[Tensor, Tensor]:
    """How many detections have all their pairs before each mark, and how many pairs those are."""
    cuts = searchsorted(marks, ends)
    return cuts, ends.take(cuts - 1)


@graph
def _overlaps(
    found: RankedDetections,
    truth: GroundTruth,
    candidates: Candidates,
    pairing: _Pairing,
    size: int,
    rule: EdgeRule,
    rules: Rules,
) -> tuple[Edges, Tensor, int]:
    owners, offsets = spread(pairing.lengths, size)  # (P,)
    detections = pairing.detections.take(owners)
    objects = candidates.objects.take(pairing.starts.take(owners) + offsets)

    crowds = truth.ignored.take(objects) if rules.ignored_overlap_is_ioa else None
    ious = rules.similarity().overlaps(found.geometry.take(detections), truth.geometry.take(objects), crowds)
    passes = rule.passed_by(ious)
    if rule.across_classes:
        passes = passes > truth.ignored.take(objects)
    elif candidates.mixes_classes:
        passes = passes * (found.classes.take(detections) == truth.classes.take(objects))
    passed, count = flatnonzero(passes * (owners >= 0))
    return Edges(detections, objects, ious), passed, host_int(count)


_take = graph(Edges.take)


@graph
def _passing(edges: Edges, rule: EdgeRule) -> tuple[Tensor, int]:
    passed, count = flatnonzero(rule.passed_by(edges.ious) * (edges.objects >= 0))
    return passed, host_int(count)
