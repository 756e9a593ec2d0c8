"""Sets of lanes as bits. A lane is one area range with one IoU threshold, and is matched on its own.

With a bit for each, one op on (n, W) int64 words serves all lanes. COCO's 40 fit in one word.
"""

from __future__ import annotations

import numpy as np

from ...structures.rules import Rules
from ..ops.segments import searchsorted
from ..ops.tensor import Tensor, constant
from .area_ranges import AreaRangeCodes

# The eighth byte stays clear, so that sums of words cannot overflow.
_BYTES_A_WORD = 7


def passed_by(ious: Tensor, rules: Rules) -> Tensor:
    """(n, W) the lanes whose threshold each IoU reaches."""
    thresholds = np.array(rules.matching_thresholds)  # (T,)
    ascending = np.sort(thresholds)
    reached = np.append(0, ascending)[:, None, None] >= thresholds  # (T + 1, 1, T)
    return _table(reached, rules).take(searchsorted(ious, constant(ascending)))


def counted_in(range_codes: Tensor, rules: Rules) -> Tensor:
    """(n, W) the lanes in which objects of these zones count."""
    return _table(AreaRangeCodes(rules).ranges[:, :, None], rules).take(range_codes)


def any_lane(settings: Tensor) -> Tensor:
    """(n,) flags of the rows that have some lane."""
    return (settings if settings.shape[1] == 1 else settings.max(1)).reshape(-1) > 0


def unpack(words: np.ndarray, rules: Rules) -> np.ndarray:
    """(n, A, T) uint8 flags, on the host."""
    ranges, thresholds = len(rules.area_names), len(rules.iou_thresholds)
    used = words.astype("<i8", copy=False).view(np.uint8).reshape(len(words), -1, 8)[:, :, :_BYTES_A_WORD]
    flags = np.unpackbits(used.reshape(len(words), -1), axis=1, count=ranges * thresholds, bitorder="little")
    return flags.reshape(-1, ranges, thresholds)


def _table(flags: np.ndarray, rules: Rules) -> Tensor:
    """(n, W) words, from flags that broadcast to (n, A, T)."""
    count = len(flags)
    flags = np.broadcast_to(flags, (count, len(rules.area_names), len(rules.iou_thresholds))).reshape(
        count, -1
    )
    flags = np.pad(flags, [(0, 0), (0, -flags.shape[1] % (8 * _BYTES_A_WORD))])
    return constant(
        flags.reshape(count, -1, 8 * _BYTES_A_WORD) @ 2 ** np.arange(8 * _BYTES_A_WORD, dtype=np.int64)
    )
