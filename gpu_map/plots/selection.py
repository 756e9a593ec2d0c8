"""Which classes a plot shows, and in what order."""

from __future__ import annotations

from typing import Sequence

import numpy as np


def by_falling_value(values: np.ndarray, indices: Sequence[int] | None = None) -> list[int]:
    """The given indices, or all, from the highest value down to NaN.

    >>> by_falling_value(np.array([0.2, np.nan, 0.7]))
    [2, 0, 1]
    """
    chosen = np.arange(len(values)) if indices is None else np.array(indices, int)
    return chosen[np.argsort(-values[chosen], kind="stable")].tolist()


def both_ends(ranked: list[int], most: int) -> list[int]:
    """At most that many, half from each end.

    >>> both_ends([5, 4, 3, 2, 1], 4)
    [5, 4, 2, 1]
    """
    return ranked if len(ranked) <= most else ranked[: most // 2] + ranked[most // 2 - most :]
