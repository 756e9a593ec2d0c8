"""The option ``area_ranges``, which splits the objects by size."""

from __future__ import annotations

import math
from typing import Any, Mapping, Tuple

from ..structures.rules import UNLIMITED_AREA

AreaRanges = Tuple[Tuple[str, float, float], ...]  # name, low, high


def checked_area_ranges(ranges: Any) -> AreaRanges:
    """A user's ranges, after "all"."""
    if not isinstance(ranges, Mapping):
        raise TypeError(f"area_ranges must map names to (low, high), got {ranges!r}")
    return tuple(_area_range(*entry) for entry in {"all": (0.0, UNLIMITED_AREA), **ranges}.items())


def saved_area_ranges(ranges: AreaRanges) -> dict[str, list[float | None]]:
    """JSON has no infinity, so an open end is None."""
    return {name: [None if math.isinf(end) else end for end in (low, high)] for name, low, high in ranges}


def _area_range(name: Any, bounds: Any) -> tuple[str, float, float]:
    if not isinstance(name, str):
        raise TypeError(f"area_ranges must have strings as names, got {name!r}")
    try:
        low, high = (math.inf if end is None else float(end) for end in bounds)
    except (TypeError, ValueError):
        raise TypeError(f"area_ranges[{name!r}] must be two numbers (low, high), got {bounds!r}") from None
    if not 0 <= low <= high:
        raise ValueError(f"area_ranges[{name!r}] must have 0 <= low <= high, got {bounds!r}")
    return name, low, high
