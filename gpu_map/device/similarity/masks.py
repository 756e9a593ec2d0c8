"""Masks, as runs of pixels, and their IoU.

Boxes and pixel counts bound the IoU, which rules most pairs out. For the rest: the pixels that a run shares
with an object are the object's pixels before the run's stop, less those before its start.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..ops.graph import Task, graph, host_int
from ..ops.segments import bisect, cumsum, runs_in_window, total_between
from ..ops.sizes import power_of_two, size_class
from ..ops.tensor import Tensor, arange, column_stack, full, where
from ..tables import GroundTruth, MatchInput, RankedDetections, Rows
from . import grid
from .base import Candidates, Similarity
from .boxes import BoxIoU

# A shape's columns after its corners. An outline, as it is staged, lacks the size.
_SIZE, _PIXELS, _FIRST_RUN, _RUNS = 4, 5, 6, 7


class MaskIoU(Similarity):
    is_exact = False

    def completed(self, rows: Rows, first_runs: Tensor | None) -> Rows:
        """A detection's size is that of its box, if it comes with one."""
        outlines = rows.details  # (n, 7)
        assert outlines is not None and first_runs is not None
        pixels = outlines.column(4)
        by_box = rows.scores is not None and rows.geometry is not None
        sizes = BoxIoU(self.rules).areas(rows.geometry) if by_box else pixels
        first = outlines.column(5) + first_runs.take(rows.images)
        return rows._replace(
            geometry=column_stack(self.boxes(outlines), sizes, pixels, first, outlines.column(6))
        )

    def candidates(
        self, match_input: MatchInput, least: float, across_classes: bool
    ) -> Task[Candidates | None]:
        return grid.all_pairs(match_input, across_classes)

    def overlaps(self, detections: Tensor, objects: Tensor, crowds: Tensor | None) -> Tensor:
        ours, theirs = detections.T, objects.T  # (8, n)
        sides = (ours[2:4].minimum(theirs[2:4]) - ours[0:2].maximum(theirs[0:2])).maximum(0)  # (2, n)
        most = (sides[0] * sides[1]).minimum(ours[_PIXELS]).minimum(theirs[_PIXELS])
        return _ious(most, ours[_PIXELS], theirs[_PIXELS], crowds)

    def exact_overlaps(self, match_input: MatchInput, detections: Tensor, objects: Tensor) -> Task[Tensor]:
        pairs, before, shared, count, longest = yield from _begin(
            match_input.detections, match_input.objects, detections, objects, match_input.runs[1]
        )
        size = min(size_class(count), match_input.budget.runs)
        for first in range(0, count, size):
            shared = yield from _add_shared(
                shared,
                pairs,
                *match_input.runs,
                before,
                np.array([first]),
                size,
                power_of_two(longest + 1) - 1,
            )
        return (
            yield from _finish(
                shared,
                match_input.detections,
                match_input.objects,
                detections,
                objects,
                self.rules.ignored_overlap_is_ioa,
            )
        )

    def areas(self, geometry: Tensor) -> Tensor:
        return geometry.column(_SIZE)

    def blanked(self, geometry: Tensor, keep: Tensor) -> Tensor:
        return where(keep, geometry, 0)


class _Pairs(NamedTuple):
    """Each pair takes a place for each of its detection's runs. All (n,)."""

    starts: Tensor  # int64, its first place
    lengths: Tensor  # 0 for padding
    our_first: Tensor  # the detection's first run
    their_first: Tensor
    their_last: Tensor


def _ious(shared: Tensor, ours: Tensor, theirs: Tensor, crowds: Tensor | None) -> Tensor:
    union = ours + theirs - shared
    return shared / (union if crowds is None else where(crowds, ours, union))


@graph
def _begin(
    found: RankedDetections, truth: GroundTruth, detections: Tensor, objects: Tensor, their_runs: Tensor
) -> tuple[_Pairs, Tensor, Tensor, int, int]:
    """The pairs, the pixels before each run, zeros, the number of places, and an object's most runs."""
    ours = found.geometry.take(detections).columns(_FIRST_RUN, _RUNS + 1).astype(np.int32).T  # (2, n)
    theirs = truth.geometry.take(objects).columns(_FIRST_RUN, _RUNS + 1).astype(np.int32).T
    lengths = ours[1] * (detections >= 0)
    stops = cumsum(lengths, np.int64)
    pairs = _Pairs(stops - lengths, lengths, ours[0], theirs[0], theirs[0] + theirs[1] - 1)
    pixels = their_runs.column(1) - their_runs.column(0)  # (R,)
    before = cumsum(pixels, np.int64) - pixels
    longest = (theirs[1] * (detections >= 0)).max()
    return pairs, before, full(lengths.shape, 0, np.int64), host_int(stops[-1:]), host_int(longest)


@graph
def _add_shared(
    shared: Tensor,
    pairs: _Pairs,
    our_runs: Tensor,
    their_runs: Tensor,
    before: Tensor,
    first: Tensor,
    size: int,
    span: int,
) -> Tensor:
    """With what each pair shares in the ``size`` places from ``first`` on."""
    starts = (pairs.starts - first).maximum(-(2**30)).minimum(size).astype(np.int32)  # (n,)
    owners = runs_in_window(starts, pairs.lengths > 0, size)  # (size,)
    runs = our_runs.take((pairs.our_first - starts).take(owners) + arange(size))  # (size, 2)
    least, last = pairs.their_first.take(owners), pairs.their_last.take(owners)
    ends = their_runs.reshape(-1)  # (2 R,) starts and stops in turn

    def pixels_before(limits: Tensor) -> Tensor:
        # The first of the object's runs that stops past the limit, or else its last.
        run = bisect(lambda at: ends.take(at.minimum(last) * 2 + 1) <= limits, least, span).minimum(last)
        return before.take(run) + (limits.minimum(ends.take(run * 2 + 1)) - ends.take(run * 2)).maximum(0)

    common = pixels_before(runs.column(1)) - pixels_before(runs.column(0))
    return shared + total_between(common, starts, starts + pairs.lengths)


@graph
def _finish(
    shared: Tensor,
    found: RankedDetections,
    truth: GroundTruth,
    detections: Tensor,
    objects: Tensor,
    has_crowds: bool,
) -> Tensor:
    ours, theirs = (
        found.geometry.column(_PIXELS).take(detections),
        truth.geometry.column(_PIXELS).take(objects),
    )
    return _ious(shared.astype(np.float64), ours, theirs, truth.ignored.take(objects) if has_crowds else None)
