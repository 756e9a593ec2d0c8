"""What the analyses share: checks of their arguments, and the terms of the matching they ask about."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from ..protocol import COCORules
from ..scoring.matching import Matching


def checked_threshold(value: Any) -> float:
    """A score threshold: any number but NaN."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"threshold must be a number, got {value!r}")
    if math.isnan(value):
        raise ValueError("threshold must be a number, got nan")
    return float(value)


def checked_fraction(value: Any, argument: str, *, allow_one: bool) -> float:
    """A number above 0 and below 1, or up to 1."""
    bounds = "(0, 1]" if allow_one else "(0, 1)"
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{argument} must be a number in {bounds}, got {value!r}")
    if not (0 < float(value) < 1 or (allow_one and float(value) == 1)):
        raise ValueError(f"{argument} must lie in {bounds}, got {value}")
    return float(value)


def diagnostic(column: np.ndarray | None, question: str) -> np.ndarray:
    """A column that only diagnostics record; without it, an error that names the option."""
    if column is None:
        raise ValueError(
            f"{question} needs the boxes and their overlaps, which this result does not hold. "
            "Evaluate with diagnostics=True (or --diagnostics), in every part that is merged."
        )
    return column


def kept_by(matching: Matching, threshold: float) -> np.ndarray:
    """(D,) whether each detection scores at least ``threshold``. A NaN score never does."""
    # Against float32 scores, NumPy would round the threshold to float32.
    return matching.card.records.detections.scores.astype(np.float64) >= threshold


def missed_objects(matching: Matching, kept: np.ndarray) -> np.ndarray:
    """(G,) the objects that count, and that none of the ``kept`` (D,) detections found."""
    return matching.counted_objects & ~np.append(kept, False)[matching.found_by]


def passes(matching: Matching, overlaps: np.ndarray) -> np.ndarray:
    """Whether each overlap is enough for a match."""
    rules = matching.card.rules
    needed = min(matching.iou, 1 - 1e-10) if isinstance(rules, COCORules) else matching.iou
    return overlaps > needed if rules.strict_threshold else overlaps >= needed


def detection_places(matching: Matching) -> np.ndarray:
    """(D,) the place of each detection's class."""
    return np.repeat(np.arange(len(matching.card.keys)), np.diff(matching.card.class_starts))


def best_claims(matching: Matching, rows: np.ndarray, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of detections ``rows`` that claim ``objects``, each object's best-scored one, and that object."""
    order = np.argsort(-matching.card.records.detections.scores[rows], kind="stable")
    claimed, first = np.unique(objects[order], return_index=True)
    return rows[order[first]], claimed


def setting(matching: Matching) -> str:
    """The matching in words, for titles."""
    area = "" if matching.area == "all" else f", area {matching.area}"
    return f"IoU {matching.iou:g}{area}"
