"""Precision, recall and F1 against the score threshold, and the choice of one."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Sequence

import numpy as np

from ..scoring.matching import Matching
from .bootstrap import DRAWS, in_pieces, running_total, weight_batches
from .questions import checked_fraction


class OperatingPoint(NamedTuple):
    """What keeping the detections with ``score >= threshold`` gives on the evaluated images."""

    threshold: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True, eq=False)
class Sweep:
    """Some classes pooled, at each of their S distinct scores. Recall is 0 without ground truth."""

    thresholds: np.ndarray  # (S,) float64, falling
    hits: np.ndarray  # (S,) true positives kept
    counted: np.ndarray  # (S,) true and false positives kept
    objects: int
    rows: np.ndarray  # the pooled detections, best first

    @property
    def precision(self) -> np.ndarray:
        return self.hits / self.counted

    @property
    def recall(self) -> np.ndarray:
        return self.hits / max(self.objects, 1)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.hits / (self.counted + self.objects)

    def point(self, at: int | np.integer) -> OperatingPoint:
        columns = (self.thresholds, self.precision, self.recall, self.f1)
        return OperatingPoint(*(float(column[at]) for column in columns))


def sweep(matching: Matching, places: Sequence[int] | None = None) -> Sweep:
    """Pool the given classes, or all. No threshold keeps a NaN score."""
    places = range(len(matching.card.keys)) if places is None else places
    scores = matching.card.records.detections.scores
    rows = np.concatenate([np.empty(0, np.int64), *map(matching.counted_rows, places)])
    rows = rows[~np.isnan(scores[rows])]
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    ranked = scores[rows].astype(np.float64)
    last_of_score = np.flatnonzero(ranked != np.append(ranked[1:], np.nan))  # (S,)
    hits = np.cumsum(matching.true_positives[rows])[last_of_score]
    objects = int(matching.object_counts[list(places)].sum())
    return Sweep(ranked[last_of_score], hits, last_of_score + 1, objects, rows)


def operating_point(
    matching: Matching,
    places: Sequence[int],
    precision: float | None = None,
    recall: float | None = None,
    confidence: float | None = None,
    seed: int = 0,
) -> OperatingPoint:
    """The best F1, the most recall at a precision, or the best precision at a recall."""
    if precision is not None and recall is not None:
        raise ValueError(f"give one target, precision or recall; got both ({precision!r} and {recall!r})")
    if confidence is not None:
        confidence = checked_fraction(confidence, "confidence", allow_one=False)
        if precision is None:
            raise ValueError("confidence bounds the precision, so it needs a target such as precision=0.9")
    pooled = sweep(matching, places)
    if not pooled.objects:
        raise ValueError("no threshold can be chosen: these classes have no ground truth that counts")
    if not len(pooled.thresholds):
        raise ValueError("no threshold can be chosen: these classes have no scored detections that count")
    if precision is not None:
        target = checked_fraction(precision, "precision", allow_one=True)
        return _for_precision(matching, pooled, target, confidence, seed)
    if recall is not None:
        return _for_recall(pooled, checked_fraction(recall, "recall", allow_one=True))
    return pooled.point(pooled.f1.argmax())


def _for_recall(pooled: Sweep, target: float) -> OperatingPoint:
    enough = np.flatnonzero(pooled.recall >= target)
    if not len(enough):
        raise ValueError(_unreachable(f"recall {target}", pooled.recall, pooled.thresholds))
    precision = pooled.precision[enough]
    return pooled.point(enough[precision == precision.max()][-1])


def _for_precision(
    matching: Matching, pooled: Sweep, target: float, confidence: float | None, seed: int
) -> OperatingPoint:
    # Lowering the threshold is worth it only where that finds another object.
    steps = np.flatnonzero(np.diff(pooled.hits, prepend=-1))
    hopeful = steps[pooled.precision[steps] >= target]
    enough = hopeful[_assured_precision(matching, pooled, hopeful, confidence, seed) >= target]
    if len(enough):
        return pooled.point(enough[-1])
    wanted = f"precision {target}" + ("" if confidence is None else f" with confidence {confidence}")
    attainable = _assured_precision(matching, pooled, steps, confidence, seed)
    raise ValueError(_unreachable(wanted, attainable, pooled.thresholds[steps]))


def _assured_precision(
    matching: Matching, pooled: Sweep, steps: np.ndarray, confidence: float | None, seed: int
) -> np.ndarray:
    """The precision at some steps of the sweep; with ``confidence``, a lower bound on the population's."""
    precision, counted = pooled.precision[steps], pooled.counted[steps]
    if confidence is None or not len(steps):
        return precision
    resampled = _resampled_bound(matching, pooled.rows, counted, confidence, seed)
    # Resampling alone takes three hits out of three for certain precision.
    return np.min([precision, resampled, _wilson_bound(precision, counted, confidence)], axis=0)


def _resampled_bound(
    matching: Matching, rows: np.ndarray, lengths: np.ndarray, confidence: float, seed: int
) -> np.ndarray:
    """(S,) the precision that a share ``confidence`` of draws reach, for each length of ``rows`` kept."""
    records, rows = matching.card.records, rows[: lengths[-1]]
    images, is_hit = records.detections.images[rows], matching.true_positives[rows]
    hit_images, hit_lengths = images[is_hit], np.cumsum(is_hit)[lengths - 1]
    rank = DRAWS - math.ceil(confidence * DRAWS)
    lowest = np.empty((len(lengths), 0))  # only each threshold's worst draws are held
    for weights in weight_batches(records.num_images, DRAWS, seed):
        drawn = [
            running_total(piece, hit_images, hit_lengths)
            / np.maximum(running_total(piece, images, lengths), 1)
            for piece in in_pieces(weights, len(rows))
        ]
        lowest = np.concatenate([lowest, np.concatenate(drawn).T], axis=1)
        if lowest.shape[1] > rank:
            lowest = np.partition(lowest, rank, axis=1)[:, : rank + 1]
    return lowest[:, rank]


def _wilson_bound(share: np.ndarray, trials: np.ndarray, confidence: float) -> np.ndarray:
    """Wilson's one-sided lower bound on a binomial proportion."""
    z = NormalDist().inv_cdf(confidence)
    spread = z * np.sqrt(share * (1 - share) / trials + (z / trials) ** 2 / 4)
    return np.maximum((share + z**2 / (2 * trials) - spread) / (1 + z**2 / trials), 0)


def _unreachable(wanted: str, attainable: np.ndarray, thresholds: np.ndarray) -> str:
    best = attainable.argmax()
    # Rounded down, so that asking for it succeeds.
    value = math.floor(attainable[best] * 1e4) / 1e4
    return f"{wanted} is unreachable: the best attainable is {value:g}, at threshold {thresholds[best]:.6g}"
