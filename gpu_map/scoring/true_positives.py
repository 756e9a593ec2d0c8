"""Curves as their true positives alone, which are few and decide AP. All classes are worked at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..records import TRUE_POSITIVE, UNMATCHED, Records
from .precision import hits_needed


@dataclass(frozen=True, eq=False)
class TruePositives:
    """The true positives under one area range: a curve for each IoU threshold and class, best score first."""

    shape: tuple[int, int]  # T, C
    starts: np.ndarray  # (T * C + 1,) where each curve begins, and where the last ends
    precision: np.ndarray  # (H,) at each true positive
    detections: np.ndarray  # (H,) their rows

    @classmethod
    def of(cls, records: Records, class_starts: np.ndarray, area: int, cap: int | None = None) -> TruePositives:
        """``cap`` keeps that many detections in each image and class."""
        rows, in_range = records.matches.detections, records.detections.in_range[:, area]  # (K,), (D,)
        outcomes = np.ascontiguousarray(records.matches.outcomes[:, area].T)  # (T, K)
        if cap is not None and records.detections.ranks is not None:
            kept = records.detections.ranks < cap
            in_range, outcomes = in_range & kept, outcomes * kept[rows]
        shape = len(outcomes), len(class_starts) - 1

        # A detection counts if it is in range. A match changes that: a hit always counts, and others never.
        is_hit, was_counted = outcomes == TRUE_POSITIVE, (outcomes != UNMATCHED) & in_range[rows]  # (T, K)
        events = np.flatnonzero(is_hit | was_counted)  # flat positions in (T, K)
        is_hit, was_counted = is_hit.ravel()[events], was_counted.ravel()[events]
        changes = _totals_before(is_hit.view(np.int8) - was_counted.view(np.int8))
        hits = np.flatnonzero(is_hit)  # (H,) positions among the events

        first_matches = np.searchsorted(rows, class_starts[:-1]) + len(rows) * np.arange(shape[0])[:, None]
        first_events = np.searchsorted(events, first_matches)  # (T, C)
        starts = np.append(np.searchsorted(hits, first_events), len(hits))
        curves = np.repeat(np.arange(len(starts) - 1), np.diff(starts))  # (H,)
        detections = np.tile(rows, shape[0])[events[hits]]
        in_range_before = _totals_before(in_range)
        earlier = in_range_before[class_starts[:-1]] + changes[first_events]  # (T, C), of other curves
        counted = in_range_before[1:][detections] + changes[1:][hits] - earlier.ravel()[curves]
        found = np.arange(1, len(hits) + 1) - starts[curves]
        return cls(shape, starts, found / counted, detections)

    def counts(self, kept: np.ndarray | None = None) -> np.ndarray:
        """(C, T) true positives, or those among them with a flag in the (H,) ``kept``."""
        return (
            np.diff(self.starts if kept is None else _totals_before(kept)[self.starts]).reshape(self.shape).T
        )

    def envelope_at(self, recall_grid: np.ndarray, objects: np.ndarray) -> np.ndarray:
        """(T, n, R) the envelope on a grid that starts at 0, for the n classes with ``objects``."""
        present = objects > 0
        starts, stops = (
            ends.reshape(self.shape)[:, present, None] for ends in (self.starts[:-1], self.starts[1:])
        )
        reached = np.minimum(starts + np.maximum(hits_needed(objects[present], recall_grid) - 1, 0), stops)
        # A class without objects has no hits, so each stretch ends where the next begins.
        best = np.maximum.reduceat(np.append(self.precision, 0), reached.ravel()).reshape(reached.shape)
        best *= reached < stops
        np.maximum.accumulate(best[..., ::-1], axis=2, out=best[..., ::-1])
        return best

    def area_under_envelope(self, objects: np.ndarray) -> np.ndarray:
        """(T, n) for the n classes with ``objects``."""
        places = np.flatnonzero(objects)
        areas = np.empty((self.shape[0], len(places)))
        for threshold, column in np.ndindex(areas.shape):
            curve = threshold * self.shape[1] + places[column]
            precision = self.precision[self.starts[curve] : self.starts[curve + 1]]
            areas[threshold, column] = np.maximum.accumulate(precision[::-1]).sum()
        return areas / objects[places]


def _totals_before(values: np.ndarray) -> np.ndarray:
    """(n + 1,) the sum before each value, and of all."""
    totals = np.zeros(len(values) + 1, np.int32 if len(values) < 2**31 else np.int64)
    np.cumsum(values, out=totals[1:], dtype=totals.dtype)
    return totals
