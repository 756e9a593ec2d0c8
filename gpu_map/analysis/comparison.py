"""Whether one result is really better than another on the same images."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..plots.bars import plot_comparison
from ..records import Records
from ..scoring.merging import names_difference, rules_difference
from ..scoring.scorecard import Scorecard
from ..table import ShownAsTable, Table, figure
from .bootstrap import DRAWS, central_range, mean_by_draw, resampled_ap
from .intervals import FEWEST_IMAGES, method_note
from .questions import checked_fraction


@dataclass(frozen=True, repr=False)
class Comparison(ShownAsTable):
    """A paired bootstrap of two results.

    Attributes
    ----------
    delta, low, high : float
        The mean AP of b minus that of a, and its interval.
    level : float
    verdict : str
        The outcome in a sentence.
    by_class : Table
        Columns class, a, b, delta, low and high.
    """

    delta: float
    low: float
    high: float
    level: float
    verdict: str
    by_class: Table

    def plot(self, ax: Any = None) -> Any:
        """Draw each class's change with its interval, and return the Axes."""
        return plot_comparison(self.by_class, (self.delta, self.low, self.high), self.level, self.verdict, ax)

    def _table(self) -> Table:
        return self.by_class


def compare(a: Scorecard, b: Scorecard, level: float = 0.95, seed: int = 0, draws: int = DRAWS) -> Comparison:
    level = checked_fraction(level, "level", allow_one=False)
    difference = (
        rules_difference(a.rules, b.rules)
        or names_difference(a, b)
        or _images_difference(a.records, b.records)
        or _truth_difference(a.records, b.records)
    )
    if difference:
        raise ValueError(f"cannot compare results that differ in {difference}")
    drawn_a, drawn_b = resampled_ap([a, b], draws, seed)
    delta = b.mean_ap - a.mean_ap
    low, high = central_range(mean_by_draw(drawn_b) - mean_by_draw(drawn_a), level)
    verdict = _verdict(delta, low, high, level, a.records.num_images)

    # Without names, each result may hold classes that only it detected.
    ids = np.union1d(a.class_ids, b.class_ids)
    names = a.class_names or ()
    keys = (*names, *ids[len(names) :].tolist())
    ap_a, ap_b = _by_id(a.ap, a, ids).tolist(), _by_id(b.ap, b, ids).tolist()
    changes = _by_id(drawn_b, b, ids) - _by_id(drawn_a, a, ids)  # (draws, classes)
    rows = [
        (key, before, after, after - before, *central_range(column, level))
        for key, before, after, column in zip(keys, ap_a, ap_b, changes.T)
    ]
    notes = [f"mAP {figure(a.mean_ap)} for a and {figure(b.mean_ap)} for b; {method_note(a, draws)}", verdict]
    table = Table(["class", "a", "b", "delta", "low", "high"], rows, str(a.rules), notes)
    return Comparison(delta, low, high, level, verdict, table)


def _verdict(delta: float, low: float, high: float, level: float, num_images: int) -> str:
    if math.isnan(delta) or math.isnan(low):
        return "Nothing to compare: the mAP is undefined."
    if num_images < FEWEST_IMAGES:
        outcome = "Too few images to tell"
    elif low > 0:
        outcome = "b is better than a"
    elif high < 0:
        outcome = "b is worse than a"
    else:
        outcome = "No clear difference"
    return f"{outcome}: b - a is {delta:+.4f} mAP, {level * 100:g}% interval {low:+.4f} to {high:+.4f}."


def _by_id(values: np.ndarray, card: Scorecard, ids: np.ndarray) -> np.ndarray:
    """Spread (..., C) values over ``ids``, with NaN for the classes that the card lacks."""
    spread = np.full((*values.shape[:-1], len(ids)), np.nan)
    spread[..., np.searchsorted(ids, card.class_ids)] = values
    return spread


def _images_difference(a: Records, b: Records) -> str | None:
    if a.num_images != b.num_images:
        return f"their images: a has {a.num_images:,} and b has {b.num_images:,}"
    if a.num_images and a.has_ids != b.has_ids:
        return f"their images: only {'a' if a.has_ids else 'b'} has image ids"
    theirs = set(b.image_ids.tolist())
    lacking = [image_id for image_id in a.image_ids.tolist() if image_id not in theirs]
    return f"their images: b lacks {len(lacking):,} of a's ids, such as {lacking[0]!r}" if lacking else None


def _truth_difference(a: Records, b: Records) -> str | None:
    """The first image whose count of some class's objects is not the same in both."""
    pairs = [
        np.stack([objects.images, objects.classes], axis=1)[objects.counted[:, 0]]  # (G, 2)
        for objects in (a.objects, b.objects)
    ]
    groups, group_of = np.unique(np.concatenate(pairs), axis=0, return_inverse=True)
    ours, theirs = (
        np.bincount(of, minlength=len(groups)) for of in np.split(group_of.ravel(), [len(pairs[0])])
    )
    differing = np.flatnonzero(ours != theirs)
    if not len(differing):
        return None
    first = differing[0]
    image, class_id = groups[first].tolist()
    advice = "" if a.has_ids else ". Without image_ids, images are paired in their order of arrival"
    return (
        f"their ground truth: in image {a.image_ids.item(image)!r}, "
        f"the count of class {class_id} is {ours[first]} in a and {theirs[first]} in b{advice}"
    )
