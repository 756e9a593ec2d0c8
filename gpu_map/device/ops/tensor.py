"""Arrays whose ops are noted down, so that `steps` can run a function's worth of them as one graph."""

from __future__ import annotations

import math
from typing import Any, Sequence, Union

import numpy as np

Operand = Union["Tensor", int, float]

# For each operator, MXNet's op for two arrays, and for an array and a whole number.
_ADD = ("broadcast_add", "_plus_scalar")
_MULTIPLY, _DIVIDE = ("broadcast_mul", "_mul_scalar"), ("broadcast_div", "_div_scalar")
_MAXIMUM, _MINIMUM = ("broadcast_maximum", "_maximum_scalar"), ("broadcast_minimum", "_minimum_scalar")


class Tensor:
    """An array of known shape and dtype: the result of ``op`` on ``inputs``, or else ``value``.

    It reads like NumPy, with MXNet's meanings: a comparison gives 0 or 1 in the dtype of its operands,
    and `take` clips its positions. A Python int takes the array's dtype, and a float is a float64.
    """

    __slots__ = ("dtype", "inputs", "op", "options", "shape", "value")

    def __init__(
        self,
        shape: Sequence[int],
        dtype: Any,
        op: str | None = None,
        inputs: Sequence[Tensor] = (),
        options: dict[str, Any] | None = None,
        value: Any = None,
    ) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.op, self.inputs, self.options, self.value = op, inputs, options or {}, value

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise TypeError("a Tensor's values are not known to Python; have its step return read(tensor)")

    def __getitem__(self, at: int | slice) -> Tensor:
        """One row, or a run of rows."""
        if isinstance(at, int):
            return self[at : at + 1].reshape(*self.shape[1:])
        return self._slice(0, at)

    def columns(self, start: int, stop: int) -> Tensor:
        return self._slice(1, slice(start, stop))

    def column(self, at: int) -> Tensor:
        return self.columns(at, at + 1).reshape(-1)

    @property
    def T(self) -> Tensor:
        return self._apply("transpose", self.shape[::-1])

    def reshape(self, *shape: int) -> Tensor:
        shape = tuple(math.prod(self.shape) // -math.prod(shape) if side < 0 else side for side in shape)
        source = self.inputs[0] if self.op == "Reshape" else self
        return (
            source
            if shape == source.shape
            else Tensor(shape, self.dtype, "Reshape", [source], {"shape": shape})
        )

    def astype(self, dtype: Any) -> Tensor:
        if self.dtype == dtype:
            return self
        return Tensor(self.shape, dtype, "Cast", [self], {"dtype": np.dtype(dtype).name})

    def take(self, at: Tensor) -> Tensor:
        """The rows at these positions. Padding, -1, gets row 0."""
        return Tensor((*at.shape, *self.shape[1:]), self.dtype, "take", [self, at])

    def maximum(self, other: Operand) -> Tensor:
        return self._combine(other, *_MAXIMUM)

    def minimum(self, other: Operand) -> Tensor:
        return self._combine(other, *_MINIMUM)

    def softsign(self) -> Tensor:
        """x / (1 + |x|)."""
        return self._apply("softsign", self.shape)

    def exp(self) -> Tensor:
        return self._apply("exp", self.shape)

    def above_half(self) -> Tensor:
        """Flags, with no promotion to float64: a half loses nothing as a scalar."""
        return self._apply("_greater_scalar", self.shape, scalar=0.5)

    def row_sums(self) -> Tensor:
        """(n,) for short rows of float32 flags. As a matrix product, it is far quicker than `sum`."""
        options = {"num_hidden": 1, "no_bias": True}
        ones = full((1, self.shape[1]), 1, self.dtype)
        return Tensor((len(self), 1), self.dtype, "FullyConnected", [self, ones], options).reshape(-1)

    def argsort(self) -> Tensor:
        """The int32 positions that sort a row without NaN. Equal values come in any order."""
        return Tensor(self.shape, np.int32, "argsort", [self], {"dtype": "int32"})

    def cumsum(self, axis: int, dtype: Any) -> Tensor:
        """A GPU gives each lane one thread, so a long scan belongs to `segments.cumsum`."""
        return Tensor(self.shape, dtype, "_np_cumsum", [self], {"axis": axis, "dtype": np.dtype(dtype).name})

    def max(self, axis: int = 0) -> Tensor:
        return self._reduce("max", axis)

    def min(self, axis: int = 0) -> Tensor:
        return self._reduce("min", axis)

    def all_finite(self) -> Tensor:
        """(1,) one flag for a whole array of floats."""
        # MXNet derives a gradient for every graph, and this op has none.
        return Tensor((1,), np.float32, "all_finite", [self])._apply("BlockGrad", (1,))

    def all(self) -> Tensor:
        """(1,) whether no flag is 0. This is three times as fast as their minimum."""
        flags = self if self.dtype.kind == "f" else self.astype(np.float32)
        return flags._apply("reciprocal", self.shape).all_finite()

    def __abs__(self) -> Tensor:
        return self._apply("abs", self.shape)

    def __neg__(self) -> Tensor:
        return self._apply("negative", self.shape)

    def __add__(self, other: Operand) -> Tensor:
        if not isinstance(other, int) or self.dtype.kind == "f":
            return self._combine(other, *_ADD)
        # Index arithmetic is full of ones that cancel, and each would be a pass over the array.
        if self.op == "_plus_scalar":
            return self.inputs[0] + (self.options["scalar"] + other)
        if self.op == "_arange":
            return arange(len(self), self.dtype, start=self.options["start"] + other)
        return self._combine(other, *_ADD) if other else self

    def __sub__(self, other: Operand) -> Tensor:
        return self + -other if isinstance(other, int) else self._pair("broadcast_sub", _tensor(other))

    def __rsub__(self, other: int) -> Tensor:
        return self._apply("_rminus_scalar", self.shape, scalar=other)

    def __mul__(self, other: Operand) -> Tensor:
        return self if isinstance(other, int) and other == 1 else self._combine(other, *_MULTIPLY)

    def __truediv__(self, other: Operand) -> Tensor:
        """For floats."""
        return self._combine(other, *_DIVIDE)

    def __floordiv__(self, other: Operand) -> Tensor:
        """For integers that are not negative."""
        return self._combine(other, *_DIVIDE)

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return self._compare(other, "equal")

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return self._compare(other, "not_equal")

    def __lt__(self, other: Operand) -> Tensor:
        return self._compare(other, "lesser")

    def __le__(self, other: Operand) -> Tensor:
        return self._compare(other, "lesser_equal")

    def __gt__(self, other: Operand) -> Tensor:
        return self._compare(other, "greater")

    def __ge__(self, other: Operand) -> Tensor:
        return self._compare(other, "greater_equal")

    def __xor__(self, other: Tensor) -> Tensor:
        return self._pair("_npi_bitwise_xor", other)

    def __and__(self, other: Tensor) -> Tensor:
        return self._pair("_npi_bitwise_and", other)

    def __or__(self, other: Tensor) -> Tensor:
        return self._pair("_npi_bitwise_or", other)

    def without(self, other: Tensor) -> Tensor:
        """The bits that ``other`` lacks."""
        return self ^ (self & other)

    def _apply(self, op: str, shape: Sequence[int], **options: Any) -> Tensor:
        return Tensor(shape, self.dtype, op, [self], options)

    def _slice(self, axis: int, at: slice) -> Tensor:
        begin, end, _ = at.indices(self.shape[axis])
        shape = (*self.shape[:axis], end - begin, *self.shape[axis + 1 :])
        if shape == self.shape:
            return self
        if axis == 0 and self.dtype.kind != "f":  # On a CPU, each op is slow for the other's dtypes.
            return self._apply("slice", shape, begin=(begin,), end=(end,))
        return self._apply("slice_axis", shape, axis=axis, begin=begin, end=end)

    def _reduce(self, op: str, axis: int) -> Tensor:
        """The axis stays, with length 1."""
        return self._apply(op, (*self.shape[:axis], 1, *self.shape[axis + 1 :]), axis=axis, keepdims=True)

    def _compare(self, other: Operand, relation: str) -> Tensor:
        return self._combine(other, f"broadcast_{relation}", f"_{relation}_scalar")

    def _combine(self, other: Operand, op: str, scalar_op: str) -> Tensor:
        if isinstance(other, int) and abs(other) <= 2**53:
            return self._apply(scalar_op, self.shape, scalar=int(other))
        # MXNet parses a scalar from text, and misses the last bit of most fractions.
        return self._pair(op, _tensor(other))

    def _pair(self, op: str, other: Tensor) -> Tensor:
        dtype = np.promote_types(self.dtype, other.dtype)
        shape = self.shape if self.shape == other.shape else np.broadcast_shapes(self.shape, other.shape)
        return Tensor(shape, dtype, op, [self.astype(dtype), other.astype(dtype)])


def constant(values: Any, dtype: Any = None) -> Tensor:
    """Values that are part of the graph."""
    array = np.array(values, dtype)
    return Tensor(array.shape, array.dtype, value=array)


def _tensor(operand: Operand) -> Tensor:
    return operand if isinstance(operand, Tensor) else constant([operand])


def arange(count: int, dtype: Any = np.int32, start: int = 0) -> Tensor:
    """0, 1, ..., count - 1."""
    options = {"start": start, "stop": start + count, "dtype": np.dtype(dtype).name}
    return Tensor((count,), dtype, "_arange", [], options)


def full(shape: Sequence[int], value: int, dtype: Any) -> Tensor:
    options = {"shape": tuple(shape), "dtype": np.dtype(dtype).name}
    return (
        Tensor(shape, dtype, "_full", [], {**options, "value": value})
        if value
        else Tensor(shape, dtype, "_zeros", [], options)
    )


def where(flags: Tensor, chosen: Tensor, otherwise: Tensor | int) -> Tensor:
    """Row by row for (n,) flags, else element by element. Unlike a product, it leaves no NaN behind."""
    other = full(chosen.shape, otherwise, chosen.dtype) if isinstance(otherwise, int) else otherwise
    return Tensor(chosen.shape, chosen.dtype, "where", [flags, chosen, other.astype(chosen.dtype)])


def where_rows(flags: Tensor, chosen: Tensor, otherwise: Tensor | int) -> Tensor:
    """`where` with one of the (n,) flags for each row."""
    return where(flags, chosen, otherwise)


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """Along the first axis, for parts of one dtype."""
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    return Tensor(shape, parts[0].dtype, "Concat", parts, {"dim": 0, "num_args": len(parts)})


def column_stack(*parts: Tensor) -> Tensor:
    """(n, width) float64, from columns (n,) and tables (n, some)."""
    tables = [part.astype(np.float64).reshape(len(part), -1) for part in parts]
    shape = len(tables[0]), sum(table.shape[1] for table in tables)
    return Tensor(shape, np.float64, "Concat", tables, {"dim": 1, "num_args": len(tables)})


def scatter(values: Tensor, at: Tensor, size: int) -> Tensor:
    """``size`` rows of zeros, with ``values`` at positions that must be distinct and below ``size``.

    Padding, -1, may repeat: it lands in a spare row that is dropped. MXNet checks no bounds.
    """
    shape = (size + 1, *values.shape[1:])
    return Tensor(shape, values.dtype, "scatter_nd", [values, (at + 1).reshape(1, -1)], {"shape": shape})[1:]
