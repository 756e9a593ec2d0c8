"""The stage: buffers on one context in which batches gather until there are enough to match."""

from __future__ import annotations

import numpy as np

from ...records import ClassLists
from ..budget import MOST_IMAGES, STAGED_ROW_BYTES, Budget
from ..ops.runtime import Array, Context, runtime_for
from ..ops.sizes import size_class, size_class_within
from ..ops.tensor import Tensor
from ..ops.transfer import padded
from .inputs import Batch, Format, Layout

# Room for each image, at least: the first batch's labels may be padded less than later ones.
_LEAST_ROWS = 64
# A stage that is used again finds its views made, which counts where batches are small.
_MOST_BATCHES = 640
# Padding that varies gives new views on every call, so their cache needs a bound.
_MOST_VIEWS = 4096
_RUNS = Format((), (2,), ("int32",))


class RowBuffers:
    """The rows of the labels or of the predictions, end to end, in a flat buffer for each of their arrays."""

    def __init__(self, format_: Format, capacity: int, ctx: Context) -> None:
        self.format, self.capacity = format_, capacity
        self._runtime = runtime_for(ctx)
        # Whatever follows the last batch is padding. If it were NaN, the checks would look twice.
        self._buffers = [
            self._runtime.full((capacity * width,), 0, dtype, ctx) for width, dtype in zip(*format_[1:])
        ]
        # At batch size 1, making views is much of the work, and each chunk needs the same ones.
        self._views: dict[tuple[int, int], list[Array]] = {}
        self.offsets = [0]  # where each image's rows begin, and where the last end

    def reserve(self, rows: int, images: int) -> list[Array]:
        """Views of the room for the next batch."""
        start = self.offsets[-1]
        if not rows:
            self.offsets += [start] * images
            return []
        stop = start + rows * images
        self.offsets += range(start + rows, stop + 1, rows)
        views = self._views.get((start, stop))
        if views is None:
            if len(self._views) > _MOST_VIEWS:
                self._views.clear()
            views = [
                self._runtime.view(b, start * w, stop * w) for b, w in zip(self._buffers, self.format.widths)
            ]
            self._views[start, stop] = views
        return views

    def tables(self) -> tuple[Tensor, ...]:
        """The (n, width) rows so far, padded to their size class."""
        size = size_class(self.offsets[-1])
        return tuple(
            Tensor(
                (size, width), dtype, value=self._runtime.view(buffer, 0, size * width).reshape((size, width))
            )
            for buffer, width, dtype in zip(self._buffers, *self.format[1:])
        )


class Stage:
    """Snapshots of batches in one pair of formats, on one context."""

    def __init__(self, like: Layout, capacities: tuple[int, ...]) -> None:
        self.ctx, self.formats, self.capacities = like.ctx, like.formats, capacities
        self._runtime = runtime_for(like.ctx)
        self.preds, self.labels = (RowBuffers(*side, like.ctx) for side in zip(like.formats, capacities))
        self.arrivals: list[int] = []  # each image's position among all that the metric has seen
        self.ids: list[np.ndarray] = []
        self.lists: list[ClassLists] = []
        self._runs = [RowBuffers(_RUNS, capacity, like.ctx) for capacity in capacities[2:]]
        self._first_runs: list[list[int]] = []  # for each image, where its batch's begin on each side

    def fits(self, layout: Layout) -> bool:
        images, (detections, objects) = layout.num_images, layout.rows
        return (
            len(self.arrivals) + images <= MOST_IMAGES
            and self.preds.offsets[-1] + detections * images <= self.preds.capacity
            and self.labels.offsets[-1] + objects * images <= self.labels.capacity
            and not (
                self._runs
                and any(
                    side.offsets[-1] + runs > side.capacity for side, runs in zip(self._runs, layout.runs)
                )
            )
        )

    def add(self, batch: Batch, first_arrival: int, ids: np.ndarray | None, counter: Array) -> None:
        """Queue the copy of a batch that fits, so that the caller may overwrite its arrays at once.

        The ``counter`` goes up by one if, and when, the copy is made.
        """
        layout, sources, runs, lists = batch
        images, (detections, objects) = layout.num_images, layout.rows
        targets = self.preds.reserve(detections, images) + self.labels.reserve(objects, images)
        if not layout.is_ready:
            dtypes = self.formats[0].dtypes + self.formats[1].dtypes
            sources = [
                self._runtime.to_context(array, dtype, self.ctx)
                for array, dtype in zip(sources, dtypes)
                if array.size
            ]
        if runs:
            self._first_runs += [[side.offsets[-1] for side in self._runs]] * images
            targets += [
                target for side, some in zip(self._runs, runs) for target in side.reserve(len(some), 1)
            ]
            sources = [
                *sources,
                *(self._runtime.to_context(some, "int32", self.ctx) for some in runs if len(some)),
            ]
        self._runtime.copy_and_count(sources, targets, counter)
        self.arrivals += range(first_arrival, first_arrival + images)
        self.lists += lists
        if ids is not None:
            self.ids.append(ids)

    def runs_of(self, first: int, stop: int) -> list[tuple[Tensor | None, np.ndarray | None]]:
        """For each side, all its runs, and what to add to the run numbers in these images."""
        firsts = np.array(self._first_runs[first:stop], np.int32)  # (I, 2)
        found = [(side.tables()[0], padded(firsts[:, at])) for at, side in enumerate(self._runs)]
        return [*found] or [(None, None)] * 2

    def clear(self) -> None:
        self.preds.offsets, self.labels.offsets, self.arrivals, self.ids = [0], [0], [], []
        self.lists, self._first_runs = [], []
        for side in self._runs:
            side.offsets = [0]


def images_in_budget(like: Layout, stage_bytes: int) -> int:
    """How many such images a stage holds. One image is never split."""
    image_bytes = sum(
        max(rows, _LEAST_ROWS) * (STAGED_ROW_BYTES + sum(w * np.dtype(t).itemsize for w, t in zip(*side[1:])))
        for rows, side in zip(like.rows, like.formats)
    )
    return max(min(stage_bytes // image_bytes, MOST_IMAGES), 1)


def capacities_for(like: Layout, budget: Budget, share: int) -> tuple[int, ...]:
    """The rows of predictions and labels, and any runs, for one part in ``share`` of the budget."""
    if like.runs:  # Runs get half of it, in equal parts.
        usual = size_class_within(budget.stage_bytes // share // 32)
        rows = capacities_for(like._replace(runs=()), budget, share * 8)
        return (*rows, *(size_class(max(count, usual)) for count in like.runs))
    images = images_in_budget(like, budget.stage_bytes // share)
    images = min(images, _MOST_BATCHES * like.num_images)
    detections, objects = (max(rows, _LEAST_ROWS) for rows in like.rows)
    if detections * _LEAST_ROWS * 4 <= budget.rows:
        # So few rows are mostly real, and a stage that holds a chunk's worth is matched in one piece.
        images = min(images, -(-budget.rows // detections))
    least = [size_class(rows * like.num_images) for rows in like.rows]
    room = size_class_within(detections * images), size_class_within(objects * images)
    return size_class(max(room[0], least[0])), size_class(max(room[1], least[1]))
