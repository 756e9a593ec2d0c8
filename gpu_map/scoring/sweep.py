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
    num_tps: np.ndarray  # (S,) true positives kept
    num_dets: np.ndarray  # (S,) true and false positives kept
    num_gts: int
    rows: np.ndarray  # the pooled detections, best first

    @property
    def precision(self) -> np.ndarray:
        return self.num_tps / self.num_dets

    @property
    def recall(self) -> np.ndarray:
        return self.num_tps / max(self.num_gts, 1)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.num_tps / (self.num_dets + self.num_gts)


def sweep(setting: Setting, class_indices: Sequence[int] | None = None) -> Sweep:
    """Pool the given classes, or all. No threshold keeps a NaN score."""
    class_indices = range(len(setting.card.keys)) if class_indices is None else class_indices
    scores = setting.card.records.detections.scores
    rows = np.concatenate([np.empty(0, np.int64), *map(setting.counted_rows, class_indices)])
    rows = rows[~np.isnan(scores[rows])]
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    ranked = scores[rows].astype(np.float64)
    last_of_score = np.flatnonzero(ranked != np.append(ranked[1:], np.nan))  # (S,)
    num_tps = np.cumsum(setting.true_positives[rows])[last_of_score]
    num_gts = int(setting.gt_counts[list(class_indices)].sum())
    return Sweep(ranked[last_of_score], num_tps, last_of_score + 1, num_gts, rows)
