"""From masks on a device to RLE: their runs of pixels, which take a few thousandths of the room.

All masks of a batch are searched as one row of pixels, in pieces of one size.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ...structures.rle import STATS_WIDTH
from ..budget import Budget
from ..ops.graph import Task, graph, host_int, trim, wait_for
from ..ops.runtime import Array, Context, runtime_for
from ..ops.segments import Segments, cumsum, flatnonzero, searchsorted, spread, total_between
from ..ops.sizes import LEAST_SIZE, power_of_two, size_class
from ..ops.tensor import Tensor, arange, column_stack, concatenate, full, where, where_rows
from ..ops.transfer import first_rows

# Nearly all blocks of so many pixels are all set or all clear, and are not looked at twice.
_BLOCK = 32
_BEYOND = 2**52
_PIXEL_BYTES = 8  # of temporaries
_MAX_PIECE = 2**21


class MaskStats(NamedTuple):
    """The columns of the table that stands for masks, beside their runs. All (n,) but the corners."""

    corners: Tensor  # (n, 4) round the pixels
    pixels: Tensor  # how many are set
    first_run: Tensor
    num_runs: Tensor

    @classmethod
    def of(cls, table: Tensor) -> MaskStats:
        return cls(table.columns(0, 4), table.column(4), table.column(5), table.column(6))


def encode_masks(masks: Any, budget: Budget, ctx: Context) -> tuple[Any, Any]:
    """The `MaskStats` (..., 7) of masks (..., H, W), and their runs (R, 2). A NaN makes its corners NaN."""
    *outer, height, width = masks.shape
    if not masks.size:
        return np.zeros((*outer, STATS_WIDTH)), np.zeros((0, 2), np.int32)
    shape = np.array([math.prod(outer), height * width, width])  # an array, so that all sizes share graphs
    stats, runs, all_finite = wait_for(_encode(masks, shape, budget, ctx, of_nan=False))
    if not all_finite:
        stats_of_nan, _, _ = wait_for(_encode(masks, shape, budget, ctx, of_nan=True))
        stats = wait_for(_with_nan_corners(stats, stats_of_nan))
    return first_rows(stats, int(shape[0])).reshape((*outer, STATS_WIDTH)), runs


def _encode(
    masks: Any, shape: np.ndarray, budget: Budget, ctx: Context, of_nan: bool
) -> Task[tuple[Tensor, Array, bool]]:
    """With ``of_nan``, the pixels that count as set are those that are NaN."""
    flat = masks.reshape((-1,))
    piece_size = max(budget.items(_PIXEL_BYTES, _MAX_PIECE), _BLOCK * LEAST_SIZE)
    parts = []
    all_finite = True
    for start in range(0, masks.size, piece_size):
        piece = _piece(flat, start, min(start + piece_size, masks.size), piece_size, ctx)
        blocks, before, busy, count, is_finite = yield from _busy_blocks(piece, of_nan)
        all_finite = all_finite and bool(is_finite)
        if count:
            runs, count = yield from _runs(blocks, before, trim(busy, power_of_two(count)), np.array([start]))
            parts.append(first_rows((yield from _copy(trim(runs, count))), count))
    whole = _joined(parts, ctx)
    firsts, lengths, count, longest = yield from _runs_by_mask(whole, shape, size_class(int(shape[0])))
    stats, runs = yield from _stats(whole, firsts, lengths, shape, size_class(count), power_of_two(longest))
    return stats, first_rows(runs, count), all_finite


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
    all_finite = host_int(pixels.all_finite()) if piece.dtype.kind == "f" else 1
    return blocks, before, busy, host_int(count), all_finite


@graph
def _runs(blocks: Tensor, before: Tensor, busy: Tensor, offset: Tensor) -> tuple[Tensor, int]:
    """(R, 2) int64. A run that reaches the piece's end stops there."""
    busy_pixels = blocks.take(busy)  # (n, block)
    firsts = busy * _BLOCK
    end = len(blocks) * _BLOCK
    earlier = concatenate([before.take(busy).reshape(1, -1), busy_pixels.T[: _BLOCK - 1]]).T  # (n, block)
    changes, count = flatnonzero(where_rows(busy >= 0, busy_pixels != earlier, 0).reshape(-1))
    run_bounds = (firsts - arange(len(busy)) * _BLOCK).take(changes // _BLOCK) + changes
    run_bounds = concatenate([where(changes >= 0, run_bounds, end), full([2], end, np.int32)])
    return (run_bounds.astype(np.int64) + offset).reshape(-1, 2), host_int((count + 1) // 2)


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
    lengths = lengths.zeroed_unless((masks < shape[0:1]).astype(np.int32))
    return firsts, lengths, host_int(cumsum(lengths)[-1:]), host_int(lengths.max())


@graph
def _stats(
    whole: Tensor, firsts: Tensor, lengths: Tensor, shape: Tensor, size: int, longest: int
) -> tuple[Tensor, Tensor]:
    area, width = shape[1:2], shape[2:3]
    masks, offsets = spread(lengths, size)  # (R,)
    runs = whole.take(firsts.take(masks) + offsets) - (masks * area).reshape(-1, 1)  # (R, 2)
    runs = runs.maximum(0).minimum(area)
    starts, lasts = runs.column(0), (runs.column(1) - 1).maximum(0)
    top, bottom = starts // width, lasts // width
    in_one_row = top == bottom
    left = where(in_one_row, starts - top * width, 0)
    right = where(in_one_row, lasts - bottom * width, full(top.shape, -1, top.dtype) + width)
    # Negated, the lowest left and top are maxima too.
    sides = column_stack(-left, -top, right + 1, bottom + 1)  # (R, 4)
    reach = Segments(masks, longest, adjacent=True).max(sides)

    own_firsts = cumsum(lengths) - lengths  # (n,)
    pixels = total_between(runs.column(1) - starts, own_firsts, own_firsts + lengths)
    corners = where_rows(pixels > 0, abs(reach.take(own_firsts)), 0)
    return column_stack(*MaskStats(corners, pixels, own_firsts, lengths)), runs.astype(np.int32)


@graph
def _with_nan_corners(stats: Tensor, of_nan: Tensor) -> Tensor:
    is_sound = MaskStats.of(of_nan).pixels.reshape(-1, 1) == 0  # (n, 1)
    one_or_nan = is_sound / is_sound
    own = MaskStats.of(stats)
    return column_stack(*own._replace(corners=own.corners * one_or_nan))
