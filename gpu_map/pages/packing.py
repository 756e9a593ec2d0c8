"""Arrays inside a page's JSON: exact, compact, and able to hold NaN and infinity. data.js unpacks them."""

from __future__ import annotations

import base64
import zlib
from typing import Any

import numpy as np

_TYPES = {"i1": "Int8Array", "i4": "Int32Array", "f4": "Float32Array", "f8": "Float64Array"}
_MOST_DECIMALS = 9  # that a score below 1 can have, as an int32


def deflated(content: bytes, level: int = 6) -> str:
    return base64.b64encode(zlib.compress(content, level)).decode("ascii")


def packed(values: np.ndarray, dtype: str) -> dict[str, Any]:
    """All first bytes come first, then all second ones, and so on, since the high ones are much alike."""
    flat = np.ascontiguousarray(values, f"<{dtype}").reshape(-1)
    planes = flat.view(np.uint8).reshape(-1, flat.itemsize).T
    return {"typedArray": _TYPES[dtype], "deflated": deflated(planes.tobytes())}


def packed_sorted(values: np.ndarray) -> dict[str, Any]:
    """For int32 or float32 values that are mostly in order: the small steps between their bit patterns."""
    steps = np.diff(values.view(np.int32), prepend=np.int32(0))  # They may wrap round, as will their sums.
    return {**packed(steps, "i4"), "summedAs": _TYPES[values.dtype.str[1:]]}


def packed_scores(scores: np.ndarray) -> dict[str, Any]:
    """Scores that were read from text, or rounded, travel as whole numbers."""
    if scores.dtype == np.float32:
        return packed_sorted(scores)
    for decimals in range(_MOST_DECIMALS + 1):
        if not (np.abs(scores) < 2**30 / 10**decimals).all():
            break
        whole = np.rint(scores * 10**decimals)
        if np.array_equal(whole / 10**decimals, scores):
            return {**packed_sorted(whole.astype(np.int32)), "divisor": 10**decimals}
    return packed(scores, "f8")
