"""The stage: buffers on one context in which batches gather until there are enough to match."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .budget import STAGED_ROW_BYTES, Budget
from .checks import UNWRITTEN_ID
from .inputs import Batch, Side, on_context
from .runtime import Context, NDArray, mx, nd
from .scene import Rows
from .segments import owners, where_true
from .transfer import upload

# Validation loops have no wait of their own, and would queue the whole data set.
BATCHES_BETWEEN_WAITS = 6

# Room for each image, at least: the first batch's labels may be padded less than later ones.
_LEAST_ROWS = 64
# Padding that varies gives new views on every call, so their cache needs a bound.
_MOST_VIEWS = 4096


class Shelf:
    """One side's rows, end to end, in a flat buffer for each of its arrays."""

    def __init__(self, like: Side, capacity: int, ctx: Context) -> None:
        self.format = like._replace(arrays=(), rows=0)
        self.capacity = capacity
        self.buffers = [
            nd.empty(capacity * width, ctx=ctx, dtype=dtype) for width, dtype in zip(like.widths, like.dtypes)
        ]
        # At batch size 1, making views is much of the work, and each chunk needs the same ones.
        self._views: dict[tuple[int, int], list[NDArray]] = {}
        self.clear()

    def clear(self) -> None:
        self.offsets = [0]  # where each image's rows begin, and where the last end
        if self.buffers:
            # MXNet skips a copy whose source failed. Unusable ids give that away, where old rows would not.
            self.buffers[0][:] = np.nan if np.issubdtype(self.format.dtypes[0], np.floating) else UNWRITTEN_ID

    def fits(self, side: Side, images: int) -> bool:
        """Whether that many more images of this side have room."""
        used = self.offsets[-1] + side.rows * images
        return not side.rows or (used <= self.capacity and side[2:] == self.format[2:])

    def reserve(self, side: Side, images: int) -> list[NDArray]:
        """Views of the room for the next batch."""
        start = self.offsets[-1]
        if not side.rows:
            self.offsets += [start] * images
            return []
        stop = start + side.rows * images
        self.offsets += range(start + side.rows, stop + 1, side.rows)
        views = self._views.get((start, stop))
        if views is None:
            if len(self._views) > _MOST_VIEWS:
                self._views.clear()
            # The public x[a:b] takes twice as long.
            views = [buffer._slice(start * w, stop * w) for buffer, w in zip(self.buffers, side.widths)]
            self._views[start, stop] = views
        return views

    def select(self, first: int, stop: int) -> Selection:
        """The rows of some images that are not padding."""
        offsets = np.array(self.offsets[first : stop + 1])
        start, end = int(offsets[0]), int(offsets[-1])
        if start == end:
            return Selection(self.format, [], (), offsets)
        tables = [
            buffer[start * width : end * width].reshape((-1, width))
            for buffer, width in zip(self.buffers, self.format.widths)
        ]
        ids = tables[0] if tables[0].shape[1] == 1 else nd.slice_axis(tables[0], axis=1, begin=0, end=1)
        # Not `ids >= 0`: a NaN id is a fault to report, not padding.
        return Selection(
            self.format, tables, where_true(nd.logical_not(ids.reshape((-1,)) < 0)), offsets - start
        )


class Selection(NamedTuple):
    """Staged rows that are counted but not yet gathered."""

    format: Side
    tables: list[NDArray]  # (staged rows, width) each
    rows: Any  # (n,) positions in the tables
    offsets: np.ndarray  # (images + 1,) where each image begins in them

    def gather(self) -> Rows | None:
        if not len(self.rows):
            return None
        columns = [self._columns(table) for table in self.tables]
        fields = {
            name: columns[array][at : at + 4] if name == "corners" else columns[array][at]
            for name, array, at in self.format.fields
        }
        return Rows(images=self._images(), **fields)

    @property
    def score_dtype(self) -> str:
        """The narrower of the two float types, if it holds the scores exactly."""
        dtypes = [self.format.dtypes[array] for name, array, _ in self.format.fields if name == "scores"]
        return np.result_type(np.float32, *dtypes).name

    def _columns(self, table: NDArray) -> NDArray:
        rows = table if len(table) == len(self.rows) else table.take(self.rows)  # (n, width)
        return nd.cast(rows.reshape((1, -1)) if rows.shape[1] == 1 else nd.transpose(rows), dtype="float64")

    def _images(self) -> NDArray:
        lengths = np.diff(self.offsets)
        if (lengths == lengths[0]).all():
            return nd.floor(self.rows / int(lengths[0]))
        filled = np.flatnonzero(lengths)
        table = upload(np.stack([filled, self.offsets[filled]]).astype(np.float64), self.rows.context)
        return table[0].take(owners(table[1], int(self.offsets[-1])).take(self.rows))


class Stage:
    """Snapshots of batches in one format, on one context."""

    def __init__(self, like: Batch, budget: Budget) -> None:
        self.ctx = like.ctx
        self._chunk_images, images = budget.chunk_images, images_in_budget(like, budget)
        self.preds, self.labels = (
            Shelf(side, max(side.rows, _LEAST_ROWS) * images, self.ctx) for side in (like.preds, like.labels)
        )
        self.arrivals: list[int] = []  # each image's position among all that the metric has seen
        self.ids: list[np.ndarray] = []
        self._unawaited, self._last_call = 0, -1
        self._copiers: dict[int, Any] = {}

    def fits(self, batch: Batch) -> bool:
        images = batch.num_images
        return (
            len(self.arrivals) + images <= self._chunk_images
            and self.preds.fits(batch.preds, images)
            and self.labels.fits(batch.labels, images)
        )

    def suits(self, batch: Batch, budget: Budget) -> bool:
        """Whether, once cleared, it is as good for such batches as a new stage."""
        images = images_in_budget(batch, budget)
        return self.preds.fits(batch.preds, images) and self.labels.fits(batch.labels, images)

    def keep_pace(self, call: int) -> None:
        """Now and then, before a call's first batch is added, wait for those of the earlier calls."""
        if call == self._last_call:
            return
        if self._unawaited >= BATCHES_BETWEEN_WAITS:
            for buffer in (*self.preds.buffers, *self.labels.buffers):
                buffer.wait_to_read()
            self._unawaited = 0
        self._unawaited, self._last_call = self._unawaited + 1, call

    def add(self, batch: Batch, first_arrival: int, ids: np.ndarray | None) -> None:
        """Queue the copy of a batch that fits, so that the caller may overwrite its arrays at once."""
        sources, targets = [], []
        for shelf, side in ((self.preds, batch.preds), (self.labels, batch.labels)):
            targets += shelf.reserve(side, batch.num_images)
            if side.rows:
                sources += [
                    on_context(array, dtype, self.ctx) for array, dtype in zip(side.arrays, side.dtypes)
                ]
        if sources:
            self._copier(len(sources))(*sources, out=targets)
        self.arrivals += range(first_arrival, first_arrival + batch.num_images)
        if ids is not None:
            self.ids.append(ids)

    def clear(self) -> None:
        self.preds.clear()
        self.labels.clear()
        self.arrivals, self.ids, self._unawaited = [], [], 0

    def _copier(self, count: int) -> Any:
        """A graph that flattens ``count`` arrays: one dispatch in place of that many."""
        if count not in self._copiers:
            flattened = [mx.sym.reshape(mx.sym.var(f"input{i}"), shape=(-1,)) for i in range(count)]
            self._copiers[count] = nd.CachedOp(mx.sym.Group(flattened))
        return self._copiers[count]


def images_in_budget(like: Batch, budget: Budget) -> int:
    """How many such images a stage holds. One image is never split."""
    image_bytes = sum(
        max(side.rows, _LEAST_ROWS)
        * (STAGED_ROW_BYTES + sum(w * np.dtype(dtype).itemsize for w, dtype in zip(side.widths, side.dtypes)))
        for side in (like.preds, like.labels)
    )
    return max(min(budget.stage_bytes // image_bytes, budget.chunk_images), 1)
