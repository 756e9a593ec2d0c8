"""Steps: functions of tensors that run on the device as one graph, while Python goes on.

Code that needs a count from the device is a generator. It yields where it would otherwise wait:

    kept, count = yield from passing_pairs(pairs)

Whoever drives it comes back when the step is likely to be done.
"""

from __future__ import annotations

import itertools
import threading
from functools import lru_cache, wraps
from typing import Any, Callable, Generator, Iterator, NamedTuple, TypeVar

import numpy as np

from .mxnet_runtime import Context, MXNetError, NDArray, compile_graph, one_bulk, view
from .sizes import size_class
from .tensor import Tensor, concatenate
from .transfer import shared, to_host, upload

Outcome = TypeVar("Outcome")
Task = Generator[None, None, Outcome]

_MOST_GRAPHS = 256
_serial_numbers = itertools.count(1)


def graph(function: Callable[..., Outcome]) -> Callable[..., Task[Outcome]]:
    """Make a call queue the function's ops, and return a generator that gives its result.

    Arguments and results are tensors, or tuples that hold them. A NumPy argument is uploaded. Any other
    argument is part of the graph, which is traced once for each set of those and of shapes.
    """

    @wraps(function)
    def launch(*arguments: Any) -> Task[Outcome]:
        given: list[Any] = []
        graph = _traced_graph(function, _replace(arguments, lambda leaf: _slot(leaf, given)))
        ctx = next(leaf.value.context for leaf in given if isinstance(leaf, Tensor))
        return graph.launch([leaf if isinstance(leaf, Tensor) else upload(leaf, ctx) for leaf in given], ctx)

    return launch


def host_int(number: Tensor) -> int:
    """In a step's result, a (1,) whole number that Python needs. The caller gets it as an int."""
    return _Read(number)  # type: ignore[return-value]


def trim(tensor: Tensor, count: int) -> Tensor:
    """A step's result, cut to the size class of its first ``count`` rows."""
    size = min(size_class(count), len(tensor))
    return Tensor((size, *tensor.shape[1:]), tensor.dtype, value=view(tensor.value, 0, size))


def wait_for(steps: Task[Outcome]) -> Outcome:
    """Wait for the result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def together(*generators: Task[Any]) -> Task[list[Any]]:
    """The results of several, which take turns: one can work on the host while another's step runs."""
    results: dict[int, Any] = {}
    while True:
        for number, steps in enumerate(generators):
            if number not in results:
                try:
                    next(steps)
                except StopIteration as end:
                    results[number] = end.value
        if len(results) == len(generators):
            return [results[number] for number in range(len(generators))]
        yield


class _Read:
    def __init__(self, number: Tensor) -> None:
        self.number = number


class _Slot(NamedTuple):
    """Stands for an array among a step's arguments."""

    number: int
    shape: tuple[int, ...]
    dtype: np.dtype


class _TracedGraph:
    """A traced function. It holds no array on any device, so all metrics may share it."""

    def __init__(self, function: Callable[..., Any], arguments: Any) -> None:
        self._placeholders: list[Tensor] = []
        self._result = function(*_replace(arguments, self._placeholder))
        leaves = list(_leaves(self._result))
        self._reads = [leaf for leaf in leaves if isinstance(leaf, _Read)]
        self._outputs = list(
            {id(leaf): leaf for leaf in leaves if isinstance(leaf, Tensor) and leaf.op}.values()
        )
        self._serial = Tensor((1,), np.float64)
        status = concatenate(
            [-self._serial, *(host_int.number.astype(np.float64) for host_int in self._reads)]
        )
        nodes, outputs, variables = _nodes([*map(_unshaped, self._outputs), status])
        self._run, names = compile_graph(nodes, outputs)
        self._variables = [variables[name] for name in names]
        self._lock = threading.Lock()

    def launch(self, tensors: list[Tensor], ctx: Context) -> Task[Any]:
        serial = next(_serial_numbers)
        bound: dict[int, Any] = dict(zip(map(id, self._placeholders), tensors))
        arrays = {id(v): shared(v.value, ctx) for v in self._variables if v.value is not None}
        arrays.update((key, tensor.value) for key, tensor in bound.items())
        zero = shared(np.zeros(1), ctx)
        with self._lock, one_bulk():
            arrays[id(self._serial)] = zero + serial
            outputs = self._run(*(arrays[id(variable)] for variable in self._variables))
        *results, status = outputs if self._outputs else [outputs]
        for traced, array in zip(self._outputs, results):
            shaped = array if _unshaped(traced) is traced else array.reshape(traced.shape)
            bound[id(traced)] = Tensor(traced.shape, traced.dtype, value=shaped)
        return self._finish(bound, status, serial)

    def _finish(self, bound: dict[int, Any], status: NDArray, serial: int) -> Task[Any]:
        yield
        receipt, *numbers = to_host(status).tolist()
        # MXNet raises a failure once, to whoever waits first, and hands everyone else garbage.
        if receipt != -serial:
            raise MXNetError("MXNet skipped the metric's ops, because an earlier op on their device failed")
        bound.update(zip(map(id, self._reads), map(int, numbers)))
        return _replace(
            self._result, lambda leaf: bound[id(leaf)] if isinstance(leaf, (Tensor, _Read)) else leaf
        )

    def _placeholder(self, leaf: Any) -> Any:
        if not isinstance(leaf, _Slot):
            return leaf
        self._placeholders.append(Tensor(leaf.shape, leaf.dtype))
        return self._placeholders[-1]


_traced_graph = lru_cache(maxsize=_MOST_GRAPHS)(_TracedGraph)


def _slot(leaf: Any, given: list[Any]) -> Any:
    if not isinstance(leaf, (Tensor, np.ndarray)):
        return leaf
    given.append(leaf)
    return _Slot(len(given), leaf.shape, leaf.dtype)


def _unshaped(output: Tensor) -> Tensor:
    """A graph would copy a result to reshape it. Afterwards, a view will do."""
    return output.inputs[0] if output.op == "Reshape" and output.inputs[0].op else output


def _is_branch(tree: Any) -> bool:
    return isinstance(tree, tuple) and not isinstance(tree, _Slot)


def _leaves(tree: Any) -> Iterator[Any]:
    if _is_branch(tree):
        for branch in tree:
            yield from _leaves(branch)
    else:
        yield tree


def _replace(tree: Any, change: Callable[[Any], Any]) -> Any:
    """The same nest of tuples, with each leaf changed."""
    if not _is_branch(tree):
        return change(tree)
    return tuple.__new__(type(tree), [_replace(branch, change) for branch in tree])


def _nodes(outputs: list[Tensor]) -> tuple[list[dict[str, Any]], list[int], dict[str, Tensor]]:
    """The ops behind the outputs in MXNet's JSON form, the outputs' places, and the variables by name."""
    nodes: list[dict[str, Any]] = []
    places: dict[int, int] = {}
    variables = {}
    waiting = outputs[::-1]
    while waiting:
        tensor = waiting.pop()
        missing = [source for source in tensor.inputs if id(source) not in places]
        if missing:
            waiting += [tensor, *missing]
        elif id(tensor) not in places:
            name, places[id(tensor)] = f"node{len(nodes)}", len(nodes)
            inputs = [[places[id(source)], 0, 0] for source in tensor.inputs]
            options = {key: str(value) for key, value in tensor.options.items()}
            nodes.append({"op": tensor.op or "null", "name": name, "attrs": options, "inputs": inputs})
            if tensor.op is None:
                variables[name] = tensor
    return nodes, [places[id(tensor)] for tensor in outputs], variables
