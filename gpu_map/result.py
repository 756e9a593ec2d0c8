"""The public face of an evaluation."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Iterable, Mapping, Union

import numpy as np

from .analysis import comparison, images, intervals, thresholds
from .analysis.bootstrap import DRAWS
from .analysis.confusion import Confusion, confusion
from .analysis.errors import Errors, errors
from .analysis.overview import class_table
from .pages import explorer, report
from .plots import bars, curves, picture
from .protocol import Rules
from .scoring.lane import Curve, Lane
from .scoring.merging import merge_scorecards
from .scoring.scorecard import ClassKey, Scorecard
from .scoring.summary import coco_arrays, statistics
from .storage import saved, schema
from .table import ShownAsTable, Table

Classes = Union[ClassKey, Iterable[ClassKey], None]


@dataclass(frozen=True, eq=False, repr=False)
class Result(ShownAsTable):
    """An evaluation: immutable, and made of NumPy arrays alone.

    It comes from a metric's ``result()``, or from `evaluate`, `load` or `merge`. A class is given
    by its name or its integer id. On a COCO result, ``iou`` and ``area`` choose one threshold and
    size; ``iou`` defaults to 0.5, or to the first threshold where 0.5 was not evaluated.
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
        return self._lane(iou, area).curve(self._card.place_of(name))

    def coco_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """pycocotools' ``eval["precision"]`` and ``eval["recall"]``, with NaN for its -1.

        Returns
        -------
        precision : (thresholds, 101, classes, ranges, caps)
        recall : (thresholds, classes, ranges, caps)
            Classes are in the order of `ap`.
        """
        return coco_arrays(self._card)

    def plot(
        self, classes: Classes = None, ax: Any = None, *, iou: float | None = None, area: str = "all"
    ) -> Any:
        """Draw precision against recall, and return the matplotlib Axes."""
        return curves.plot_curves(self._lane(iou, area), self._chosen(classes), ax)

    def plot_grid(self, classes: Classes = None, *, iou: float | None = None, area: str = "all") -> Any:
        """Draw a small curve for each class, and return the Figure."""
        return curves.plot_grid(self._lane(iou, area), self._chosen(classes))

    def plot_ap(self, classes: Classes = None, ax: Any = None) -> Any:
        """Draw each class's AP as sorted bars, and return the Axes."""
        return bars.plot_ap(self._card, self._chosen(classes), ax)

    def plot_thresholds(
        self, classes: Classes = None, ax: Any = None, *, iou: float | None = None, area: str = "all"
    ) -> Any:
        """Draw the pooled precision, recall and F1 against the score threshold, and return the Axes."""
        return curves.plot_thresholds(self._lane(iou, area), self._chosen(classes), ax)

    def explore(self, *others: Result | Mapping[str, Result]) -> Any:
        """Interactive curves for Jupyter. Other results, or a dict of them by label, are laid over."""
        return explorer.explore(_labelled(self, others, "explore"))

    def to_html(self, path: str | os.PathLike[str], *others: Result | Mapping[str, Result]) -> None:
        """Write one report that works offline. ``others`` are as for `explore`."""
        report.write_report(path, _labelled(self, others, "to_html"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one ``.npz`` file for `load`, atomically."""
        saved.save(self._card, path)

    def operating_point(
        self,
        classes: Classes = None,
        precision: float | None = None,
        recall: float | None = None,
        *,
        confidence: float | None = None,
        seed: int = 0,
        iou: float | None = None,
        area: str = "all",
    ) -> thresholds.OperatingPoint:
        """Choose one score threshold for the classes, pooled: by default, that of the best F1.

        A ``precision`` target gives the most recall that meets it, and a ``recall`` target the best
        precision. With ``confidence``, a lower bound on the population's precision must meet the
        target, found by resampling images from ``seed``. An unreachable target is a ValueError.
        """
        lane, places = self._lane(iou, area), self._card.places_of(classes)
        return thresholds.operating_point(lane, places, precision, recall, confidence, seed)

    def interval(self, level: float = 0.95, seed: int = 0, *, draws: int = DRAWS) -> intervals.Interval:
        """Bootstrap intervals over images, for `mean_ap` and for each class's `ap`."""
        return intervals.interval(self._card, level, seed, draws)

    def errors(self, *, iou: float | None = None, area: str = "all") -> Errors:
        """The AP lost to each of TIDE's six kinds of error. Needs ``diagnostics=True``."""
        return errors(self._lane(iou, area))

    def confusion(self, threshold: float, *, iou: float | None = None, area: str = "all") -> Confusion:
        """The confusion matrix, with background, at a score threshold. Needs ``diagnostics=True``."""
        return confusion(self._lane(iou, area), threshold)

    def worst_images(
        self, threshold: float, *, limit: int | None = 20, iou: float | None = None, area: str = "all"
    ) -> Table:
        """The images with the most false positives and misses. ``limit=None`` lists all that have any."""
        return images.worst_images(self._lane(iou, area), threshold, limit)

    def false_positives(
        self, name: ClassKey, *, limit: int | None = 20, iou: float | None = None, area: str = "all"
    ) -> Table:
        """One class's most confident false positives; with diagnostics, their kinds and boxes too."""
        return images.false_positives(self._lane(iou, area), self._card.place_of(name), limit)

    def draw(
        self,
        image_id: int | str,
        image: Any = None,
        *,
        threshold: float | None = None,
        ax: Any = None,
        iou: float | None = None,
        area: str = "all",
    ) -> Any:
        """Draw an image's hits, false positives and misses, on ``image`` if given, and return the Axes.

        ``threshold`` defaults to that of the best F1. Needs ``diagnostics=True``.
        """
        return picture.draw(images.image_view(self._lane(iou, area), image_id, threshold), image, ax)

    def __reduce__(self) -> tuple[Any, tuple]:
        return _unpickled, tuple(schema.document_of(self._card))

    @cached_property
    def _stats(self) -> dict[str, float]:
        return {line.key: value for line, value in statistics(self._card).items()} or {"mAP": self.mean_ap}

    def _lane(self, iou: float | None, area: str) -> Lane:
        return Lane.select(self._card, iou, area)

    def _chosen(self, classes: Classes) -> list[int] | None:
        return None if classes is None else self._card.places_of(classes)

    def _table(self) -> Table:
        return class_table(self._card)


def merge(results: Iterable[Result]) -> Result:
    """Join results into the one that a single process would have got.

    An image id that appears twice counts once. Results without ids follow each other in the order
    given. Parts with different rules or class names are refused.
    """
    cards = [_card_of(result, "merge") for result in results]
    if not cards:
        raise ValueError("merge needs at least one result")
    return Result(merge_scorecards(cards))


def compare(
    a: Result, b: Result, level: float = 0.95, seed: int = 0, *, draws: int = DRAWS
) -> comparison.Comparison:
    """The mean AP of ``b`` minus that of ``a``, with a paired bootstrap interval and a verdict.

    Both must have the same rules, class names, images and ground truth. Without ids, images are
    paired in their order of arrival.
    """
    return comparison.compare(_card_of(a, "compare"), _card_of(b, "compare"), level, seed, draws)


def load(path: str | os.PathLike[str]) -> Result:
    """Open a file that `Result.save` wrote. It needs no MXNet."""
    return Result(saved.load(path))


def _unpickled(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Result:
    """Pickles name this function."""
    return Result(schema.card_of(schema.Document(header, arrays)))


def _labelled(subject: Result, others: Iterable[Any], caller: str) -> dict[str, Scorecard]:
    """The cards by distinct label, the subject's first. A dict may name the subject too."""
    entries: list[tuple[Any, Result]] = []
    for other in others:
        entries += other.items() if isinstance(other, Mapping) else [(None, other)]
    named = [at for at, (label, result) in enumerate(entries) if result is subject and label is not None]
    first = entries.pop(named[0]) if named else ("this result", subject)
    cards: dict[str, Scorecard] = {}
    for number, (label, result) in enumerate([first, *entries], start=1):
        text = f"result {number}" if label is None else str(label)
        while text in cards:
            text += f" ({number})"
        cards[text] = _card_of(result, caller)
    return cards


def _card_of(result: Result, caller: str) -> Scorecard:
    if not isinstance(result, Result):
        raise TypeError(
            f"{caller} takes Result objects, such as metric.result(); got {type(result).__name__}"
        )
    return result._card
