"""The choice of a score threshold."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Sequence

import numpy as np

from ..public import public
from ..scoring.scorecard import ClassKey
from ..scoring.setting import Setting
from ..scoring.sweep import Sweep, sweep
from ..table import ShownAsTable, Table
from .bootstrap import BOOTSTRAP_SAMPLES, in_pieces, weight_batches, weight_so_far
from .questions import checked_fraction, setting_in_words


@public
class OperatingPoint(NamedTuple):
    """What keeping the detections with ``score >= threshold`` gives on the evaluated images."""

    threshold: float
    precision: float
    recall: float
    f1: float


@public
@dataclass(frozen=True, repr=False)
class OperatingPoints(ShownAsTable):
    """A threshold for each class.

    Attributes
    ----------
    by_class : Table
        Columns class, threshold, precision, recall, F1 and note, which says why a class has no threshold.
    """

    by_class: Table

    @property
    def thresholds(self) -> dict[ClassKey, float]:
        """To deploy as ``score >= thresholds[name]``. A class without one has infinity."""
        return {row.class_: math.inf if row.note else row.threshold for row in self.by_class}

    def _table(self) -> Table:
        return self.by_class


class _Unreachable(Exception):
    """No threshold gives what was asked for."""


def point_of(swept: Sweep, at: int | np.integer) -> OperatingPoint:
    columns = (swept.thresholds, swept.precision, swept.recall, swept.f1)
    return OperatingPoint(*(float(column[at]) for column in columns))


def best_point(setting: Setting, places: Sequence[int] | None = None) -> OperatingPoint | None:
    """That of the best F1; None without a single hit."""
    pooled = sweep(setting, places)
    return point_of(pooled, pooled.f1.argmax()) if pooled.hits.any() else None


def operating_point(
    setting: Setting,
    places: Sequence[int],
    precision: float | None = None,
    recall: float | None = None,
    confidence: float | None = None,
    seed: int = 0,
) -> OperatingPoint:
    """The best F1, the most recall at a precision, or the best precision at a recall."""
    _check_targets(precision, recall, confidence)
    try:
        return _chosen_point(setting, sweep(setting, places), precision, recall, confidence, seed)
    except _Unreachable as error:
        keys = [setting.card.keys[place] for place in places]
        if len(keys) == 1:
            raise ValueError(f"for class {keys[0]!r}, {error}") from None
        named = f" ({', '.join(map(repr, keys))})" * (0 < len(keys) <= 5)
        raise ValueError(f"for {len(keys):,} classes pooled{named}, {error}") from None


def operating_points(
    setting: Setting,
    places: Sequence[int],
    precision: float | None,
    recall: float | None,
    confidence: float | None,
    seed: int,
) -> OperatingPoints:
    _check_targets(precision, recall, confidence)
    rows = []
    for place in places:
        try:
            point, note = (
                _chosen_point(setting, sweep(setting, [place]), precision, recall, confidence, seed),
                "",
            )
        except _Unreachable as error:
            point, note = OperatingPoint(*[math.nan] * 4), str(error)
        rows.append((setting.card.keys[place], *point, note))
    targets = {"precision": precision, "recall": recall, "confidence": confidence}
    aim = (
        " with ".join(f"{name} {value}" for name, value in targets.items() if value is not None)
        or "the best F1"
    )
    without = sum(bool(row[-1]) for row in rows)
    notes = [f"{without:,} of {len(rows):,} classes have no threshold"] * bool(without)
    columns = ["class", "threshold", "precision", "recall", "F1", "note"]
    return OperatingPoints(
        Table(columns, rows, f"Each class's threshold for {aim}, at {setting_in_words(setting)}", notes)
    )


def _check_targets(precision: float | None, recall: float | None, confidence: float | None) -> None:
    if precision is not None and recall is not None:
        raise ValueError(f"give one target, precision or recall; got both ({precision!r} and {recall!r})")
    if confidence is not None:
        checked_fraction(confidence, "confidence", allow_one=False)
        if precision is None:
            raise ValueError("confidence bounds the precision, so it needs a target such as precision=0.9")
    for name, target in (("precision", precision), ("recall", recall)):
        if target is not None:
            checked_fraction(target, name, allow_one=True)


def _chosen_point(
    setting: Setting,
    pooled: Sweep,
    precision: float | None,
    recall: float | None,
    confidence: float | None,
    seed: int,
) -> OperatingPoint:
    if not pooled.objects:
        raise _Unreachable("no threshold can be chosen: there is no ground truth that counts")
    if not len(pooled.thresholds):
        raise _Unreachable("no threshold can be chosen: there are no scored detections that count")
    if precision is not None:
        return _for_precision(setting, pooled, float(precision), confidence and float(confidence), seed)
    return point_of(pooled, pooled.f1.argmax()) if recall is None else _for_recall(pooled, float(recall))


def _for_recall(pooled: Sweep, target: float) -> OperatingPoint:
    enough = np.flatnonzero(pooled.recall >= target)
    if not len(enough):
        raise _Unreachable(_unreachable(f"recall {target}", pooled.recall, pooled.thresholds))
    precision = pooled.precision[enough]
    return point_of(pooled, enough[precision == precision.max()][-1])


def _for_precision(
    setting: Setting, pooled: Sweep, target: float, confidence: float | None, seed: int
) -> OperatingPoint:
    # Lowering the threshold is worth it only where that finds another object.
    steps = np.flatnonzero(np.diff(pooled.hits, prepend=-1))
    hopeful = steps[pooled.precision[steps] >= target]
    enough = hopeful[_assured_precision(setting, pooled, hopeful, confidence, seed) >= target]
    if len(enough):
        return point_of(pooled, enough[-1])
    wanted = f"precision {target}" + ("" if confidence is None else f" with confidence {confidence}")
    attainable = _assured_precision(setting, pooled, steps, confidence, seed)
    raise _Unreachable(_unreachable(wanted, attainable, pooled.thresholds[steps]))


def _assured_precision(
    setting: Setting, pooled: Sweep, steps: np.ndarray, confidence: float | None, seed: int
) -> np.ndarray:
    """The precision at some steps of the sweep; with ``confidence``, a lower bound on the population's."""
    precision, counted = pooled.precision[steps], pooled.counted[steps]
    if confidence is None or not len(steps):
        return precision
    resampled = _resampled_bound(setting, pooled.rows, counted, confidence, seed)
    # Resampling alone takes three hits out of three for certain precision.
    return np.min([precision, resampled, _wilson_bound(precision, counted, confidence)], axis=0)


def _resampled_bound(
    setting: Setting, rows: np.ndarray, lengths: np.ndarray, confidence: float, seed: int
) -> np.ndarray:
    """(S,) the precision that a share ``confidence`` of draws reach, for each length of ``rows`` kept."""
    records, rows = setting.card.records, rows[: lengths[-1]]
    images, is_hit = records.detections.images[rows], setting.true_positives[rows]
    hit_images, hit_lengths = images[is_hit], np.cumsum(is_hit)[lengths - 1]
    rank = BOOTSTRAP_SAMPLES - math.ceil(confidence * BOOTSTRAP_SAMPLES)
    lowest = np.empty((len(lengths), 0))  # only each threshold's worst draws are held
    for weights in weight_batches(records.num_images, BOOTSTRAP_SAMPLES, seed):
        drawn = [
            weight_so_far(piece, hit_images, hit_lengths)
            / np.maximum(weight_so_far(piece, images, lengths), 1)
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
