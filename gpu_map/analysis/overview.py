"""The table of a result."""

from __future__ import annotations

import numpy as np

from ..protocol import COCORules
from ..scoring.matching import Matching
from ..scoring.scorecard import Scorecard
from ..scoring.summary import statistics
from ..table import Table, figure
from .questions import setting
from .thresholds import sweep


def class_table(card: Scorecard) -> Table:
    """Each class's AP, counts and best F1, between the rules and the summary."""
    matching = Matching.select(card)
    rows = zip(
        card.keys,
        card.ap.tolist(),
        matching.object_counts.tolist(),
        np.diff(card.class_starts).tolist(),
        (_best_f1(matching, place) for place in range(len(card.keys))),
    )
    return Table(
        ["class", "AP", "objects", "detections", "best F1"], rows, str(card.rules), _summary(matching)
    )


def _best_f1(matching: Matching, place: int) -> float:
    if not matching.object_counts[place]:
        return float("nan")
    return float(sweep(matching, [place]).f1.max(initial=0))


def _summary(matching: Matching) -> list[str]:
    card, records = matching.card, matching.card.records
    classes = _counted(int(np.count_nonzero(~np.isnan(card.ap))), "class", "classes")
    lines = [
        f"mAP {figure(card.mean_ap)} over {classes} and {_counted(records.num_images, 'image', 'images')}"
    ]
    if isinstance(card.rules, COCORules):
        figures = statistics(card)
        for kind in ("AP", "AR"):
            lines.append(", ".join(f"{one.key} {figure(one.value)}" for one in figures if one.kind == kind))
        lines.append(f"Best F1 is at {setting(matching)}.")
    if records.num_repeated:
        lines.append(f"Left out: {_counted(records.num_repeated, 'repeated image', 'repeated images')}.")
    return lines


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
