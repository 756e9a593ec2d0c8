"""Several results as one table."""

from __future__ import annotations

from typing import Any, Mapping

from ..extras import require
from ..scoring.scorecard import Scorecard
from ..scoring.summary import statistics


def side_by_side(cards: Mapping[Any, Scorecard], by_class: bool | None) -> Any:
    pandas = require("pandas", "notebook", "tabulate()")
    rows = []
    for card in cards.values():
        summary = {line.key: value for line, value in statistics(card).items()} or {"mAP": card.mean_ap}
        with_classes = not card.rules.summary if by_class is None else by_class
        # A class may be called "AP", and must not hide the figure.
        names: list[Any] = [f"class {key}" if key in ("mAP", *summary) else key for key in card.keys]
        rows.append({**summary, **dict(zip(names, card.ap.tolist()) if with_classes else ())})
    frame = pandas.DataFrame(rows, index=list(cards))
    if len({card.rules for card in cards.values()}) > 1:
        frame["rules"] = [str(card.rules) for card in cards.values()]
    return frame
