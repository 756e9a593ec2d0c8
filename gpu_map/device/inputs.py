"""From the arrays that callers pass to checked batches. Nothing here reads a value or waits."""

from __future__ import annotations

from itertools import accumulate
from typing import Any, Iterable, NamedTuple, Sequence

import numpy as np

from ..protocol import COCORules, Rules
from .runtime import Context, NDArray, mx
from .transfer import upload

# A field is a name in `Rows`, the array that holds it, and its first column there.
Fields = Sequence["tuple[str, int, int]"]

_PRED_ROW = (("classes", 0, 0), ("scores", 0, 1), ("corners", 0, 2))
_LABEL_ROW = (("classes", 0, 0), ("corners", 0, 1), ("flags", 0, 5), ("areas", 0, 6))
_PRED_COLUMNS = (("classes", 0, 0), ("corners", 1, 0), ("scores", 2, 0))
_LABEL_COLUMNS = (("classes", 0, 0), ("corners", 1, 0), ("flags", 2, 0))
_PRED_NAMES = ("pred_labels", "pred_bboxes", "pred_scores")
_LABEL_NAMES = ("gt_labels", "gt_bboxes", "gt_difficults")

_DEVICE_DTYPES = {np.float16, np.float32, np.float64, np.int32, np.int64}


class Side(NamedTuple):
    """The predictions or the labels of a batch: arrays of B * rows * width elements, classes in the first."""

    arrays: Sequence[Any]
    rows: int  # for each image
    fields: Fields
    widths: tuple[int, ...]
    dtypes: tuple[type, ...]

    def images(self, start: int, stop: int) -> Side:
        if not self.rows or start == stop:
            return self
        return self._replace(arrays=[array[start:stop] for array in self.arrays])


NO_ROWS = Side((), 0, (), (), ())


class Batch(NamedTuple):
    """Images whose predictions share a context. Its arrays are the caller's, not yet copied."""

    ctx: Context
    num_images: int
    preds: Side
    labels: Side

    def images(self, start: int, stop: int) -> Batch:
        """Some of the images, as views."""
        if stop - start == self.num_images:
            return self
        return Batch(self.ctx, stop - start, self.preds.images(start, stop), self.labels.images(start, stop))


def row_batch(
    labels: Any, preds: Any, rules: Rules, ctx: Context | None, carried_areas: bool = False
) -> Batch:
    """A batch from labels (B, M, 5 or more) and preds (B, N, 6 or more), or from one image's 2-D arrays.

    With ``carried_areas``, column 7 of the labels and column 6 of the preds hold each box's w * h.
    """
    labels, label_dtype = _checked(labels, "labels")
    preds, pred_dtype = _checked(preds, "preds")
    images, objects, label_width = _row_shape(labels, "labels", 5, "id, x1, y1, x2, y2")
    pred_images, detections, pred_width = _row_shape(preds, "preds", 6, "id, score, x1, y1, x2, y2")
    if images != pred_images:
        raise ValueError(
            f"labels and preds must have the same batch size, got {images} and {pred_images} "
            f"(shapes {labels.shape} and {preds.shape})"
        )
    pred_fields: Fields = _PRED_ROW
    label_fields: Fields = _LABEL_ROW[: min(label_width - 3, 4 if isinstance(rules, COCORules) else 3)]
    if carried_areas:
        pred_fields, label_fields = (*pred_fields, ("box_areas", 0, 6)), (*label_fields, ("box_areas", 0, 7))
    return Batch(
        _home(preds, ctx),
        images,
        Side([preds], detections, pred_fields, (pred_width,), (pred_dtype,)),
        Side([labels], objects, label_fields, (label_width,), (label_dtype,)),
    )


def column_batches(preds: Sequence[Any], labels: Sequence[Any] | None, ctx: Context | None) -> list[Batch]:
    """A batch for each shard of GluonCV's arguments, given as ids, boxes, and scores or optional flags."""
    found = [_column_side(shard, _PRED_NAMES, _PRED_COLUMNS) for shard in _shards(preds, _PRED_NAMES)]
    if labels is None:
        truth = [(images, NO_ROWS) for images, _ in found]
    else:
        truth = [_column_side(shard, _LABEL_NAMES, _LABEL_COLUMNS) for shard in _shards(labels, _LABEL_NAMES)]
    sizes, label_sizes = [images for images, _ in found], [images for images, _ in truth]
    if sizes != label_sizes:
        if sum(sizes) != sum(label_sizes) or len(truth) > 1:
            raise ValueError(
                f"pred_bboxes and gt_bboxes must have the same batch sizes, got {sizes} and {label_sizes}"
            )
        # The labels were not split across the devices.
        whole, stops = truth[0][1], accumulate(sizes)
        truth = [(size, whole.images(stop - size, stop)) for size, stop in zip(sizes, stops)]
    return [
        Batch(_home(ours.arrays[1], ctx), images, ours, theirs)
        for (images, ours), (_, theirs) in zip(found, truth)
    ]


def on_context(array: Any, dtype: type, ctx: Context) -> NDArray:
    """A batch's array, moved or uploaded if it is not there yet."""
    if isinstance(array, np.ndarray):
        return upload(np.ascontiguousarray(array, dtype), ctx)
    return array if array.context == ctx else array.copyto(ctx)


def _checked(array: Any, argument: str) -> tuple[Any, type]:
    """A classic NDArray or a NumPy array, and the dtype in which it is staged."""
    if type(array) is not NDArray:
        if isinstance(array, NDArray) and array.stype == "default":
            array = array.as_nd_ndarray() if hasattr(array, "as_nd_ndarray") else array
        elif not isinstance(array, np.ndarray):
            raise TypeError(
                f"{argument} must be a dense NDArray or a NumPy array, got {type(array).__name__}"
            )
    dtype = array.dtype  # a type for an NDArray, and an instance for NumPy
    if dtype in _DEVICE_DTYPES:
        return array, dtype
    dtype = np.dtype(dtype)
    if dtype.kind not in ("fiub" if argument == "gt_difficults" else "fiu"):
        raise TypeError(f"{argument} must hold floats or integers, got dtype {dtype}")
    if dtype.type in _DEVICE_DTYPES:
        return array, dtype.type
    wider = np.float32 if dtype.itemsize <= 2 else np.float64
    return array.astype(wider) if array.size else array, wider


def _row_shape(array: Any, argument: str, least_width: int, row: str) -> tuple[int, int, int]:
    shape = array.shape
    if len(shape) not in (2, 3) or shape[-1] < least_width:
        raise ValueError(
            f"{argument} must have shape (images, rows, {least_width} or more) with rows of {row}, "
            f"got shape {shape}"
        )
    return shape[0] if len(shape) == 3 else 1, shape[-2], shape[-1]


def _shards(arguments: Sequence[Any], names: Sequence[str]) -> Iterable[Sequence[Any]]:
    """The arguments for each device. Each came as an array or as a list of them."""
    ids, boxes, extra = [value if isinstance(value, (list, tuple)) else (value,) for value in arguments]
    if names is _LABEL_NAMES and all(flags is None for flags in extra):
        extra = [None] * len(boxes)
    if not len(ids) == len(boxes) == len(extra):
        raise ValueError(
            f"{', '.join(names)} must each hold one array for each device, "
            f"got {len(ids)}, {len(boxes)} and {len(extra)} arrays"
        )
    return zip(ids, boxes, extra)


def _column_side(shard: Sequence[Any], names: Sequence[str], fields: Fields) -> tuple[int, Side]:
    if names is _LABEL_NAMES and shard[2] is None:
        shard = shard[:2]
    arrays, dtypes = zip(*map(_checked, shard, names))
    box_shape = arrays[1].shape
    if len(box_shape) not in (2, 3) or box_shape[-1] != 4:
        raise ValueError(f"{names[1]} must have shape (images, rows, 4), got shape {box_shape}")
    outer = box_shape[:-1]
    for name, array in zip(names[::2], arrays[::2]):
        if array.shape not in ((*outer, 1), outer):
            raise ValueError(
                f"{name} must have shape {outer} or {(*outer, 1)} to suit {names[1]} {box_shape}, "
                f"got shape {array.shape}"
            )
    count = len(arrays)
    return outer[0] if len(outer) == 2 else 1, Side(
        arrays, outer[-1], fields[:count], (1, 4, 1)[:count], dtypes
    )


def _home(preds: Any, ctx: Context | None) -> Context:
    """Where a batch is matched: where its predictions are."""
    if isinstance(preds, np.ndarray):
        return ctx or mx.context.current_context()
    home = preds.context
    # Pinned and shared memory are for handing over, not for working in.
    return home if home.device_type in ("cpu", "gpu") else mx.cpu()
