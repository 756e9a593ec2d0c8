"""A few boxes of the first images, taken to the host as evidence of a mix-up."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..findings import Boxes
from ..mixups.sample import chosen_rows
from ..records import Records
from .steps import Steps, step
from .tensor import Tensor
from .transfer import fetch, padded

SAMPLED_IMAGES = 128
_SAMPLED_OBJECTS = 1024
# Where so many of the objects were found, the input was read rightly.
_GOOD_RECALL = 0.9


def sample_of(
    records: Records, boxes: tuple[Tensor, Tensor], arrivals: np.ndarray, always: bool
) -> Steps[tuple[tuple[Boxes, Boxes], ...]]:
    """``boxes`` are the chunk's objects and detections, and ``arrivals`` its first images' numbers."""
    truth, found = records.objects, records.detections
    recall = np.count_nonzero(np.bincount(records.matches.objects)) / len(truth.images)
    if recall >= _GOOD_RECALL and not always:
        return ()
    rows = chosen_rows(truth.images, found.images, found.scores, len(arrivals), _SAMPLED_OBJECTS)
    if not len(rows[1]):
        return ()
    taken = yield from _take(boxes, tuple(padded(some.astype(np.int32)) for some in rows))
    tables: tuple[Any, ...] = truth, found
    objects, detections = (
        Boxes(
            arrivals[table.images[some]],
            table.classes[some].astype(int),
            fetch(corners, len(some)).astype(float),
        )
        for table, some, corners in zip(tables, rows, taken)
    )
    return ((objects, detections),)


@step
def _take(boxes: tuple[Tensor, ...], rows: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(table.take(some).columns(0, 4) for table, some in zip(boxes, rows))
