"""The public face of an evaluation."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Iterable, Mapping, Union

import numpy as np

from ._compat.former_names import finder_for
from .analysis import comparison, images, intervals, thresholds
from .analysis.bootstrap import BOOTSTRAP_SAMPLES
from .analysis.calibration import Calibration, calibration
from .analysis.confusion import Confusion, confusion
from .analysis.errors import Errors, errors
from .analysis.groups import Groups, by
from .analysis.images import gallery, image_mask
from .analysis.overview import class_table, scalars
from .analysis.papers import side_by_side
from .arguments import real_number, whole_number
from .offline.explain import Explanation, explain_result
from .offline.rescore import rescore
from .pages import explorer, report
from .plots import bars, curves, picture
from .public import public
from .scoring import slicing
from .scoring.merging import merge_scorecards
from .scoring.scorecard import ClassKey, Scorecard, common_origin, origin_of, with_origin
from .scoring.setting import Curve, Scope, Setting
from .scoring.summary import coco_arrays, statistics
from .storage import saved, schema
from .structures.rules import Rules
from .table import ShownAsTable, Table

Classes = Union[ClassKey, Iterable[ClassKey], None]


@public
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
    def image_ids(self) -> list[Any]:
        """Ascending. Where none were given, the images' numbers by arrival."""
        return self._card.records.image_ids.tolist()

    @property
    def num_repeated(self) -> int:
        """How many images were left out because their id had been seen already."""
        return self._card.records.num_repeated

    def scalars(self) -> dict[str, float]:
        """For any tracker: ``"mAP"``, the summary, and ``"AP/<class>"``, without those that are undefined."""
        return scalars(self._card)

    def select(
        self,
        images: Iterable[int | str] | None = None,
        classes: Classes = None,
        min_score: float | None = None,
        max_dets: int | None = None,
    ) -> Result:
        """The result that a fresh evaluation of just this part would give. It needs no MXNet.

        Parameters
        ----------
        images
            Image ids.
        min_score
            Keeps ``score >= min_score``.
        max_dets
            Keeps that many of the best detections in each image and class.
        """
        if min_score is not None and not math.isfinite(real_number(min_score, "min_score")):
            raise ValueError(f"min_score must be finite, got {min_score}")
        mask = None if images is None else image_mask(self._card.records, images)
        floor = None if min_score is None else float(min_score)
        cap = None if max_dets is None else whole_number(max_dets, "max_dets", least=1)
        return Result(slicing.select(self._card, mask, self._chosen(classes), floor, cap))

    def by(
        self, groups: Any, level: float = 0.95, seed: int = 0, *, draws: int = BOOTSTRAP_SAMPLES
    ) -> Groups:
        """The mAP and its interval for each label that a dict, function or Series gives the image ids."""
        return by(self._card, groups, level, seed, draws)

    def rescore(
        self,
        protocol: str | None = None,
        ctx: Any = None,
        *,
        merge_classes: bool | Mapping[str, Classes] | None = None,
        iou_threshold: float | None = None,
        convention: str | None = None,
        pixel_offset: int | None = None,
        use_difficult: bool | None = None,
        iou_thresholds: Iterable[float] | float | None = None,
        max_dets: Iterable[int] | int | None = None,
        area_ranges: Mapping[str, tuple[float, float]] | None = None,
        memory_mb: float = 256,
    ) -> Result:
        """Match the kept boxes again under other rules. Needs ``diagnostics=True``, and MXNet.

        The keywords are those of `evaluate`, and what is not given stays as it was. ``merge_classes`` is True
        to take all classes as one, or such as ``{"vehicle": ["car", "bus"]}``.
        """
        options = {
            "iou_threshold": iou_threshold,
            "convention": convention,
            "pixel_offset": pixel_offset,
            "use_difficult": use_difficult,
            "iou_thresholds": iou_thresholds,
            "max_dets": max_dets,
            "area_ranges": area_ranges,
        }
        card = rescore(self._card, protocol, merge_classes, ctx, memory_mb, options)
        return Result(with_origin(card, origin_of(self._card.records)))

    def explain(
        self, theirs: float | str | None = None, ctx: Any = None, *, memory_mb: float = 256
    ) -> Explanation:
        """The mAP under each common convention. Needs ``diagnostics=True``, and MXNet.

        ``theirs`` is a figure from elsewhere, such as 0.744 or ``"74.40%"``, to be traced to its convention.
        """
        return explain_result(self._card, theirs, ctx, memory_mb)

    def curve(self, name: ClassKey, iou: float | None = None, area: str = "all") -> Curve:
        """One class's ``recall``, ``precision`` and ``scores``, best score first."""
        return self._lane(iou, area).curve(self._card.class_index_of(name))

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
        self,
        classes: Classes = None,
        ax: Any = None,
        *,
        iou: float | None = None,
        area: str = "all",
        label: str | None = None,
    ) -> Any:
        """Draw precision against recall, and return the Axes. ``label`` names the result in the legend."""
        return curves.plot_curves(self._lane(iou, area), self._chosen(classes), ax, label)

    def plot_grid(self, classes: Classes = None, *, iou: float | None = None, area: str = "all") -> Any:
        """Draw a small curve for each class, and return the Figure."""
        return curves.plot_grid(self._lane(iou, area), self._chosen(classes))

    def plot_ap(
        self,
        classes: Classes = None,
        ax: Any = None,
        *,
        iou: float | None = None,
        area: str = "all",
        label: str | None = None,
    ) -> Any:
        """Draw each class's AP as sorted bars, and return the Axes. By default, over all IoU thresholds."""
        return bars.plot_ap(self._card, Scope.select(self._card, iou, area), self._chosen(classes), ax, label)

    def plot_thresholds(
        self,
        classes: Classes = None,
        ax: Any = None,
        *,
        iou: float | None = None,
        area: str = "all",
        label: str | None = None,
    ) -> Any:
        """Draw the pooled precision, recall and F1 against the score threshold, and return the Axes."""
        return curves.plot_thresholds(self._lane(iou, area), self._chosen(classes), ax, label)

    def explore(
        self,
        *others: Result | Mapping[str, Result],
        images: Any = None,
        size: Any = None,
        draws: int = BOOTSTRAP_SAMPLES,
    ) -> Any:
        """An interactive page for Jupyter: the classes, their curves, thresholds and mistakes.

        Parameters
        ----------
        others
            Results to compare with, or a dict of them by label, which may name this one too.
        images, size
            As for `gallery`. With them, the worst images show as thumbnails.
        draws
            For the intervals of a comparison.
        """
        return report.of_results(_labelled(self, others, "explore"), images, size, draws=draws)

    def to_html(
        self,
        path: str | os.PathLike[str],
        *others: Result | Mapping[str, Result],
        images: Any = None,
        size: Any = None,
        draws: int = BOOTSTRAP_SAMPLES,
    ) -> None:
        """Write the page of `explore` as one file that works offline."""
        path, cards = explorer.checked_path(path), _labelled(self, others, "to_html")
        explorer.write(path, report.of_results(cards, images, size, draws=draws))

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
        setting, places = self._lane(iou, area), self._card.class_indices_of(classes)
        return thresholds.operating_point(setting, places, precision, recall, confidence, seed)

    def operating_points(
        self,
        classes: Classes = None,
        precision: float | None = None,
        recall: float | None = None,
        *,
        confidence: float | None = None,
        seed: int = 0,
        iou: float | None = None,
        area: str = "all",
    ) -> thresholds.OperatingPoints:
        """`operating_point` for each class on its own. One that misses the target says so in its row."""
        setting, places = self._lane(iou, area), self._card.class_indices_of(classes)
        return thresholds.operating_points(setting, places, precision, recall, confidence, seed)

    def calibration(
        self, classes: Classes = None, bins: int = 10, *, iou: float | None = None, area: str = "all"
    ) -> Calibration:
        """Precision against score in bins of equal width, and the expected calibration error."""
        return calibration(self._lane(iou, area), self._card.class_indices_of(classes), bins)

    def interval(
        self,
        level: float = 0.95,
        seed: int = 0,
        *,
        draws: int = BOOTSTRAP_SAMPLES,
        iou: float | None = None,
        area: str = "all",
    ) -> intervals.Interval:
        """Bootstrap intervals over images, for `mean_ap` and each `ap`, or those at one IoU or size."""
        return intervals.interval(self._card, level, seed, draws, Scope.select(self._card, iou, area))

    def errors(self, *, iou: float | None = None, area: str = "all") -> Errors:
        """The AP lost to each of TIDE's six kinds of error. Needs ``diagnostics=True``."""
        return errors(self._lane(iou, area))

    def confusion(self, threshold: float, *, iou: float | None = None, area: str = "all") -> Confusion:
        """The confusion matrix, with background, at a score threshold. Needs ``diagnostics=True``."""
        return confusion(self._lane(iou, area), threshold)

    def worst_images(
        self,
        threshold: float,
        *,
        classes: Classes = None,
        limit: int | None = 20,
        iou: float | None = None,
        area: str = "all",
    ) -> Table:
        """The images with the most false positives and misses. ``limit=None`` lists all that have any."""
        return images.worst_images(self._lane(iou, area), threshold, limit, self._chosen(classes))

    def false_positives(
        self, name: ClassKey, *, limit: int | None = 20, iou: float | None = None, area: str = "all"
    ) -> Table:
        """One class's most confident false positives; with diagnostics, their kinds and boxes too."""
        return images.false_positives(self._lane(iou, area), self._card.class_index_of(name), limit)

    def misses(
        self, name: ClassKey, *, limit: int | None = 20, iou: float | None = None, area: str = "all"
    ) -> Table:
        """One class's objects that were never found, at any score; with diagnostics, the largest first."""
        return images.misses(self._lane(iou, area), self._card.class_index_of(name), limit)

    def gallery(
        self,
        name: ClassKey,
        images: Any,
        *,
        kind: str = "false_positives",
        limit: int = 12,
        size: Any = None,
        iou: float | None = None,
        area: str = "all",
    ) -> Any:
        """Draw a class's most confident false positives as crops, and return the Figure.

        It needs ``diagnostics=True``.

        Parameters
        ----------
        images
            A folder of pictures that are named by id, or a function from an id to a picture. A result
            without image ids needs the function.
        kind
            ``"false_positives"`` or ``"misses"``.
        size
            The (width, height) that the boxes refer to, if not the picture's; or a function of the id.
        """
        return gallery(self._lane(iou, area), self._card.class_index_of(name), images, kind, limit, size)

    def draw(
        self,
        image_id: int | str,
        image: Any = None,
        *,
        threshold: float | None = None,
        ax: Any = None,
        iou: float | None = None,
        area: str = "all",
        size: tuple[float, float] | None = None,
    ) -> Any:
        """Draw an image's hits, false positives and misses, on ``image`` if given, and return the Axes.

        ``threshold`` defaults to that of the best F1. ``size`` is the (width, height) that the boxes refer
        to, if not the picture's. Needs ``diagnostics=True``.
        """
        return picture.draw(images.image_view(self._lane(iou, area), image_id, threshold), image, ax, size)

    def __reduce__(self) -> tuple[Any, tuple]:
        return Result._from_document, tuple(schema.document_of(self._card))

    @classmethod
    def _from_document(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Result:
        """Pickles name this method."""
        return cls(schema.scorecard_from(schema.Document(header, arrays)))

    @cached_property
    def _stats(self) -> dict[str, float]:
        return {line.key: value for line, value in statistics(self._card).items()} or {"mAP": self.mean_ap}

    def _lane(self, iou: float | None, area: str) -> Setting:
        return Setting.select(self._card, iou, area)

    def _chosen(self, classes: Classes) -> list[int] | None:
        return None if classes is None else self._card.class_indices_of(classes)

    def _table(self) -> Table:
        return class_table(self._card)


def merge(results: Iterable[Result]) -> Result:
    """Join results into the one that a single process would have got.

    An image id that appears twice counts once. Results without ids follow each other in the order
    given. Parts with different rules or class names are refused.
    """
    cards = [card_of(result, "merge") for result in results]
    if not cards:
        raise ValueError("merge needs at least one result")
    return Result(with_origin(merge_scorecards(cards), common_origin(cards)))


def compare(
    a: Result,
    b: Result,
    level: float = 0.95,
    seed: int = 0,
    *,
    draws: int = BOOTSTRAP_SAMPLES,
    iou: float | None = None,
    area: str = "all",
) -> comparison.Comparison:
    """The mean AP of ``b`` minus that of ``a``, with a paired bootstrap interval and a verdict.

    Both must have the same rules, images and ground truth. Classes are paired by name, in any order. Without
    ids, images are paired in their order of arrival.
    """
    first, second = card_of(a, "compare"), card_of(b, "compare")
    return comparison.compare(first, second, level, seed, draws, Scope.select(first, iou, area))


def tabulate(results: Mapping[str, Result], *, by_class: bool | None = None) -> Any:
    """A pandas DataFrame with a row for each result, ready for ``to_markdown()`` or ``to_latex()``.

    Its columns are the summary, then each class's AP: by default for VOC, and not for COCO. If the results'
    rules differ, a last column gives them.
    """
    if not isinstance(results, Mapping):
        raise TypeError(f"tabulate takes a dict of results by label, got {type(results).__name__}")
    return side_by_side({label: card_of(result, "tabulate") for label, result in results.items()}, by_class)


def load(path: str | os.PathLike[str]) -> Result:
    """Open a file that `Result.save` wrote. It needs no MXNet."""
    return Result(saved.load(path))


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
        cards[text] = card_of(result, caller)
    return cards


def card_of(result: Result, caller: str) -> Scorecard:
    if not isinstance(result, Result):
        raise TypeError(
            f"{caller} takes Result objects, such as metric.result(); got {type(result).__name__}"
        )
    return result._card


__getattr__ = finder_for(__name__)
