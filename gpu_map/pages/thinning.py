"""The points that the explorer draws: real operating points, as many as a budget allows.

Axis letters: S curves, P points.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np

from ..scoring.lane import Lane
from ..scoring.scorecard import Scorecard

MOST_POINTS = 500  # on one curve: about one for each pixel
FEWEST_POINTS = 3  # both ends and the best F1, whatever the budget


class Points(NamedTuple):
    """Curves laid end to end, each by falling threshold."""

    lengths: np.ndarray  # (S,) points on each curve
    objects: np.ndarray  # (S,) what its recall divides by
    thresholds: np.ndarray  # (P,)
    hits: np.ndarray  # (P,) true positives that score at least the threshold
    kept: np.ndarray  # (P,) true and false positives that do


class _Ranking(NamedTuple):
    """Detections grouped into curves, best first. NaN scores pass no threshold, and are left out."""

    rows: np.ndarray  # (D,)
    starts: np.ndarray  # (S + 1,)
    scores: np.ndarray  # (D,)
    tie_ends: np.ndarray  # (D,) the last position with the same curve and score


def thinned_curves(card: Scorecard, budget: int) -> Iterator[tuple[Lane, Points]]:
    """For each area range and IoU threshold: the curve pooled over all classes, then each class's."""
    scores = card.records.detections.scores
    rows = np.flatnonzero(~np.isnan(scores))
    pooled = _ranking(scores, rows[np.argsort(-scores[rows], kind="stable")], np.array([0, len(rows)]))
    by_class = _ranking(scores, rows, np.searchsorted(rows, card.class_starts))

    # The lane that opens first is the one most looked at.
    opening = Lane.select(card)
    shares = np.ones(card.records.matches.outcomes.shape[1:])  # (A, T)
    shares[opening.area_index, opening.iou_index] = max(shares.size / 4, 1)
    for (area, iou), share in np.ndenumerate(shares / shares.sum()):
        lane = Lane(card, area, iou)
        objects, allowed = lane.object_counts, int(budget * share)
        whole = _thin(_points(lane, pooled, objects.sum(keepdims=True)), allowed // 10)
        classes = _thin(_points(lane, by_class, objects), allowed - len(whole.hits))
        yield lane, Points(*map(np.concatenate, zip(whole, classes)))


def _ranking(scores: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> _Ranking:
    ranked = scores[rows]
    opens = np.zeros(len(rows) + 1, bool)  # whether a position begins a new score or curve
    opens[1:-1] = ranked[1:] != ranked[:-1]
    opens[starts] = True
    bounds = np.flatnonzero(opens)
    return _Ranking(rows, starts, ranked, np.repeat(bounds[1:] - 1, np.diff(bounds)))


def _points(lane: Lane, ranking: _Ranking, objects: np.ndarray) -> Points:
    """Every threshold that gains recall, and each curve's lowest."""
    hit_at = np.flatnonzero(lane.true_positives[ranking.rows])
    counted_at = np.flatnonzero((lane.true_positives | lane.false_positives)[ranking.rows])
    hits_before, kept_before = (
        np.searchsorted(at, ranking.starts) for at in (hit_at, counted_at)
    )  # (S + 1,)
    lowest = counted_at[kept_before[1:][np.diff(kept_before) > 0] - 1]
    at = np.unique(ranking.tie_ends[np.concatenate([hit_at, lowest])])  # (P,)
    lengths = np.diff(np.searchsorted(at, ranking.starts))
    hits = np.searchsorted(hit_at, at, side="right") - np.repeat(hits_before[:-1], lengths)
    kept = np.searchsorted(counted_at, at, side="right") - np.repeat(kept_before[:-1], lengths)
    return Points(lengths, objects, ranking.scores[at], hits, kept)


def _thin(points: Points, budget: int) -> Points:
    """Keep evenly spaced points of each curve, with both ends, and its best F1."""
    lengths = points.lengths
    allowances = np.arange(FEWEST_POINTS, MOST_POINTS + 1)
    costs = np.minimum(lengths, allowances[:, None]).sum(axis=1)
    allowance = allowances[costs <= budget].max(initial=FEWEST_POINTS)

    starts = np.cumsum(lengths) - lengths  # (S,)
    curves = np.repeat(np.arange(len(lengths)), lengths)  # (P,)
    place, gaps = np.arange(len(curves)) - starts[curves], np.maximum(lengths - 1, 1)[curves]  # (P,)
    chosen = place * (allowance - 2) // gaps != (place - 1) * (allowance - 2) // gaps
    chosen |= lengths[curves] <= allowance
    f1 = 2 * points.hits / (points.kept + points.objects[curves])
    chosen[np.lexsort((-f1, curves))[starts[lengths > 0]]] = True
    return Points(
        np.bincount(curves[chosen], minlength=len(lengths)),
        points.objects,
        points.thresholds[chosen],
        points.hits[chosen],
        points.kept[chosen],
    )
