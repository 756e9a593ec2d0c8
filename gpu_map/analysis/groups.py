"""The mAP of each group of images, such as by day and by night."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Callable

import numpy as np

from ..plots.bars import plot_groups
from ..public import public
from ..scoring.scorecard import Scorecard
from ..scoring.slicing import select
from ..table import ShownAsTable, Table
from .intervals import FEWEST_IMAGES, interval
from .questions import checked_fraction

if TYPE_CHECKING:
    from matplotlib.axes import Axes
MOST_GROUPS = 200


@public
@dataclass(frozen=True, repr=False)
class Groups(ShownAsTable):
    """Each group's mAP with its interval.

    Attributes
    ----------
    by_group : Table
        Columns group, images, classes (those that its mean is over), mAP, low and high.
    level : float
        The confidence level of the intervals.

    Examples
    --------
    >>> import gpu_map
    >>> preds = [[[0, 0.9, 100, 100, 150, 150], [0, 0.6, 0, 0, 90, 90]]]
    >>> result = gpu_map.evaluate([[[0, 0, 0, 90, 90]]], preds, "voc", diagnostics=True)
    >>> result.by({0: "night"}).by_group[0]
    Row(group='night', images=1, classes=1, map=0.5, low=0.5, high=0.5)
    """

    by_group: Table
    level: float

    def plot(self, ax: Axes | None = None, *, label: str | None = None) -> Axes:
        """Draw each group's mAP with its interval, and return the Axes.

        Parameters
        ----------
        ax
            The Axes to draw on; by default, that of a new figure.
        label
            Names this result in the legend, where several share an Axes.
        """
        return plot_groups(self.by_group, self.level, ax, label)

    def _table(self) -> Table:
        return self.by_group


def by(card: Scorecard, groups: Any, level: float, seed: int, num_samples: int) -> Groups:
    level = checked_fraction(level, "level", allow_one=False)
    ids = card.records.image_ids.tolist()
    label_of = _labeller(groups)
    members: dict[Any, list[int]] = {}
    for position, id_ in enumerate(ids):
        label = label_of(id_)
        if label is not None and not (isinstance(label, float) and math.isnan(label)):
            members.setdefault(label.item() if isinstance(label, np.generic) else label, []).append(position)
    if ids and not members:
        raise ValueError(f"groups has a label for none of this result's image ids, such as {ids[0]!r}")
    if len(members) > MOST_GROUPS:
        raise ValueError(
            f"groups gives {len(members):,} labels, and the limit is {MOST_GROUPS}; bin them first"
        )

    rows = []
    for label in _in_order(list(members)):
        part = select(card, np.isin(np.arange(len(ids)), members[label]))
        estimate = interval(part, level, seed, num_samples)
        num_classes = int(np.count_nonzero(~np.isnan(part.ap)))
        rows.append((label, len(members[label]), num_classes, estimate.mean_ap, estimate.low, estimate.high))
    table = Table(["group", "images", "classes", "mAP", "low", "high"], rows)

    notes = [f"{level * 100:g}% intervals, from {num_samples:,} bootstrap samples of each group's images"]
    unlabelled = len(ids) - sum(row.images for row in table)
    if unlabelled:
        notes.append(f"Left out for want of a label: {unlabelled:,} of {len(ids):,} images")
    if len({row.classes for row in table}) > 1:
        notes.append("The groups' means are over different numbers of classes")
    if any(row.images < FEWEST_IMAGES for row in table):
        notes.append(f"With under {FEWEST_IMAGES} images, an interval is too narrow")
    return Groups(Table(table.columns, table, card.heading, notes), level)


def _labeller(groups: Any) -> Callable[[Any], Any]:
    if hasattr(groups, "dropna") and getattr(groups, "ndim", None) == 1:  # a pandas Series
        if not groups.index.is_unique:
            raise ValueError("groups must have one label for each image id, and its index repeats")
        return dict(groups.dropna().items()).get
    if hasattr(groups, "keys") and not hasattr(groups, "ndim"):
        return dict(groups).get
    if not callable(groups):
        raise TypeError(f"groups must be a dict, a function or a pandas Series, got {type(groups).__name__}")
    return groups


def _in_order(labels: list[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=str)
