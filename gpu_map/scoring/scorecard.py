"""Records with their rules and names, and the figures that follow from them."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Iterable, Union

import numpy as np

from ..protocol import Rules
from ..records import TRUE_POSITIVE, UNMATCHED, Records
from .precision import average_precision, mean_of_defined

ClassKey = Union[str, int]


@dataclass(frozen=True, eq=False)
class Scorecard:
    """What `Result` wraps, and what analyses and reports read.

    Its C classes are those named or seen, by ascending id. A "place" is a position among them.
    """

    rules: Rules
    class_names: tuple[str, ...] | None
    records: Records

    @cached_property
    def class_ids(self) -> np.ndarray:
        """(C,) ascending."""
        detected = self.records.detections.classes
        changes = detected[1:][detected[1:] != detected[:-1]]
        named = np.arange(len(self.class_names or ()))
        return np.unique(np.concatenate([named, detected[:1], changes, self.records.objects.classes]))

    @cached_property
    def keys(self) -> tuple[ClassKey, ...]:
        """Each class's name, or its id where it has none."""
        names = self.class_names or ()
        return (*names, *self.class_ids[len(names) :].tolist())

    @cached_property
    def class_starts(self) -> np.ndarray:
        """(C + 1,) where each class's detections begin, and where the last end."""
        classes = self.records.detections.classes
        return np.append(np.searchsorted(classes, self.class_ids.astype(classes.dtype)), len(classes))

    @cached_property
    def object_places(self) -> np.ndarray:
        """(G,) the place of each object's class."""
        return np.searchsorted(self.class_ids, self.records.objects.classes)

    @cached_property
    def object_counts(self) -> np.ndarray:
        """(C, A) objects that count toward recall."""
        counted = self.records.objects.counted
        counts = [np.bincount(self.object_places[column], minlength=len(self.keys)) for column in counted.T]
        return np.stack(counts, axis=1)

    @cached_property
    def ap_by_setting(self) -> np.ndarray:
        """(C, A, T) AP under each area range and IoU threshold."""
        rules = self.rules
        ap = np.empty((len(self.keys), len(rules.area_names), len(rules.iou_thresholds)))
        for place in range(len(ap)):
            ap[place].flat = average_precision(*self.running_counts(place), rules.recall_grid)
            if rules.scores_absent_classes and np.isnan(ap[place, 0, 0]) and self._has_false_positives(place):
                ap[place] = 0
        return ap

    @cached_property
    def ap(self) -> np.ndarray:
        """(C,) the headline AP: all areas, averaged over the IoU thresholds."""
        return self.ap_by_setting[:, 0].mean(axis=1)

    @property
    def mean_ap(self) -> float:
        return mean_of_defined(self.ap)

    def detection_rows(self, place: int) -> slice:
        """One class's rows of the detections."""
        return slice(*self.class_starts[place : place + 2].tolist())

    def match_rows(self, place: int) -> slice:
        """One class's rows of the matches."""
        starts = self.class_starts[place : place + 2]
        return slice(*np.searchsorted(self.records.matches.detections, starts).tolist())

    def running_counts(self, place: int, cap: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One class's ``hits``, ``counted`` and ``objects`` for `average_precision`, with L = A * T.

        Points lie at the class's matches only, which are few. ``cap`` keeps that many
        detections in each image.
        """
        detections, matches = self.records.detections, self.records.matches
        rows, matched = self.detection_rows(place), self.match_rows(place)
        at = matches.detections[matched] - rows.start  # (K,)
        in_range = detections.in_range[rows].T  # (A, D)
        outcomes = np.ascontiguousarray(matches.outcomes[matched].transpose(1, 2, 0))  # (A, T, K)
        if cap is not None and detections.ranks is not None:
            kept = detections.ranks[rows] < cap  # (D,)
            in_range, outcomes = in_range & kept, outcomes * kept[at]

        hits = np.cumsum(outcomes == TRUE_POSITIVE, axis=2, dtype=np.int32)  # (A, T, K)
        excused = np.cumsum(
            (outcomes != UNMATCHED) & in_range[:, None, at], axis=2, dtype=np.int32
        )  # (A, T, K)
        counted = hits - excused + np.cumsum(in_range, axis=1, dtype=np.int32)[:, None, at]  # (A, T, K)
        ranges, thresholds, points = hits.shape
        curves = (ranges * thresholds, points)
        return hits.reshape(curves), counted.reshape(curves), np.repeat(self.object_counts[place], thresholds)

    def place_of(self, key: Any) -> int:
        """The place of a class given by name or id."""
        if isinstance(key, str) and key in self._places:
            return self._places[key]
        if isinstance(key, Integral) and not isinstance(key, bool) and int(key) in self._places:
            return self._places[int(key)]
        similar = difflib.get_close_matches(str(key), self.class_names or ())
        shown = ", ".join(map(repr, similar or self.keys[:20])) or "none"
        more = ", ..." if len(self.keys) > 20 and not similar else ""
        raise UnknownClassError(f"no class {key!r}; {'nearest' if similar else 'classes'}: {shown}{more}")

    def places_of(self, classes: ClassKey | Iterable[ClassKey] | None) -> list[int]:
        """The places of one class, of several, or of all for None."""
        if classes is None:
            return list(range(len(self.keys)))
        several = isinstance(classes, Iterable) and not isinstance(classes, str)
        keys: Any = classes if several else [classes]
        return list(dict.fromkeys(self.place_of(key) for key in keys))

    @cached_property
    def _places(self) -> dict[ClassKey, int]:
        by_id = {class_id: place for place, class_id in enumerate(self.class_ids.tolist())}
        return {**by_id, **{key: place for place, key in enumerate(self.keys)}}

    def _has_false_positives(self, place: int) -> bool:
        """For a VOC class with no counted objects, where each match excuses one detection."""
        rows, matched = self.detection_rows(place), self.match_rows(place)
        return rows.stop - rows.start > matched.stop - matched.start


class UnknownClassError(KeyError, ValueError):
    """A class that the result does not have: a failed look-up and a bad argument alike."""

    __str__ = ValueError.__str__
