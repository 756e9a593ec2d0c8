"""Each result held against each other, as summary.js and classes.js read it."""

from __future__ import annotations

from functools import lru_cache
from itertools import permutations
from typing import Any, Sequence

import numpy as np

from ..analysis.bootstrap import resampled_ap
from ..analysis.comparison import compare_draws, paired
from ..analysis.intervals import method_note
from ..scoring.scorecard import ClassKey, Scorecard
from .packing import packed


def pairs_content(
    cards: Sequence[Scorecard], keys: Sequence[ClassKey], level: float, seed: int, draws: int
) -> dict[str, Any]:
    """By "b a", the results' numbers: what `compare(a, b)` gives, or why it refuses."""
    drawn = lru_cache(maxsize=None)(lambda card: resampled_ap([card], draws, seed)[0])
    pairs: dict[str, Any] = {}
    for (baseline, a), (subject, b) in permutations(enumerate(cards), 2):
        try:
            b = paired(a, b)
        except ValueError as error:
            pairs[f"{subject} {baseline}"] = {"refusal": str(error)}
            continue
        found = compare_draws(a, b, drawn(a), drawn(b), level)
        ends = {row.class_: (row.low, row.high) for row in found.by_class}
        by_row = [(found.low, found.high), *(ends.get(key, (np.nan, np.nan)) for key in keys)]
        pairs[f"{subject} {baseline}"] = {
            "outcome": found.verdict.partition(":")[0],
            "level": f"{level * 100:g}%",
            "method": method_note(a, draws),
            "ends": packed(np.array(by_row), "f8"),
        }
    return pairs
