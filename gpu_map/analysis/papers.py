"""Several results as one table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping

from ..extras import require
from ..scoring.scorecard import Scorecard
from ..scoring.summary import summary_by_key

if TYPE_CHECKING:
    from pandas import DataFrame


def side_by_side(cards: Mapping[Any, Scorecard], by_class: bool | None) -> DataFrame:
    """A row for each card: its summary, and with ``by_class`` each class's AP."""
    pandas = require("pandas", "notebook", "tabulate()")
    rows = []
    for card in cards.values():
        summary = summary_by_key(card) or {"mAP": card.mean_ap}
        with_classes = not card.rules.summary if by_class is None else by_class
        # A class may be called "AP", and must not hide the summary's.
        names: list[Any] = [f"class {key}" if key in ("mAP", *summary) else key for key in card.keys]
        class_aps = dict(zip(names, card.ap.tolist())) if with_classes else {}
        rows.append({**summary, **class_aps})
    frame = pandas.DataFrame(rows, index=list(cards))
    if len({card.rules for card in cards.values()}) > 1:
        frame["rules"] = [str(card.rules) for card in cards.values()]
    return frame
