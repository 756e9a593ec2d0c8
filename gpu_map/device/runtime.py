"""The one import of MXNet, and what differs between its releases."""

from __future__ import annotations

import ctypes
import sys
from contextlib import contextmanager
from typing import TYPE_CHECKING, Iterator

import numpy as np


def _remedy(error: BaseException) -> str:
    if sys.version_info >= (3, 13):
        return "MXNet needs NumPy 1, and so Python 3.12 or older: make an environment with python3.11 -m venv"
    numpy = '"numpy<2" setuptools' if sys.version_info >= (3, 12) else '"numpy<1.24"'
    if int(np.__version__.split(".")[0]) >= 2:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "mxnet"
        return f"MXNet cannot run on NumPy {np.__version__}. Run: pip install {'mxnet ' * missing}{numpy}"
    if isinstance(error, OSError):
        return (
            "A CUDA build needs CUDA 11, cuDNN 8 and NCCL 2 on the library path. For the CPU build, "
            f"uninstall it and run: pip install --force-reinstall mxnet {numpy}"
        )
    return f"Run: pip install mxnet {numpy}  (for a GPU, mxnet-cu112 or mxnet-cu117 in place of mxnet)"


# MXNet reads this alias, which NumPy 1.24 to 1.26 lack.
vars(np).setdefault("bool", bool)

try:
    import mxnet as mx
    from mxnet import nd
except Exception as error:
    raise ImportError(f"gpu_map could not import MXNet ({error}). {_remedy(error)}") from error

NDArray = nd.NDArray
if TYPE_CHECKING:
    from mxnet import Context
else:
    Context = type(mx.cpu())  # MXNet 2 calls it Device, and keeps the old name for a function.
MXNetError = mx.base.MXNetError
# MXNet 2 moved the metrics into Gluon.
metrics = mx.metric if hasattr(mx, "metric") else mx.gluon.metric

__all__ = ["Context", "MXNetError", "NDArray", "matching_scope", "metrics", "mx", "nd"]

# Ops go to the engine a few at a time: each hand-over wakes a thread, and on a GPU ends in a
# synchronise. Longer runs would leave the device idle while Python gathers them.
_OPS_IN_BULK = 4

# MXNet 1 pools no CPU memory, and glibc hands freed pages back to the system until it has seen a large
# block freed. Freeing one, never touched, spares each chunk from faulting its temporaries in again.
np.empty(30 * 2**20, np.uint8)


@contextmanager
def matching_scope() -> Iterator[None]:
    """No autograd, and NumPy's shapes, under which a selection may be empty."""
    # MXNet's own scopes switch before they guard, so Ctrl-C could leave the caller's mode changed.
    recording, numpy_shapes = mx.autograd.is_recording(), mx.is_np_shape()
    bulk = mx.engine.set_bulk_size(_OPS_IN_BULK)
    try:
        mx.autograd.set_recording(False)
        _set_numpy_shapes(True)
        yield
    finally:
        mx.engine.set_bulk_size(bulk)
        _set_numpy_shapes(numpy_shapes)
        mx.autograd.set_recording(recording)


def _set_numpy_shapes(active: bool) -> None:
    """`mx.set_np_shape` logs through the root logger, which would spoil the caller's `basicConfig`."""
    mx.base.check_call(mx.base._LIB.MXSetIsNumpyShape(ctypes.c_int(active), ctypes.byref(ctypes.c_int())))
