"""TIDE's six kinds of error (Bolya et al., 2020), and the AP that each costs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..plots.diagnosis import plot_errors
from ..protocol import BACKGROUND_IOU
from ..scoring.lane import Lane
from ..scoring.precision import average_precision, mean_of_defined
from ..table import ShownAsTable, Table, figure
from .questions import best_claims, detection_places, diagnostic, passes, setting

KINDS = ("classification", "localization", "both", "duplicate", "background", "missed")
CLASSIFICATION, LOCALIZATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(KINDS))
NO_ERROR = -1


@dataclass(frozen=True, repr=False)
class Errors(ShownAsTable):
    """What each kind of error costs. The costs are measured one at a time, so they do not add up.

    Attributes
    ----------
    mean_ap : float
        The mean AP at this IoU threshold and area, before any fix.
    by_class : Table
        Columns class, AP, and the AP lost to each kind.
    """

    mean_ap: float
    by_class: Table
    _ap_lost: tuple[float, ...]
    _counts: tuple[int, ...]

    @property
    def ap_lost(self) -> dict[str, float]:
        """By kind, how far the mean AP would rise if those errors alone were fixed."""
        return dict(zip(KINDS, self._ap_lost))

    @property
    def counts(self) -> dict[str, int]:
        """By kind, how many errors there are."""
        return dict(zip(KINDS, self._counts))

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Draw the AP lost to each kind, and return the Axes."""
        return plot_errors(self.ap_lost, self._counts, self.mean_ap, self.by_class.title, ax, label)

    def _table(self) -> Table:
        rows = zip(KINDS, self._ap_lost, self._counts)
        notes = [f"mAP {figure(self.mean_ap)} before any fix; by_class has the AP lost in each class"]
        return Table(["error", "AP lost", "errors"], rows, self.by_class.title, notes)


def error_kinds(lane: Lane) -> np.ndarray:
    """(D,) each false positive's kind, by the first test that it meets; NO_ERROR for other detections."""
    own, other = diagnostic(lane.card.records.detections.overlaps, "errors()").T
    tests = {
        NO_ERROR: ~lane.false_positives,
        LOCALIZATION: (own >= BACKGROUND_IOU) & (own <= lane.iou),
        CLASSIFICATION: passes(lane, other),
        # A false positive with such an overlap can only have found its object taken.
        DUPLICATE: passes(lane, own),
        BACKGROUND: np.maximum(own, other) <= BACKGROUND_IOU,
    }
    return np.select(list(tests.values()), list(tests), default=BOTH)


def missed_outright(lane: Lane, kinds: np.ndarray) -> np.ndarray:
    """(G,) the objects never found, less those that a better box or class would have found."""
    missed = lane.counted_objects & (lane.found_by < 0)
    missed[_fixable(lane, kinds)[1]] = False
    return missed


def errors(lane: Lane) -> Errors:
    card, kinds = lane.card, error_kinds(lane)
    fixable, their_objects = _fixable(lane, kinds)
    missed = missed_outright(lane, kinds)

    fixed = np.empty((len(KINDS), len(card.keys)))  # the AP after each fix
    for kind in range(len(KINDS)):
        # A fix turns a fixable detection into a hit on its object, and drops the other errors of the kind.
        mended = kinds[fixable] == kind
        places, hits = detection_places(lane), lane.true_positives.copy()
        places[fixable[mended]] = card.object_places[their_objects[mended]]
        hits[fixable[mended]] = True
        rows = np.flatnonzero(hits | (lane.false_positives & (kinds != kind)))
        if kind == CLASSIFICATION:
            detections = card.records.detections
            rows = rows[np.lexsort((detections.images[rows], -detections.scores[rows], places[rows]))]
        objects = lane.object_counts
        if kind == MISSED:
            objects = objects - np.bincount(card.object_places[missed], minlength=len(objects))
        fixed[kind] = _class_ap(lane, places[rows], hits[rows], objects)

    mean_ap = mean_of_defined(lane.ap)
    counts = (*np.bincount(kinds[kinds != NO_ERROR], minlength=MISSED).tolist(), int(missed.sum()))
    by_class = zip(card.keys, lane.ap.tolist(), *(fixed - lane.ap).tolist())
    table = Table(["class", "AP", *KINDS], by_class, f"AP lost to each kind of error, at {setting(lane)}")
    return Errors(mean_ap, table, tuple(mean_of_defined(ap) - mean_ap for ap in fixed), counts)


def _fixable(lane: Lane, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The detections that a better box or class would turn into hits, and their objects: one each."""
    nearest = diagnostic(lane.card.records.detections.nearest, "errors()")
    rows = np.flatnonzero((kinds == LOCALIZATION) | (kinds == CLASSIFICATION))
    objects = np.where(kinds[rows] == LOCALIZATION, nearest[rows, 0], nearest[rows, 1])
    free = lane.counted_objects[objects] & (lane.found_by[objects] < 0)
    return best_claims(lane, rows[free], objects[free])


def _class_ap(lane: Lane, places: np.ndarray, hits: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """(C,) AP of counted detections that are in order of class, then rank."""
    rules = lane.card.rules
    starts = np.searchsorted(places, np.arange(len(objects) + 1))
    ap = np.where(objects > 0, 0.0, np.nan)  # as it stays for a class with no hit
    for place in np.unique(places[hits]):
        counted = np.flatnonzero(hits[starts[place] : starts[place + 1]])[None] + 1  # (1, K)
        found = np.arange(1, counted.size + 1)[None]  # (1, K)
        ap[place] = average_precision(found, counted, objects[place : place + 1], rules.recall_grid)[0]
    if rules.scores_absent_classes:
        ap[(objects == 0) & (np.diff(starts) > 0)] = 0
    return ap
