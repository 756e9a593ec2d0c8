"""The one import of MXNet, and the only code that touches its private interface or minds its release."""

from __future__ import annotations

import ctypes
import json
import sys
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Callable, Iterator, Sequence, Tuple, TypeVar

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

if TYPE_CHECKING:
    from mxnet import Context
    from mxnet.ndarray import NDArray
else:
    NDArray = nd.NDArray
    Context = type(mx.cpu())  # MXNet 2 calls it Device, and keeps the old name for a function.
MXNetError = mx.base.MXNetError
# MXNet 2 moved the metrics into Gluon.
metrics = mx.metric if hasattr(mx, "metric") else mx.gluon.metric

__all__ = ["Context", "MXNetError", "NDArray", "metrics", "mx", "nd"]

_LIBRARY, _check = mx.base._LIB, mx.base.check_call
_IS_MXNET_1 = hasattr(_LIBRARY, "MXNDArrayGetShapeEx")

CUMSUM = "_np_cumsum" if _IS_MXNET_1 else "_npi_cumsum"
# MXNet 1.6 has xor alone.
HAS_BITWISE_AND = hasattr(nd._internal, "_npi_bitwise_and") or hasattr(mx.np, "bitwise_and")

_MOST_OPS_IN_BULK = 4096
_ONEDNN_TYPES = (np.float32, np.int32, np.int8, np.uint8)

Outcome = TypeVar("Outcome")

# An array's shape, its scalar type, and the type and number of its device, which NumPy arrays lack.
Description = Tuple[Tuple[int, ...], Any, Any]
_SCALAR_TYPES = nd.ndarray._DTYPE_MX_TO_NP


def describe(arrays: Sequence[Any]) -> tuple[Description, ...]:
    """What NDArrays and NumPy arrays are like. Asking their properties takes twice as long."""
    first, second, sides = ctypes.c_int(), ctypes.c_int(), ctypes.POINTER(ctypes.c_int)()
    to_first, to_second, to_sides = ctypes.byref(first), ctypes.byref(second), ctypes.byref(sides)
    described: list[Description] = []
    for array in arrays:
        if type(array) is not NDArray:
            described.append((array.shape, array.dtype, None))
        elif _IS_MXNET_1:
            handle = array.handle
            failed = _LIBRARY.MXNDArrayGetShapeEx(handle, to_first, to_sides)
            shape = tuple(sides[: first.value])
            failed |= _LIBRARY.MXNDArrayGetDType(handle, to_first)
            dtype = _SCALAR_TYPES[first.value]
            if failed or _LIBRARY.MXNDArrayGetContext(handle, to_first, to_second):
                _check(-1)
            described.append((shape, dtype, (first.value, second.value)))
        else:
            ctx = array.context
            described.append((array.shape, array.dtype, (ctx.device_typeid, ctx.device_id)))
    return tuple(described)


def context_of(device: tuple[int, int]) -> Context:
    """The context that a `Description` names."""
    return Context(Context.devtype2str[device[0]], device[1])


def view(array: NDArray, start: int, stop: int) -> NDArray:
    """``array[start:stop]`` for bounds known to be good, in half the time."""
    handle = mx.base.NDArrayHandle()
    _check(_LIBRARY.MXNDArraySlice(array.handle, start, stop, ctypes.byref(handle)))
    return NDArray(handle)


def write(values: np.ndarray, target: NDArray) -> None:
    """``target[:] = values`` for contiguous values of its size and dtype. It is done when this returns."""
    address, size = ctypes.c_void_p(values.ctypes.data), ctypes.c_size_t(values.size)
    _check(_LIBRARY.MXNDArraySyncCopyFromCPU(target.handle, address, size))


def copy_into(source: NDArray, target: NDArray) -> None:
    """``source.copyto(target)`` for a caller's array, or a view of one, in the target's shape and dtype.

    On a CPU, a network's output can be in oneDNN's blocked layout. ``copyto`` fails on a view of that, and
    an operator reorders it.
    """
    if source.context.device_type == "gpu" or source.dtype not in _ONEDNN_TYPES:
        source.copyto(target)
    elif source.context == target.context:
        nd.BlockGrad(source, out=target)
    else:
        nd.BlockGrad(source).copyto(target)


def isolated(work: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """Call ``work`` outside the caller's autograd and bulk.

    Ops in a bulk fail together, and no other thread sees them until it is full.
    """
    # Each mode is noted by the very call that switches it, so Ctrl-C cannot leave one changed.
    recording, bulk = ctypes.c_int(-1), ctypes.c_int(-1)
    try:
        _LIBRARY.MXAutogradSetIsRecording(0, ctypes.byref(recording))
        _LIBRARY.MXEngineSetBulkSize(0, ctypes.byref(bulk))
        return work(*arguments)
    finally:
        if bulk.value >= 0:
            _LIBRARY.MXEngineSetBulkSize(bulk.value, ctypes.byref(bulk))
        if recording.value > 0:
            _LIBRARY.MXAutogradSetIsRecording(1, ctypes.byref(recording))


@contextmanager
def one_bulk() -> Iterator[None]:
    """Within `isolated`, hand the ops to the engine together, which wakes its thread once."""
    try:
        mx.engine.set_bulk_size(_MOST_OPS_IN_BULK)
        yield
    finally:
        mx.engine.set_bulk_size(0)


def _release() -> int:
    """MXNet logs a notice for a graph that names any other."""
    number = ctypes.c_int()
    _check(_LIBRARY.MXGetVersion(ctypes.byref(number)))
    return number.value


def compile_graph(nodes: list[dict[str, Any]], outputs: list[int]) -> tuple[Any, list[str]]:
    """A callable for a graph in MXNet's JSON form, and the names of its arguments in order.

    JSON leaves the user's automatic symbol names alone, and AMP does not rewrite it.
    """
    content = {
        "nodes": nodes,
        "arg_nodes": [number for number, node in enumerate(nodes) if node["op"] == "null"],
        "heads": [[number, 0, 0] for number in outputs],
        "attrs": {"mxnet_version": ["int", _release()]},
    }
    symbol = (mx.sym.load_json if _IS_MXNET_1 else mx.sym.fromjson)(json.dumps(content))
    # A graph within the inline limit is never fused, which on a GPU would move the last bit of an IoU.
    # As one bulk, it runs whole or not at all, and a GPU synchronises once.
    flags = [("inline_limit", len(nodes)), ("forward_bulk_size", 2 * len(nodes))]
    return nd.CachedOp(symbol, flags), symbol.list_inputs()
