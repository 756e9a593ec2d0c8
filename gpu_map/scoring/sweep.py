"""Precision, recall and F1 against the score threshold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import numpy as np

from .setting import Setting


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


def sweep(setting: Setting, places: Sequence[int] | None = None) -> Sweep:
    """Pool the given classes, or all. No threshold keeps a NaN score."""
    places = range(len(setting.card.keys)) if places is None else places
    scores = setting.card.records.detections.scores
    rows = np.concatenate([np.empty(0, np.int64), *map(setting.counted_rows, places)])
    rows = rows[~np.isnan(scores[rows])]
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    ranked = scores[rows].astype(np.float64)
    last_of_score = np.flatnonzero(ranked != np.append(ranked[1:], np.nan))  # (S,)
    hits = np.cumsum(setting.true_positives[rows])[last_of_score]
    objects = int(setting.gt_counts[list(places)].sum())
    return Sweep(ranked[last_of_score], hits, last_of_score + 1, objects, rows)
