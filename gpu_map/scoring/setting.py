"""One area range and IoU threshold of a scorecard, spelt out for each detection and object."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..public import public
from ..records import TRUE_POSITIVE, UNMATCHED
from .scorecard import Scorecard


@public
@dataclass(frozen=True, eq=False)
class Curve:
    """A precision-recall curve, with a point for each detection that counts, best score first.

    Attributes
    ----------
    recall, precision, scores : (n,) float64, read-only
        Recall is 0 throughout for a class without ground truth.
    """

    recall: np.ndarray
    precision: np.ndarray
    scores: np.ndarray

    def __post_init__(self) -> None:
        for array in (self.recall, self.precision, self.scores):
            array.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple]:
        # Through the constructor, so that copies are read-only too.
        return Curve, (self.recall, self.precision, self.scores)


@dataclass(frozen=True, eq=False)
class Setting:
    """One area range with one IoU threshold, both given by position, and the outcomes under them."""

    card: Scorecard
    area_index: int
    iou_index: int

    @classmethod
    def select(cls, card: Scorecard, iou: float | None = None, area: str = "all") -> Setting:
        """The lane that a user names. None is 0.5, or the first threshold if 0.5 was not evaluated."""
        thresholds, names = card.rules.iou_thresholds, card.rules.area_names
        if area not in names:
            raise ValueError(f"area {area!r} was not evaluated; choose from {', '.join(map(repr, names))}")
        distance = np.abs(np.subtract(thresholds, 0.5 if iou is None else iou))
        if distance.min() < 1e-7:
            return cls(card, names.index(area), int(distance.argmin()))
        if iou is None:
            return cls(card, names.index(area), 0)
        listed = ", ".join(f"{threshold:.7g}" for threshold in thresholds)
        raise ValueError(f"iou {iou!r} was not evaluated; choose from {listed}")

    @property
    def iou(self) -> float:
        return self.card.rules.iou_thresholds[self.iou_index]

    @property
    def area(self) -> str:
        return self.card.rules.area_names[self.area_index]

    @property
    def ap(self) -> np.ndarray:
        """(C,)"""
        return self.card.ap_in(self.area_index)[:, self.iou_index]

    @property
    def gt_counts(self) -> np.ndarray:
        """(C,) objects that count toward recall."""
        return self.card.gt_counts[:, self.area_index]

    @property
    def counted_gts(self) -> np.ndarray:
        """(G,) bool."""
        return self.card.records.objects.counted[:, self.area_index]

    @cached_property
    def true_positives(self) -> np.ndarray:
        """(D,) bool."""
        return self._detections_with(self._outcomes == TRUE_POSITIVE)

    @cached_property
    def false_positives(self) -> np.ndarray:
        """(D,) bool. A detection that is neither true nor false is ignored."""
        matched = self._detections_with(self._outcomes != UNMATCHED)
        return self.card.records.detections.in_range[:, self.area_index] & ~matched

    @cached_property
    def matched_det(self) -> np.ndarray:
        """(G,) the row of the true positive that took each object, or -1."""
        records, hits = self.card.records, self._outcomes == TRUE_POSITIVE
        matched_det = np.full(len(records.objects.classes), -1)
        matched_det[records.matches.objects[hits]] = records.matches.detections[hits]
        return matched_det

    def counted_rows(self, place: int) -> np.ndarray:
        """The rows of one class's true and false positives, best first."""
        rows = self.card.detection_rows(place)
        return rows.start + np.flatnonzero(self.true_positives[rows] | self.false_positives[rows])

    def curve(self, place: int) -> Curve:
        rows = self.counted_rows(place)
        hits = np.cumsum(self.true_positives[rows])
        return Curve(
            recall=hits / max(self.gt_counts[place], 1),
            precision=hits / np.arange(1, len(rows) + 1),
            scores=self.card.records.detections.scores[rows].astype(np.float64),
        )

    @property
    def _outcomes(self) -> np.ndarray:
        return self.card.records.matches.outcomes[:, self.area_index, self.iou_index]  # (K,)

    def _detections_with(self, chosen_matches: np.ndarray) -> np.ndarray:
        flags = np.zeros(len(self.card.records.detections.scores), bool)
        flags[self.card.records.matches.detections[chosen_matches]] = True
        return flags


class Scope(NamedTuple):
    """What an AP is about: one area range, with one IoU threshold or the mean over all."""

    area_index: int = 0
    thresholds: slice = slice(None)
    in_words: str = ""  # empty for the headline

    @classmethod
    def select(cls, card: Scorecard, iou: float | None, area: str) -> Scope:
        setting = Setting.select(card, iou, area)
        words = [f"IoU {setting.iou:g}"] * (iou is not None) + [f"area {area}"] * bool(setting.area_index)
        thresholds = slice(None) if iou is None else slice(setting.iou_index, setting.iou_index + 1)
        return cls(setting.area_index, thresholds, ", ".join(words))

    def ap(self, card: Scorecard) -> np.ndarray:
        """(C,)"""
        return card.ap_in(self.area_index)[:, self.thresholds].mean(axis=1)

    def heading(self, card: Scorecard) -> str:
        return f"{card.heading}; at {self.in_words}" if self.in_words else card.heading


HEADLINE = Scope()
