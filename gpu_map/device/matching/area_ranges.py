"""Area ranges as zones: the stretches between their ends. One byte then says which ranges hold an area."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from ...structures.rules import Rules
from ..ops.tensor import Tensor, full


class AreaRangeCodes:
    """Zone 0 lies in no range, so it also serves for an object that is ignored.

    Attributes
    ----------
    ranges : (zones, A) bool
        Which ranges hold each zone. Rules without ranges have one zone that holds everything.
    """

    def __init__(self, rules: Rules) -> None:
        ends = [(low, high) for _, low, high in rules.area_ranges]
        # Both ends of a range are inside it.
        beyond = [np.nextafter(high, math.inf) for _, high in ends if high < math.inf]
        self._starts = sorted(map(float, {low for low, _ in ends}.union(beyond)))
        inside = [[low <= start <= high for low, high in ends] for start in self._starts] or [[True]]
        self.ranges = np.array([[False] * len(inside[0]), *inside])
        self.dtype = np.uint8 if len(self.ranges) <= 256 else np.int32

    def of(self, areas: Tensor) -> Tensor:
        """(n,) int32. NaN is in zone 0."""
        passed = [areas >= start for start in self._starts]
        return reduce(Tensor.__add__, passed).astype(np.int32) if passed else full(areas.shape, 1, np.int32)
