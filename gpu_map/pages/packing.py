"""Arrays inside a page's JSON."""

from __future__ import annotations

import base64
import zlib

import numpy as np

_TYPES = {"i1": "Int8Array", "i4": "Int32Array", "f4": "Float32Array", "f8": "Float64Array"}


def packed(values: np.ndarray, dtype: str) -> dict[str, str]:
    """Exact, compact, and able to hold the NaN and infinity that JSON cannot. data.js unpacks it."""
    deflated = zlib.compress(np.asarray(values).astype(f"<{dtype}").tobytes(), 3)
    return {"typedArray": _TYPES[dtype], "deflated": base64.b64encode(deflated).decode("ascii")}
