"""Each result held against each other, as summary.js and classes.js read it."""

from __future__ import annotations

from functools import lru_cache
from itertools import permutations
from typing import Any, Sequence

import numpy as np

from ..analysis.bootstrap import resampled_ap
from ..analysis.comparison import compare_resampled, outcome_in_words
from ..analysis.intervals import method_note
from ..analysis.pairing import paired
from ..scoring.scorecard import ClassKey, Scorecard
from .packing import packed


def pairs_content(
    cards: Sequence[Scorecard], keys: Sequence[ClassKey], level: float, seed: int, num_samples: int
) -> dict[str, Any]:
    """By "b a", the results' numbers: what `compare(a, b)` gives, or why it refuses."""
    resampled = lru_cache(maxsize=None)(lambda card: resampled_ap([card], num_samples, seed)[0])
    pairs: dict[str, Any] = {}
    for (baseline, a), (subject, b) in permutations(enumerate(cards), 2):
        try:
            b = paired(a, b)
        except ValueError as error:
            pairs[f"{subject} {baseline}"] = {"refusal": str(error)}
            continue
        comparison = compare_resampled(a, b, resampled(a), resampled(b), level)
        ends = {row.class_: (row.low, row.high) for row in comparison.by_class}
        by_row = [(comparison.low, comparison.high), *(ends.get(key, (np.nan, np.nan)) for key in keys)]
        pairs[f"{subject} {baseline}"] = {
            "outcome": outcome_in_words(comparison.outcome, comparison.names),
            "level": f"{level * 100:g}%",
            "method": method_note(a, num_samples),
            "ends": packed(np.array(by_row), "f8"),
        }
    return pairs
