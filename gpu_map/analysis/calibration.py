"""Whether a score of 0.8 means that 80% of such detections are right."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Sequence

import numpy as np

from ..arguments import whole_number
from ..plots.diagnosis import plot_reliability
from ..public import public
from ..scoring.setting import Setting
from ..table import ShownAsTable, Table, figure
from .questions import setting_in_words

MOST_BINS = 1000


@public
@dataclass(frozen=True, repr=False)
class Calibration(ShownAsTable):
    """Precision against score, in bins of equal width.

    Attributes
    ----------
    ece : float
        The expected calibration error: the gap between a bin's mean score and its precision, averaged
        over the detections.
    by_bin : Table
        Columns low, high, detections, mean score and precision.
    by_class : Table
        Columns class, detections, mean score, precision and ECE.
    """

    ece: float
    by_bin: Table
    by_class: Table

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Draw the reliability diagram, and return the Axes."""
        return plot_reliability(self.by_bin, self.ece, ax, label)

    def _table(self) -> Table:
        return self.by_bin


def calibration(setting: Setting, places: Sequence[int], bins: int) -> Calibration:
    card, bins = setting.card, whole_number(bins, "bins", least=1)
    if bins > MOST_BINS:
        raise ValueError(f"bins must be at most {MOST_BINS:,}, got {bins:,}")
    edges = np.arange(bins + 1) / bins
    totals = np.zeros((len(places), 3, bins))  # detections, their scores, and hits
    for place, of_class in zip(places, totals):
        rows = setting.counted_rows(place)
        scores = card.records.detections.scores[rows].astype(np.float64)
        outside = scores[~((scores >= 0) & (scores <= 1))]
        if len(outside):
            raise ValueError(
                f"calibration reads scores as probabilities, but class {card.keys[place]!r} has the score "
                f"{outside[0]:g}. Pass logits through a sigmoid before the metric."
            )
        at = np.searchsorted(edges[1:-1], scores, "right")
        of_class[:] = [
            np.bincount(at, weights, bins) for weights in (None, scores, setting.true_positives[rows])
        ]

    pooled = totals.sum(axis=0)
    by_bin = [
        (low, high, *_summary(one[:, None])[:3])
        for low, high, one in zip(edges.tolist(), edges[1:].tolist(), pooled.T)
    ]
    by_class = [(card.keys[place], *_summary(of_class)) for place, of_class in zip(places, totals)]
    ece, title = (
        _summary(pooled)[3],
        f"Calibration at {setting_in_words(setting)}, in {bins} bins of equal width",
    )
    columns = ["detections", "mean score", "precision"]
    notes = [f"Expected calibration error {figure(ece)}; by_class has each class's"]
    return Calibration(
        ece,
        Table(["low", "high", *columns], by_bin, title, notes),
        Table(["class", *columns, "ECE"], by_class, title),
    )


def _summary(totals: np.ndarray) -> tuple[int, float, float, float]:
    """Detections, mean score, precision and calibration error, from (3, bins) totals."""
    count, scores, hits = totals.sum(axis=1).tolist()
    divisor = count or float("nan")
    return int(count), scores / divisor, hits / divisor, float(np.abs(totals[1] - totals[2]).sum()) / divisor
