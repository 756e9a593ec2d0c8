"""Score thresholds for people to copy: short, and yet keeping exactly the detections that were counted."""

from __future__ import annotations

import math
from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Context

import numpy as np

from .score_thresholds import Threshold


def threshold_text(threshold: float, scores: np.ndarray) -> str:
    """With four digits, or as few more as keep the same ``scores``, compared in float64 or in their own type.

    >>> threshold_text(0.46817654, np.array([0.3])), threshold_text(0.46817654, np.array([0.46812]))
    ('0.4681', '0.46817')
    """
    if not math.isfinite(threshold) or float(f"{threshold:.6g}") == threshold:  # as a person typed it
        return f"{threshold:.6g}"
    best_dropped = scores[scores.astype(np.float64) < threshold].max(initial=-np.inf)
    for digits in range(4, 17):
        for rounding in (ROUND_HALF_EVEN, ROUND_FLOOR):
            short = float(Context(digits, rounding).create_decimal_from_float(threshold))
            if short <= threshold and scores.dtype.type(short) > best_dropped:
                return repr(short)
    return repr(float(threshold))


def kept_in_words(threshold: Threshold, scores: np.ndarray) -> str:
    if isinstance(threshold, dict):
        return "each class's threshold"
    return "any score" if threshold == -math.inf else f"score >= {threshold_text(threshold, scores)}"
