"""Which classes are taken for which, at one score threshold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterable

import numpy as np

from ..extras import require
from ..scoring.matching import Matching
from ..scoring.scorecard import ClassKey
from ..table import ShownAsTable, Table
from .questions import (
    best_claims,
    checked_threshold,
    detection_places,
    diagnostic,
    kept_by,
    missed_objects,
    passes,
    setting,
)

_MISTAKES_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Confusion(ShownAsTable):
    """A confusion matrix with background. It prints as its commonest mistakes.

    Attributes
    ----------
    matrix : (C + 1, C + 1) int64, read-only
        Rows are the truth and columns the detected class; background is last on both. A class's
        row sums to its objects, and its column to its true and false positives.
    classes : tuple
        The names, or ids, of the C classes.
    threshold : float
    title : str
    """

    matrix: np.ndarray
    classes: tuple[ClassKey, ...]
    threshold: float
    title: str

    def __post_init__(self) -> None:
        self.matrix.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple]:
        # Through the constructor, so that copies are read-only too.
        return Confusion, tuple(vars(self).values())

    @property
    def labels(self) -> tuple[ClassKey, ...]:
        """The classes and then "background", in brackets if a class has that name."""
        background = "background"
        while background in self.classes:
            background = f"({background})"
        return (*self.classes, background)

    def plot(self, classes: ClassKey | Iterable[ClassKey] | None = None, ax: Any = None) -> Any:
        """Draw the matrix, or the part for some classes, and return the Axes."""
        from ..report.diagnosis import plot_confusion

        return plot_confusion(self, classes, ax)

    def to_dataframe(self) -> Any:
        """The matrix as a pandas DataFrame, with the truth as its index."""
        pandas = require("pandas", "notebook", "to_dataframe()")
        truth, detected = (pandas.Index(self.labels, name=name) for name in ("truth", "detected"))
        return pandas.DataFrame(self.matrix.copy(), truth, detected)

    def _table(self) -> Table:
        labels, matrix = self.labels, self.matrix
        cells = [(truth, detected) for truth, detected in np.argwhere(matrix).tolist() if truth != detected]
        cells.sort(key=lambda cell: -matrix[cell])
        rows = [
            (labels[row], labels[column], int(matrix[row, column])) for row, column in cells[:_MISTAKES_SHOWN]
        ]
        totals = (
            f"hits {matrix.trace():,}, wrong class {matrix[:-1, :-1].sum() - matrix.trace():,}, "
            f"missed {matrix[:, -1].sum():,}, other false positives {matrix[-1].sum():,}"
        )
        notes = [totals, "These are the commonest mistakes; matrix has every count."]
        return Table(["truth", "detected", "times"], rows, self.title, notes)


def confusion(matching: Matching, threshold: float) -> Confusion:
    card, threshold = matching.card, checked_threshold(threshold)
    nearest = diagnostic(card.records.detections.nearest, "confusion()")[:, 1]  # (D,) of another class
    overlaps = diagnostic(card.records.detections.overlaps, "confusion()")[:, 1]  # (D,)
    kept = kept_by(matching, threshold)
    missed, false = missed_objects(matching, kept), matching.false_positives & kept

    rows = np.flatnonzero(false & passes(matching, overlaps))
    rows = rows[missed[nearest[rows]]]
    claimants, claimed = best_claims(matching, rows, nearest[rows])
    missed[claimed] = False

    background, detected = len(card.keys), detection_places(matching)
    truth = np.where(false, background, detected)  # (D,)
    truth[claimants] = card.object_places[claimed]
    counted = false | (matching.true_positives & kept)
    matrix = np.zeros((background + 1, background + 1), np.int64)
    np.add.at(matrix, (truth[counted], detected[counted]), 1)
    np.add.at(matrix, (card.object_places[missed], background), 1)
    return Confusion(
        matrix, card.keys, threshold, f"Confusion at score >= {threshold:g}, {setting(matching)}"
    )
