"""The staircase whose area, or whose height on the recall grid, is the AP."""

from __future__ import annotations

import numpy as np


def envelope_steps(recall: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the precision envelope, from recall 0 until it falls to precision 0.

    Each height holds back to the recall before it: matplotlib's ``drawstyle="steps-pre"``.

    >>> envelope_steps(np.array([0.25, 0.25, 0.5]), np.array([1, 0.5, 0.6]))
    (array([0.  , 0.25, 0.5 , 0.5 ]), array([1. , 1. , 0.6, 0. ]))
    """
    corners = envelope_corners(recall, precision)
    if not len(corners):
        return np.zeros(2), np.zeros(2)
    x, y = recall[corners], precision[corners]
    return np.concatenate([[0], x, x[-1:]]), np.concatenate([y[:1], y, [0]])


def envelope_corners(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The points that gain recall, at a precision that no later point reaches."""
    best_later = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1][1:]  # (n,)
    return np.flatnonzero((precision > best_later) & (np.diff(recall, prepend=0) > 0))
