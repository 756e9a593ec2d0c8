"""An array for each image, with the rows that the metrics take. Padding is allowed, and not needed."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..annotations import ARGUMENT_ORDER, Annotations, IdColumn, Image, Reader, Request

_LABEL_ROW = "id, x1, y1, x2, y2"
_DETECTION_ROW = "id, score, x1, y1, x2, y2"
_OPTIONAL_COLUMNS = [0, np.nan]  # of labels: crowd or difficult, and the area


def read(given: Any, request: Request) -> Annotations:
    """An image's id is its position."""
    source = request.argument
    arrays = _on_host(given) if hasattr(given, "shape") else given
    width = request.rules.kind.box_width(request.box_format)
    given_rows = [_image_rows(array, f"{source}[{image}]", request) for image, array in enumerate(arrays)]
    tables = [_with_defaults(rows, width) for rows in given_rows]
    images = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    rows = np.concatenate([np.empty((0, width + 3)), *tables])
    is_padding = rows[:, 0] < 0  # A NaN id is no padding, but an error.
    images = images[~is_padding]
    rows = rows[~is_padding]
    fractional = rows[:, 0] != np.floor(rows[:, 0])
    if fractional.any():
        raise ValueError(
            f"{source}[{images[fractional][0]}]: has the class id {rows[fractional, 0][0]:g}. "
            "Are the columns in the right order? The id comes first."
        )
    start = 1 if request.is_truth else 2
    boxes = rows[:, start : start + width]
    has_corners = request.rules.kind.has_corners
    return Annotations(
        source,
        lambda row, field: f"{source}[{images[row]}]",
        IdColumn.of(images.tolist()),
        IdColumn.of(rows[:, 0].clip(max=2**53).astype(np.int64).tolist()),
        boxes[:, :4],
        request.box_format if has_corners else None,
        geometry=boxes if has_corners else None,
        scores=None if request.is_truth else rows[:, 1],
        crowd_or_difficult=rows[:, -2] if request.is_truth else None,
        areas=rows[:, -1] if request.is_truth else None,
        known_images=dict.fromkeys(range(len(tables)), Image()),
        lists_all_images=True,
        ids_are_positions=True,
        usual_format="xyxy",
        row_width=max((rows.shape[1] for rows in given_rows), default=0),
    )


def _image_rows(array: Any, location: str, request: Request) -> np.ndarray:
    expected = _LABEL_ROW if request.is_truth else _DETECTION_ROW
    try:
        rows = np.asarray(_on_host(array), np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{location}: must be an array of numbers, with rows of {expected}") from None
    if not rows.size:
        return np.empty((0, 0))
    if rows.ndim == 2:
        request.rules.kind.require_row_width(location, request.is_truth, rows.shape[1], request.box_format)
    if rows.ndim != 2 or rows.shape[1] < len(expected.split()):
        hint = f" {ARGUMENT_ORDER}" if rows.shape[1:] == (5,) else ""
        raise ValueError(f"{location}: must have rows of {expected}, got shape {rows.shape}.{hint}")
    return rows


def _with_defaults(rows: np.ndarray, box_width: int) -> np.ndarray:
    """(n, box_width + 3), with defaults in the columns that an image leaves out."""
    if not rows.size:
        return np.empty((0, box_width + 3))
    defaults = _OPTIONAL_COLUMNS[rows.shape[1] - 1 - box_width :]
    return np.column_stack([rows[:, : box_width + 3], np.tile(defaults, (len(rows), 1))])


def _on_host(array: Any) -> Any:
    if not hasattr(array, "as_in_context"):
        return array
    from ...device.ops.transfer import to_host

    return to_host(array)


def _is_arrays(given: Any) -> bool:
    if isinstance(given, (list, tuple)):
        return bool(given) and (isinstance(given[0], (list, tuple)) or hasattr(given[0], "shape"))
    is_data_frame = hasattr(given, "columns")
    return bool(getattr(given, "shape", ())) and not is_data_frame


READER = Reader("a list with an array for each image", _is_arrays, read, "voc", is_generic=True)
