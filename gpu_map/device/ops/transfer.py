"""The door between host and device. No other module copies to the host."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from .mxnet_runtime import Context, NDArray, nd, view, write
from .sizes import size_class
from .tensor import Tensor


def to_host(array: NDArray) -> np.ndarray:
    """Wait for an array and copy it."""
    return array.asnumpy()


def fetch(tensor: Tensor, count: int) -> np.ndarray:
    """The first ``count`` rows of a step's result, which is finished. Padding stays behind."""
    return to_host(view(tensor.value, 0, count)) if count else np.empty((0, *tensor.shape[1:]), tensor.dtype)


def upload(values: np.ndarray, ctx: Context) -> Tensor:
    array = nd.empty(values.shape, ctx, values.dtype)
    write(np.ascontiguousarray(values), array)
    return Tensor(values.shape, values.dtype, value=array)


def padded(values: np.ndarray) -> np.ndarray:
    """The rows, followed by -1 up to their size class."""
    rows = np.empty((size_class(len(values)), *values.shape[1:]), values.dtype)
    rows[: len(values)], rows[len(values) :] = values, -1
    return rows


def shared(values: np.ndarray, ctx: Context) -> NDArray:
    """A constant for all metrics and threads. It is uploaded, so it is never unfinished or failed."""
    return _shared(values.tobytes(), values.dtype, values.shape, ctx)


@lru_cache(maxsize=256)
def _shared(content: bytes, dtype: np.dtype, shape: tuple[int, ...], ctx: Context) -> NDArray:
    return upload(np.frombuffer(content, dtype).reshape(shape), ctx).value
