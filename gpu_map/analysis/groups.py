"""The mAP of each group of images, such as by day and by night."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

from ..plots.bars import plot_groups
from ..public import public
from ..scoring.scorecard import Scorecard
from ..scoring.slicing import select
from ..table import ShownAsTable, Table
from .intervals import FEWEST_IMAGES, interval
from .questions import checked_fraction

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
    """

    by_group: Table
    level: float

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Draw each group's mAP with its interval, and return the Axes."""
        return plot_groups(self.by_group, self.level, ax, label)

    def _table(self) -> Table:
        return self.by_group


def by(card: Scorecard, groups: Any, level: float, seed: int, draws: int) -> Groups:
    level, ids = checked_fraction(level, "level", allow_one=False), card.records.image_ids.tolist()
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
        found, classes = interval(part, level, seed, draws), int(np.count_nonzero(~np.isnan(part.ap)))
        rows.append((label, len(members[label]), classes, found.mean_ap, found.low, found.high))
    unlabelled = len(ids) - sum(map(len, members.values()))
    notes = [
        f"{level * 100:g}% intervals, from {draws:,} draws of each group's images",
        f"Left out for want of a label: {unlabelled:,} of {len(ids):,} images" * bool(unlabelled),
        "The groups' means are over different numbers of classes" * (len({row[2] for row in rows}) > 1),
        f"With under {FEWEST_IMAGES} images, an interval is too narrow"
        * any(row[1] < FEWEST_IMAGES for row in rows),
    ]
    columns = ["group", "images", "classes", "mAP", "low", "high"]
    return Groups(Table(columns, rows, card.heading, filter(None, notes)), level)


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
