"""An array for each image, with the rows that the metrics take. Padding is allowed, and not needed."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..annotations import ARGUMENT_ORDER, Annotations, Image, Labels, Reader, Request

_LABEL_ROW, _DETECTION_ROW = "id, x1, y1, x2, y2", "id, score, x1, y1, x2, y2"


def read(given: Any, request: Request) -> Annotations:
    """An image's id is its position."""
    source = request.argument
    arrays = _on_host(given) if hasattr(given, "shape") else given
    tables = [_table(array, f"{source}[{image}]", request.is_truth) for image, array in enumerate(arrays)]
    images = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    rows = np.concatenate([np.empty((0, 7)), *tables])
    # Not `>= 0`: a NaN id is a fault to report.
    images, rows = images[~(rows[:, 0] < 0)], rows[~(rows[:, 0] < 0)]
    fractional = rows[:, 0] != np.floor(rows[:, 0])
    if fractional.any():
        raise ValueError(
            f"{source}[{images[fractional][0]}]: has the class id {rows[fractional, 0][0]:g}. "
            "Are the columns in the right order? The id comes first."
        )
    return Annotations(
        source,
        lambda row, field: f"{source}[{images[row]}]",
        Labels.of(images.tolist()),
        Labels.of(rows[:, 0].clip(max=2**53).astype(np.int64).tolist()),
        rows[:, 1:5] if request.is_truth else rows[:, 2:6],
        None,
        scores=None if request.is_truth else rows[:, 1],
        flags=rows[:, 5] if request.is_truth else None,
        areas=rows[:, 6] if request.is_truth else None,
        known_images=dict.fromkeys(range(len(tables)), Image()),
        lists_all_images=True,
        goes_by_position=True,
        usual_format="xyxy",
    )


def _table(array: Any, place: str, is_truth: bool) -> np.ndarray:
    """(n, 7), with flag 0 and area NaN where labels have none."""
    expected = _LABEL_ROW if is_truth else _DETECTION_ROW
    try:
        rows = np.asarray(_on_host(array), np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{place}: must be an array of numbers, with rows of {expected}") from None
    if not rows.size:
        return np.empty((0, 7))
    if rows.ndim != 2 or rows.shape[1] < len(expected.split()):
        hint = f" {ARGUMENT_ORDER}" if rows.shape[1:] == (5,) else ""
        raise ValueError(f"{place}: must have rows of {expected}, got shape {rows.shape}.{hint}")
    return np.column_stack([rows[:, :7], np.tile([0, np.nan][rows.shape[1] - 5 :], (len(rows), 1))])


def _on_host(array: Any) -> Any:
    if not hasattr(array, "as_in_context"):
        return array
    from ...device.ops.transfer import to_host

    return to_host(array)


def _recognises(given: Any) -> bool:
    if isinstance(given, (list, tuple)):
        return bool(given) and (isinstance(given[0], (list, tuple)) or hasattr(given[0], "shape"))
    return bool(getattr(given, "shape", ()))


READER = Reader(_recognises, read, "voc")
