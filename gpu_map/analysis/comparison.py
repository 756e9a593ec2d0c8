"""Whether one result is really better than another on the same images."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..plots.bars import plot_comparison
from ..public import public
from ..records import Records
from ..scoring.merging import names_difference, rules_difference
from ..scoring.precision import mean_of_defined
from ..scoring.scorecard import Scorecard
from ..scoring.setting import HEADLINE, Scope
from ..scoring.slicing import with_names_in_order
from ..table import ShownAsTable, Table, table_number
from .bootstrap import BOOTSTRAP_SAMPLES, central_range, mean_by_sample, resampled_ap
from .intervals import FEWEST_IMAGES, method_note
from .questions import checked_fraction

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public
@dataclass(frozen=True, repr=False)
class Comparison(ShownAsTable):
    """A paired bootstrap of two results.

    Attributes
    ----------
    delta, low, high : float
        The mean AP of b minus that of a, and its interval.
    level : float
        The confidence level of the intervals.
    verdict : str
        The outcome in a sentence.
    by_class : Table
        Columns class, a, b, delta, low and high.

    Examples
    --------
    >>> import gpu_map
    >>> preds = [[[0, 0.9, 100, 100, 150, 150], [0, 0.6, 0, 0, 90, 90]]]
    >>> result = gpu_map.evaluate([[[0, 0, 0, 90, 90]]], preds, "voc", diagnostics=True)
    >>> gpu_map.compare(result, result.select(min_score=0.7)).delta
    -0.5
    """

    delta: float
    low: float
    high: float
    level: float
    verdict: str
    by_class: Table

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each class's change with its interval, and return the Axes.

        Parameters
        ----------
        ax
            The Axes to draw on; by default, that of a new figure.
        """
        return plot_comparison(self.by_class, (self.delta, self.low, self.high), self.level, self.verdict, ax)

    def _table(self) -> Table:
        return self.by_class


def paired(a: Scorecard, b: Scorecard) -> Scorecard:
    """``b`` with its classes in the order of ``a``'s. Raises if the two cannot be compared image by image."""
    if a.class_names and a.class_names != b.class_names and set(a.class_names) == set(b.class_names or ()):
        b = with_names_in_order(b, a.class_names)
    difference = (
        rules_difference(a.rules, b.rules)
        or names_difference(a, b)
        or _images_difference(a.records, b.records)
        or _gts_difference(a.records, b.records)
    )
    if difference:
        raise ValueError(f"cannot compare results that differ in {difference}")
    return b


def compare(
    a: Scorecard,
    b: Scorecard,
    level: float = 0.95,
    seed: int = 0,
    num_samples: int = BOOTSTRAP_SAMPLES,
    scope: Scope = HEADLINE,
) -> Comparison:
    level = checked_fraction(level, "level", allow_one=False)
    b = paired(a, b)
    resampled_a, resampled_b = resampled_ap([a, b], num_samples, seed, scope)
    return compare_resampled(a, b, resampled_a, resampled_b, level, scope)


def compare_resampled(
    a: Scorecard,
    b: Scorecard,
    resampled_a: np.ndarray,
    resampled_b: np.ndarray,
    level: float,
    scope: Scope = HEADLINE,
) -> Comparison:
    """The comparison of two `paired` cards, given their `resampled_ap` from one seed."""
    mean_a, mean_b = mean_of_defined(scope.ap(a)), mean_of_defined(scope.ap(b))
    delta = mean_b - mean_a
    low, high = central_range(mean_by_sample(resampled_b) - mean_by_sample(resampled_a), level)
    verdict = _verdict(delta, low, high, level, a.records.num_images)

    # Without names, each result may hold classes that only it detected.
    ids = np.union1d(a.class_ids, b.class_ids)
    keys = a.keys_of(ids)
    ap_a, ap_b = _by_id(scope.ap(a), a, ids).tolist(), _by_id(scope.ap(b), b, ids).tolist()
    changes = _by_id(resampled_b, b, ids) - _by_id(resampled_a, a, ids)  # (B, C)
    rows = [
        (key, before, after, after - before, *central_range(column, level))
        for key, before, after, column in zip(keys, ap_a, ap_b, changes.T)
    ]
    notes = [
        f"mAP {table_number(mean_a)} for a and {table_number(mean_b)} for b; "
        f"{method_note(a, len(resampled_a))}",
        verdict,
    ]
    title = scope.heading(a) if a.heading == b.heading else f"a: {scope.heading(a)}. b: {scope.heading(b)}"
    table = Table(["class", "a", "b", "delta", "low", "high"], rows, title, notes)
    return Comparison(delta, low, high, level, verdict, table)


def outcome_of(delta: float, low: float, high: float, num_images: int) -> str:
    """What a change and its interval show, in a few words."""
    if math.isnan(delta) or math.isnan(low):
        return "Nothing to compare"
    if num_images < FEWEST_IMAGES:
        return "Too few images to tell"
    if low > 0:
        return "b is better than a"
    if high < 0:
        return "b is worse than a"
    return "No clear difference"


def _verdict(delta: float, low: float, high: float, level: float, num_images: int) -> str:
    outcome = outcome_of(delta, low, high, num_images)
    if math.isnan(delta) or math.isnan(low):
        return f"{outcome}: the mAP is undefined."
    return f"{outcome}: b - a is {delta:+.4f} mAP, {level * 100:g}% interval {low:+.4f} to {high:+.4f}."


def _by_id(values: np.ndarray, card: Scorecard, ids: np.ndarray) -> np.ndarray:
    """Spread (..., C) values over ``ids``, with NaN for the classes that the card lacks."""
    spread = np.full((*values.shape[:-1], len(ids)), np.nan)
    spread[..., np.searchsorted(ids, card.class_ids)] = values
    return spread


def _images_difference(a: Records, b: Records) -> str | None:
    if a.num_images and b.num_images and a.has_ids != b.has_ids:
        return (
            f"their images: only {'a' if a.has_ids else 'b'} has image ids. "
            "Evaluate the other again, and pass image_ids to its update"
        )
    shared = set(a.image_ids.tolist()).intersection(b.image_ids.tolist())
    if len(shared) == a.num_images == b.num_images:
        return None
    counts = f"their images: a has {a.num_images:,} and b has {b.num_images:,}"
    if not a.has_ids:
        return f"{counts}. Pass image_ids to update, so that the images they share can be told"
    if not shared:
        examples = " and ".join(repr(records.image_ids.item(0)) for records in (a, b) if records.num_images)
        return (
            f"{counts}, and they share no id (their first are {examples}). Give the same images the same ids"
        )
    return (
        f"{counts}, of which they share {len(shared):,}. To compare on those: "
        "shared = set(a.image_ids) & set(b.image_ids); compare(a.select(shared), b.select(shared))"
    )


def _gts_difference(a: Records, b: Records) -> str | None:
    """The first image whose count of some class's objects is not the same in both."""
    pairs = [
        np.stack([objects.images, objects.classes], axis=1)[objects.counted[:, 0]]  # (G, 2)
        for objects in (a.objects, b.objects)
    ]
    groups, group_of = np.unique(np.concatenate(pairs), axis=0, return_inverse=True)
    counts_a, counts_b = (
        np.bincount(indices, minlength=len(groups)) for indices in np.split(group_of.ravel(), [len(pairs[0])])
    )
    differing = np.flatnonzero(counts_a != counts_b)
    if not len(differing):
        return None
    first = differing[0]
    image, class_id = groups[first].tolist()
    advice = "" if a.has_ids else ". Without image_ids, images are paired in their order of arrival"
    return (
        f"their ground truth: in image {a.image_ids.item(image)!r}, "
        f"the count of class {class_id} is {counts_a[first]} in a and {counts_b[first]} in b{advice}"
    )
