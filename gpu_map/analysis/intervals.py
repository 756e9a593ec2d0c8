"""How much the AP owes to the choice of images."""

from __future__ import annotations

from dataclasses import dataclass

from ..public import public
from ..scoring.precision import mean_of_defined
from ..scoring.scorecard import Scorecard
from ..scoring.setting import HEADLINE, Scope
from ..table import ShownAsTable, Table, figure
from .bootstrap import BOOTSTRAP_SAMPLES, central_range, mean_by_draw, resampled_ap
from .questions import checked_fraction

# Below this, draws are too much alike to stand for new images.
FEWEST_IMAGES = 30


@public
@dataclass(frozen=True, repr=False)
class Interval(ShownAsTable):
    """Percentile bootstrap intervals over images.

    Attributes
    ----------
    mean_ap, low, high : float
        The result's mean AP, and its interval.
    level : float
    by_class : Table
        Columns class, AP, low and high.
    """

    mean_ap: float
    low: float
    high: float
    level: float
    by_class: Table

    def _table(self) -> Table:
        return self.by_class


def interval(
    card: Scorecard,
    level: float = 0.95,
    seed: int = 0,
    draws: int = BOOTSTRAP_SAMPLES,
    scope: Scope = HEADLINE,
) -> Interval:
    level = checked_fraction(level, "level", allow_one=False)
    (drawn,) = resampled_ap([card], draws, seed, scope)  # (draws, C)
    aps = scope.ap(card)
    mean_ap = mean_of_defined(aps)
    low, high = central_range(mean_by_draw(drawn), level)
    rows = [
        (key, ap, *central_range(column, level)) for key, ap, column in zip(card.keys, aps.tolist(), drawn.T)
    ]
    notes = [
        f"mAP {figure(mean_ap)}, {level * 100:g}% interval {figure(low)} to {figure(high)}",
        method_note(card, draws),
    ]
    table = Table(["class", "AP", "low", "high"], rows, scope.heading(card), notes)
    return Interval(mean_ap, low, high, level, table)


def method_note(card: Scorecard, draws: int) -> str:
    """Where an interval comes from, and whether to trust it."""
    count = card.records.num_images
    caution = "; so few images make the intervals too narrow" if 0 < count < FEWEST_IMAGES else ""
    return f"{draws:,} draws of {count:,} image{'' if count == 1 else 's'}{caution}"
