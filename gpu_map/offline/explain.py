"""Why two tools give different figures for the same detections."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Iterator, NamedTuple

import numpy as np

from ..scoring import slicing
from ..scoring.precision import mean_of_defined
from ..scoring.scorecard import Scorecard
from ..structures.dataset import Dataset
from ..structures.rules import Rules, make_rules
from ..table import ShownAsTable, Table
from .diagnose import in_words, mixups, quiet_scorer
from .engine import score_and_check, working_context
from .rescore import kept_boxes, reached_its_cap, require_boxes

_FLOORS, _CAPS = (0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.3, 0.5), (100, 10, 1)
_SHOWN_FLOORS = (0.01, 0.05, 0.25, 0.5)
_MOST_NAMED = 5


class _Convention(NamedTuple):
    name: str
    rules: Rules
    used_by: str
    differs: str
    threshold: int | None = None  # the one among the rules' thresholds, if not all


_COCO = make_rules("coco", {"area_ranges": {}})
_DEVKIT = make_rules("voc", {})
_CONVENTIONS = (
    _Convention(
        "VOC07 11-point",
        make_rules("voc07", {}),
        "devkit 2007, GluonCV VOC07MApMetric",
        "11 recalls, sides + 1",
    ),
    _Convention("VOC all-point", _DEVKIT, "devkit from 2010, GluonCV VOCMApMetric", "all recalls, sides + 1"),
    _Convention(
        "mxnet-ssd 11-point",
        make_rules("voc07", {"convention": "ssd"}),
        "mxnet-ssd VOC07MApMetric",
        "11 recalls, IoU > 0.5",
    ),
    _Convention(
        "mxnet-ssd all-point",
        make_rules("voc", {"convention": "ssd"}),
        "mxnet-ssd MApMetric",
        "all recalls, IoU > 0.5",
    ),
    _Convention(
        "all-point, no offset",
        make_rules("voc", {"pixel_offset": 0}),
        "tools for normalised boxes",
        "all recalls, IoU >= 0.5",
    ),
    _Convention("COCO AP", _COCO, "pycocotools, GluonCV COCO metric", "101 recalls, IoU 0.50:0.95"),
    _Convention("COCO AP50", _COCO, "pycocotools", "101 recalls, IoU 0.5, second choices", 0),
    _Convention("COCO AP75", _COCO, "pycocotools", "101 recalls, IoU 0.75", 5),
)


class _Variant(NamedTuple):
    """What a tool may do besides."""

    counts_flagged: bool = False
    floor: float | None = None
    cap: int | None = None

    def __str__(self) -> str:
        parts = (
            self.counts_flagged and "difficult boxes and crowds counted",
            self.floor and f"scores from {self.floor:g}",
            self.cap and f"at most {self.cap} per image and class",
        )
        return ", ".join(part for part in parts if part)

    @property
    def changes(self) -> int:
        return sum(map(bool, self))


@dataclass(frozen=True, repr=False)
class Explanation(ShownAsTable):
    """The same detections' mAP under each common convention.

    Attributes
    ----------
    figures : dict
        The mAP by convention, then by what is changed in the rules in use.
    matches : tuple of str
        The simplest conventions that give ``theirs``.
    mixups : tuple of str
        What looks misread, with the figure under the other reading.
    """

    figures: dict[str, float]
    matches: tuple[str, ...]
    mixups: tuple[str, ...]
    _shown: Table

    def _table(self) -> Table:
        return self._shown


def explain_result(card: Scorecard, theirs: Any, ctx: Any, memory_mb: float) -> Explanation:
    require_boxes(card.rules, "explain()")
    capped = f"This result kept only {card.rules.det_limit} detections for each image and class."
    notes = [capped] if reached_its_cap(card) else []
    return explain(kept_boxes(card, card.rules, "explain()"), card.rules, theirs, ctx, memory_mb, notes)


def explain(
    dataset: Dataset, rules: Rules, theirs: Any, ctx: Any, memory_mb: float, notes: list[str]
) -> Explanation:
    require_boxes(rules, "explain")
    target = None if theirs is None else _Target.of(theirs)
    ctx = working_context(ctx)
    card, findings = score_and_check(dataset, rules, ctx, False, memory_mb)
    figures = _Figures(dataset, quiet_scorer(ctx, memory_mb))
    in_pixels = findings.labels.units != "normalised"
    conventions = [one for one in _CONVENTIONS if in_pixels or not one.rules.pixel_offset]
    own = _Convention("the rules in use", rules, "", "")
    variants = figures.variants

    rows = [(one.name, figures.of(one, _Variant()), one.used_by, one.differs) for one in conventions]
    rows.append((own.name, card.mean_ap, "", ""))
    for variant in variants:
        if variant.changes == 1 and variant.floor in (None, *_SHOWN_FLOORS) and figures.applies(own, variant):
            figure = figures.of(own, variant)
            rows.append((f"... with {variant}", figure, "", f"{figure - card.mean_ap:+.4f}"))
    found = list(mixups(dataset, card, findings, figures.scorer))
    said = tuple(in_words(*mixup, card.mean_ap) for mixup in found)
    notes = [f"The rules in use: {rules}.", *notes, *said]
    notes += ["The boxes are normalised, so conventions that add a pixel are left out."] * (not in_pixels)

    matches: list[str] = []
    if target is not None:
        conventions += [own] * all(str(one.rules) != str(rules) for one in conventions)
        matches = [f"{own.name}, with the input corrected" for _, figure in found if target.fits(figure)]
        matches = _simplest(target, conventions, figures) or matches
        notes.append(target.verdict(matches, {name: figure for name, figure, *_ in rows}))
    table = Table(["convention", "mAP", "used by", "what differs"], rows, notes=notes)
    return Explanation({name: figure for name, figure, *_ in rows}, tuple(matches), said, table)


class _Figures:
    """Matches once for each set of rules. Floors and caps only slice."""

    def __init__(self, dataset: Dataset, scorer: Any) -> None:
        self.scorer, self._dataset = scorer, dataset
        self._card = lru_cache(maxsize=None)(self._matched)
        self._part = lru_cache(maxsize=1)(self._sliced)
        rows = dataset.dets
        lowest = np.nanmin(rows.scores, initial=np.inf)
        most = np.unique(rows.images * 2**16 + rows.classes, return_counts=True)[1].max(initial=0)
        # Only what would change something.
        choices = (
            (False, True)[: 1 + bool((dataset.gts.crowd_or_difficult > 0).any())],
            (None, *(floor for floor in _FLOORS if floor > lowest)),
            (None, *(cap for cap in _CAPS if cap < most)),
        )
        self.variants = [_Variant(*choice) for choice in itertools.product(*choices)]

    def applies(self, convention: _Convention, variant: _Variant) -> bool:
        rules = convention.rules
        is_below_cap = not (variant.cap and rules.det_limit) or variant.cap < rules.det_limit
        return is_below_cap and (rules.ignores_crowd_or_difficult or not variant.counts_flagged)

    def of(self, convention: _Convention, variant: _Variant) -> float:
        card = self._part(convention.rules, variant)
        at = convention.threshold
        return card.mean_ap if at is None else mean_of_defined(card.ap_in(0)[:, at])

    def _sliced(self, rules: Rules, variant: _Variant) -> Scorecard:
        card = self._card(rules, variant.counts_flagged)
        return (
            slicing.select(card, None, None, variant.floor, variant.cap)
            if variant.floor or variant.cap
            else card
        )

    def _matched(self, rules: Rules, counts_flagged: bool) -> Scorecard:
        gts = self._dataset.gts
        if counts_flagged:
            gts = replace(gts, crowd_or_difficult=np.zeros(len(gts)))
        return self.scorer(self._dataset._replace(gts=gts), rules)


def _simplest(target: _Target, conventions: list[_Convention], figures: _Figures) -> list[str]:
    def fitting(changes: int) -> Iterator[str]:
        for variant in (variant for variant in figures.variants if variant.changes == changes):
            for one in conventions:
                if figures.applies(one, variant) and target.fits(figures.of(one, variant)):
                    yield f"{one.name}, with {variant}" if changes else one.name

    # With more changes, some combination would fit any figure by chance.
    return next(filter(None, (list(fitting(changes)) for changes in range(3))), [])


class _Target(NamedTuple):
    """A figure from elsewhere, which stands for all that round to it."""

    text: str
    value: float
    tolerance: float

    @classmethod
    def of(cls, theirs: Any) -> _Target:
        text = str(theirs).strip()
        parts = re.fullmatch(r"(\d{0,3})(?:[.,](\d+))?\s*(%?)", text)
        value = float(f"0{parts[1]}.{parts[2] or 0}") if parts and (parts[1] or parts[2]) else np.inf
        if parts is None or value > 100:
            raise ValueError(f"theirs must be a figure such as 0.744 or 74.4, got {theirs!r}")
        unit = 100 if parts[3] or value > 1 else 1
        # Python prints 0.700 as 0.7, and nobody reports one digit.
        tolerance = min(0.5 * 10.0 ** -len(parts[2] or "") / unit, 0.005)
        return cls(text, value / unit, max(tolerance, 1e-9))

    def fits(self, figure: float | None) -> bool:
        return figure is not None and abs(figure - self.value) <= self.tolerance + 1e-12

    def verdict(self, matches: list[str], figures: dict[str, float]) -> str:
        if matches:
            more = f"; and {len(matches) - _MOST_NAMED} more" * (len(matches) > _MOST_NAMED)
            doubt = " With changes, a fit may be chance: check them in that tool." * (", with " in matches[0])
            return f"{self.text} is given by: {'; '.join(matches[:_MOST_NAMED])}{more}.{doubt}"
        nearest = min(figures, key=lambda name: np.nan_to_num(abs(figures[name] - self.value), nan=np.inf))
        return (
            f"None of these conventions gives {self.text}, even with another floor, cap or count of "
            f"difficult boxes. The nearest above is {nearest} ({figures[nearest]:.4f}). Check that the "
            "images and the detections are the same."
        )
