"""The public face of an evaluation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Iterable

import numpy as np

from .protocol import Rules
from .scoring.matching import Curve, Matching
from .scoring.merging import merge_scorecards
from .scoring.scorecard import ClassKey, Scorecard
from .scoring.summary import coco_arrays, statistics


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """An evaluation: immutable, and made of NumPy arrays alone.

    It comes from a metric's ``result()``, or from `evaluate`, `load` or `merge`. A class is given
    by its name or its integer id. On a COCO result, ``iou`` and ``area`` choose one matching;
    ``iou`` defaults to 0.5, or to the first threshold where 0.5 was not evaluated.
    """

    _card: Scorecard

    @property
    def mean_ap(self) -> float:
        """The mean over the classes whose AP is defined."""
        return self._card.mean_ap

    @property
    def ap(self) -> dict[ClassKey, float]:
        """Each class's AP, keyed by name, else by id. For COCO, the mean over the IoU thresholds."""
        return dict(zip(self._card.keys, self._card.ap.tolist()))

    @property
    def stats(self) -> dict[str, float]:
        """COCO's summary (AP, AP50, ..., ARl); for VOC, mAP alone."""
        return dict(self._stats)

    @property
    def rules(self) -> Rules:
        """The options that decide the figures. ``str`` puts them in words."""
        return self._card.rules

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self._card.class_names

    @property
    def num_images(self) -> int:
        return self._card.records.num_images

    @property
    def num_repeated(self) -> int:
        """How many images were left out because their id had been seen already."""
        return self._card.records.num_repeated

    def curve(self, name: ClassKey, iou: float | None = None, area: str = "all") -> Curve:
        """One class's ``recall``, ``precision`` and ``scores``, best score first."""
        return self._matching(iou, area).curve(self._card.place_of(name))

    def coco_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """pycocotools' ``eval["precision"]`` and ``eval["recall"]``, with NaN for its -1.

        Returns
        -------
        precision : (thresholds, 101, classes, ranges, caps)
        recall : (thresholds, classes, ranges, caps)
            Classes are in the order of `ap`.
        """
        return coco_arrays(self._card)

    @cached_property
    def _stats(self) -> dict[str, float]:
        return {line.key: line.value for line in statistics(self._card)} or {"mAP": self.mean_ap}

    def _matching(self, iou: float | None, area: str) -> Matching:
        return Matching.select(self._card, iou, area)


def merge(results: Iterable[Result]) -> Result:
    """Join results into the one that a single process would have got.

    An image id that appears twice counts once. Results without ids follow each other in the order
    given. Parts with different rules or class names are refused.
    """
    cards = [_card_of(result, "merge") for result in results]
    if not cards:
        raise ValueError("merge needs at least one result")
    return Result(merge_scorecards(cards))


def _card_of(result: Result, caller: str) -> Scorecard:
    if not isinstance(result, Result):
        raise TypeError(
            f"{caller} takes Result objects, such as metric.result(); got {type(result).__name__}"
        )
    return result._card
