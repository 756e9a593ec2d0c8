"""The door between host and device. No other module copies to the host."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from .runtime import Context, NDArray, nd


def to_host(array: NDArray, dtype: str | None = None) -> np.ndarray:
    """Wait for an array and copy it, narrowed to ``dtype`` on the device first."""
    return (array if dtype is None else nd.cast(array, dtype=dtype)).asnumpy()


def read_counts(*counts: NDArray) -> list[int]:
    """A few whole numbers from 1-D arrays, for the price of one wait."""
    joined = counts[0] if len(counts) == 1 else nd.concat(*counts, dim=0)
    return [int(count) for count in to_host(joined)]


def upload(array: np.ndarray, ctx: Context) -> NDArray:
    """Copy to the device, keeping the dtype."""
    # The dense constructor: `nd.array` probes SciPy by a deprecated name, and warns.
    return nd.ndarray.array(array, ctx=ctx, dtype=array.dtype)


@lru_cache(maxsize=256)
def constant(values: tuple[float, ...], ctx: Context) -> NDArray:
    """Exact float64 values on the device. A scalar argument would go through MXNet's inexact parser."""
    return upload(np.array(values, np.float64), ctx)
