"""From masks on a device to their runs of pixels, which take a few thousandths of the room.

A mask's *outline* is 7 numbers: the corners of its pixels, how many they are, its first run, and how many
runs it has. All masks of a batch are searched as one row of pixels, in pieces of one size.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..budget import Budget
from ..ops.graph import Task, graph, host_int, trim, wait_for
from ..ops.runtime import Array, Context, runtime_for
from ..ops.segments import Segments, cumsum, flatnonzero, searchsorted, spread, total_between
from ..ops.sizes import LEAST_SIZE, power_of_two, size_class
from ..ops.tensor import Tensor, arange, column_stack, concatenate, full, where
from ..ops.transfer import first_rows

# Nearly all blocks of so many pixels are all set or all clear, and are not looked at twice.
_BLOCK = 32
_BEYOND = 2**52


def outlined(masks: Any, budget: Budget, ctx: Context) -> tuple[Any, Any]:
    """The outlines (..., 7) of masks (..., H, W), and their runs (R, 2). A NaN makes its corners NaN."""
    *outer, height, width = masks.shape
    if not masks.size:
        return np.zeros((*outer, 7)), np.zeros((0, 2), np.int32)
    shape = np.array([math.prod(outer), height * width, width])
    outlines, runs, all_finite = wait_for(_outlined(masks, shape, budget, ctx, of_nan=False))
    if not all_finite:
        outlines = wait_for(_spoilt(outlines, wait_for(_outlined(masks, shape, budget, ctx, of_nan=True))[0]))
    return first_rows(outlines, int(shape[0])).reshape((*outer, 7)), runs


def _outlined(
    masks: Any, shape: np.ndarray, budget: Budget, ctx: Context, of_nan: bool
) -> Task[tuple[Tensor, Array, bool]]:
    flat, parts, all_finite = masks.reshape((-1,)), [], True
    for start in range(0, masks.size, budget.pixels):
        piece = _piece(flat, start, min(start + budget.pixels, masks.size), budget.pixels, ctx)
        blocks, before, busy, count, is_finite = yield from _busy_blocks(piece, of_nan)
        all_finite = all_finite and bool(is_finite)
        if count:
            runs, count = yield from _runs(blocks, before, trim(busy, power_of_two(count)), np.array([start]))
            parts.append(first_rows((yield from _copy(trim(runs, count))), count))
    whole = _joined(parts, ctx)
    firsts, lengths, count, longest = yield from _runs_by_mask(whole, shape, size_class(int(shape[0])))
    outlines, runs = yield from _outlines(
        whole, firsts, lengths, shape, size_class(count), power_of_two(longest)
    )
    return outlines, first_rows(runs, count), all_finite


def _piece(flat: Any, start: int, stop: int, most: int, ctx: Context) -> Tensor:
    """Blocks of pixels on the context, followed by zeros up to one of a few sizes."""
    runtime = runtime_for(ctx)
    size = min(max(power_of_two(stop - start), _BLOCK * LEAST_SIZE), most)
    if isinstance(flat, np.ndarray):
        pixels = flat[start:stop]
        pixels = pixels.astype(np.float32) if flat.dtype.kind == "f" else (pixels > 0).view(np.uint8)
        is_in_place = False
    else:
        pixels = runtime.view(flat, start, stop)
        is_in_place = size == stop - start and runtime.context_of_array(flat) == ctx
    if is_in_place:
        piece = pixels
    else:
        piece = runtime.full((size,), 0, pixels.dtype, ctx)
        runtime.copy_into(pixels, runtime.view(piece, 0, stop - start))
    return Tensor((size // _BLOCK, _BLOCK), piece.dtype, value=piece.reshape((-1, _BLOCK)))


def _joined(parts: list[Array], ctx: Context) -> Tensor:
    """End to end, and followed by runs beyond every mask."""
    count = sum(map(len, parts))
    runtime = runtime_for(ctx)
    whole = runtime.full((size_class(count + 1), 2), _BEYOND, "int64", ctx)
    if parts:
        runtime.concatenate_into(parts, runtime.view(whole, 0, count))
    return Tensor(whole.shape, np.int64, value=whole)


@graph
def _busy_blocks(piece: Tensor, of_nan: bool) -> tuple[Tensor, Tensor, Tensor, int, int]:
    """The pixels as flags, the pixel before each block, and the blocks that are not just more of that."""
    pixels = piece.astype(np.float32)  # (blocks, block)
    blocks = pixels != pixels if of_nan else pixels.above_half()
    numbers = arange(len(blocks))
    before = where(numbers, blocks.column(_BLOCK - 1).take(numbers - 1), 0)  # (blocks,)
    busy, count = flatnonzero(blocks.row_sums() != before * _BLOCK)
    return (
        blocks,
        before,
        busy,
        host_int(count),
        host_int(pixels.all_finite()) if piece.dtype.kind == "f" else 1,
    )


@graph
def _runs(blocks: Tensor, before: Tensor, busy: Tensor, offset: Tensor) -> tuple[Tensor, int]:
    """(R, 2) int64. A run that reaches the piece's end stops there."""
    some, firsts, end = blocks.take(busy), busy * _BLOCK, len(blocks) * _BLOCK
    earlier = concatenate([before.take(busy).reshape(1, -1), some.T[: _BLOCK - 1]]).T  # (n, block)
    changes, count = flatnonzero(where(busy >= 0, some != earlier, 0).reshape(-1))
    places = (firsts - arange(len(busy)) * _BLOCK).take(changes // _BLOCK) + changes
    places = concatenate([where(changes >= 0, places, end), full([2], end, np.int32)])
    return (places.astype(np.int64) + offset).reshape(-1, 2), host_int((count + 1) // 2)


@graph
def _copy(runs: Tensor) -> Tensor:
    """A view would keep all that it was cut from."""
    return runs.maximum(0)


@graph
def _runs_by_mask(runs: Tensor, shape: Tensor, size: int) -> tuple[Tensor, Tensor, int, int]:
    """Each mask's first run and their number. An empty mask gets one, which will be cut to nothing."""
    masks = arange(size, np.int64)
    starts = masks * shape[1:2]
    firsts = searchsorted(starts, runs.column(1))
    lengths = (searchsorted(starts + shape[1:2] - 1, runs.column(0)) - firsts).maximum(1)
    lengths = lengths * (masks < shape[0:1]).astype(np.int32)
    return firsts, lengths, host_int(cumsum(lengths)[-1:]), host_int(lengths.max())


@graph
def _outlines(
    whole: Tensor, firsts: Tensor, lengths: Tensor, shape: Tensor, size: int, longest: int
) -> tuple[Tensor, Tensor]:
    area, width = shape[1:2], shape[2:3]
    masks, offsets = spread(lengths, size)  # (R,)
    runs = whole.take(firsts.take(masks) + offsets) - (masks * area).reshape(-1, 1)  # (R, 2)
    runs = runs.maximum(0).minimum(area)
    starts, lasts = runs.column(0), (runs.column(1) - 1).maximum(0)
    top, bottom = starts // width, lasts // width
    in_one_row = top == bottom
    left, right = (
        where(in_one_row, starts - top * width, 0),
        where(in_one_row, lasts - bottom * width, top * 0 + width - 1),
    )
    reach = Segments(masks, longest, adjacent=True).max(
        column_stack(-left, -top, right + 1, bottom + 1)
    )  # (R, 4)

    own_firsts = cumsum(lengths) - lengths  # (n,)
    pixels = total_between(runs.column(1) - starts, own_firsts, own_firsts + lengths)
    corners = where(pixels > 0, abs(reach.take(own_firsts)), 0)
    return column_stack(corners, pixels, own_firsts, lengths), runs.astype(np.int32)


@graph
def _spoilt(outlines: Tensor, of_nan: Tensor) -> Tensor:
    is_sound = of_nan.columns(4, 5) == 0  # (n, 1)
    return column_stack(outlines.columns(0, 4) * (is_sound / is_sound), outlines.columns(4, 7))
