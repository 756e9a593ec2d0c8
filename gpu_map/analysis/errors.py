"""TIDE's six kinds of error (Bolya et al., 2020), and the AP that each costs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..plots.diagnosis import plot_errors
from ..public import public
from ..scoring.precision import mean_of_defined
from ..scoring.setting import Setting
from ..structures.curves import Curves
from ..structures.rules import BACKGROUND_IOU
from ..table import ShownAsTable, Table, figure
from .questions import best_claims, det_class_indices, diagnostic, passes, setting_in_words

KINDS = ("classification", "localization", "both", "duplicate", "background", "missed")
CLASSIFICATION, LOCALIZATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(KINDS))
NO_ERROR = -1


@public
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


def error_kinds(setting: Setting) -> np.ndarray:
    """(D,) each false positive's kind, by the first test that it meets; NO_ERROR for other detections."""
    own, other = diagnostic(setting.card.records.detections.overlaps, "errors()").T
    tests = {
        NO_ERROR: ~setting.false_positives,
        LOCALIZATION: (own >= BACKGROUND_IOU) & (own <= setting.iou),
        CLASSIFICATION: passes(setting, other),
        # A false positive with such an overlap can only have found its object taken.
        DUPLICATE: passes(setting, own),
        BACKGROUND: np.maximum(own, other) <= BACKGROUND_IOU,
    }
    return np.select(list(tests.values()), list(tests), default=BOTH)


def missed_outright(setting: Setting, kinds: np.ndarray) -> np.ndarray:
    """(G,) the objects never found, less those that a better box or class would have found."""
    missed = setting.counted_gts & (setting.matched_det < 0)
    missed[_fixable(setting, kinds)[1]] = False
    return missed


def errors(setting: Setting) -> Errors:
    card, kinds = setting.card, error_kinds(setting)
    fixable, their_objects = _fixable(setting, kinds)
    missed = missed_outright(setting, kinds)

    fixed = np.empty((len(KINDS), len(card.keys)))  # the AP after each fix
    for kind in range(len(KINDS)):
        # A fix turns a fixable detection into a hit on its object, and drops the other errors of the kind.
        mended = kinds[fixable] == kind
        places, hits = det_class_indices(setting), setting.true_positives.copy()
        places[fixable[mended]] = card.gt_class_indices[their_objects[mended]]
        hits[fixable[mended]] = True
        rows = np.flatnonzero(hits | (setting.false_positives & (kinds != kind)))
        if kind == CLASSIFICATION:
            detections = card.records.detections
            rows = rows[np.lexsort((detections.images[rows], -detections.scores[rows], places[rows]))]
        objects = setting.gt_counts
        if kind == MISSED:
            objects = objects - np.bincount(card.gt_class_indices[missed], minlength=len(objects))
        fixed[kind] = _class_ap(setting, places[rows], hits[rows], objects)

    mean_ap = mean_of_defined(setting.ap)
    counts = (*np.bincount(kinds[kinds != NO_ERROR], minlength=MISSED).tolist(), int(missed.sum()))
    by_class = zip(card.keys, setting.ap.tolist(), *(fixed - setting.ap).tolist())
    table = Table(
        ["class", "AP", *KINDS], by_class, f"AP lost to each kind of error, at {setting_in_words(setting)}"
    )
    return Errors(mean_ap, table, tuple(mean_of_defined(ap) - mean_ap for ap in fixed), counts)


def _fixable(setting: Setting, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The detections that a better box or class would turn into hits, and their objects: one each."""
    nearest = diagnostic(setting.card.records.detections.nearest, "errors()")
    rows = np.flatnonzero((kinds == LOCALIZATION) | (kinds == CLASSIFICATION))
    objects = np.where(kinds[rows] == LOCALIZATION, nearest[rows, 0], nearest[rows, 1])
    free = setting.counted_gts[objects] & (setting.matched_det[objects] < 0)
    return best_claims(setting, rows[free], objects[free])


def _class_ap(setting: Setting, places: np.ndarray, hits: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """(C,) AP of counted detections that are in order of class, then rank."""
    rules = setting.card.rules
    starts = np.searchsorted(places, np.arange(len(objects) + 1))
    all_dets, no_points = np.diff(starts), np.empty((len(objects), 0), np.int64)
    ap = rules.average_precision(Curves.of_rows(no_points, no_points, objects, all_dets.copy))
    for place in np.unique(places[hits]):
        num_dets = np.flatnonzero(hits[starts[place] : starts[place + 1]])[None] + 1  # (1, K)
        num_tps = np.arange(1, num_dets.size + 1)[None]  # (1, K)
        one = slice(place, place + 1)
        ap[one] = rules.average_precision(Curves.of_rows(num_tps, num_dets, objects[one], all_dets[one].copy))
    return ap
