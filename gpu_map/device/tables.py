"""A chunk's rows on the device: as they came, and made ready for matching.

Every table is padded to a size class, with rows whose image and class are -1.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

from ..structures.rules import Rules
from .budget import Budget
from .ops.segments import or_padding
from .ops.tensor import Tensor, where


class Rows(NamedTuple):
    """Labels or predictions as the user gave them, by image and row, in floats that hold them exactly."""

    images: Tensor  # (n,) int32, positions in the chunk
    classes: Tensor  # (n,) not yet known to be whole
    geometry: Tensor  # (n, width), in the similarity's terms, which begin with the corners of a box
    scores: Tensor | None = None  # (n,)
    flags: Tensor | None = None  # (n,) above 0 for a difficult box or a crowd
    areas: Tensor | None = None  # (n,) the stored area, which decides an object's range
    details: Tensor | None = None  # (n, width) keypoints or outlines, until they become part of the shapes


class ChunkSide(NamedTuple):
    """A chunk's labels or predictions, with what Python knows of them."""

    rows: Rows
    count: int  # type: ignore[assignment]
    most: int  # no image has more
    runs: Tensor | None = None  # (R, 2) where each run of its masks' pixels starts and stops


class RankedDetections(NamedTuple):
    """By class and falling score, so a detection's position is its rank, and a lower one comes first."""

    images: Tensor  # (D,) int32
    classes: Tensor  # (D,) int32
    scores: Tensor  # (D,)
    geometry: Tensor  # (D, width)


class GroundTruth(NamedTuple):
    """The objects, by image and row."""

    images: Tensor  # (G,) int32
    classes: Tensor  # (G,) int32
    geometry: Tensor  # (G, width)
    ignored: Tensor  # (G,) int32, 1 for a crowd, or a difficult box that does not count
    range_codes: Tensor  # (G,) the `AreaRangeCodes` zone that says in which ranges it counts


class MatchInput(NamedTuple):
    """At least one detection and one object."""

    detections: RankedDetections
    objects: GroundTruth
    num_images: int
    num_classes: int  # above every class id
    most_detections: int  # no image has more of one class
    rules: Rules
    budget: Budget
    runs: tuple[Any, Any]  # the detections' and the objects'


RowTable = TypeVar("RowTable", Rows, RankedDetections)


def take_or_pad(table: RowTable, at: Tensor) -> RowTable:
    """The rows at these positions, and padding for -1."""
    columns: list[Any] = [None if column is None else column.take(at) for column in table]
    taken = type(table)(*columns)
    real = at >= 0
    return taken._replace(images=or_padding(taken.images, real), classes=where(real, taken.classes, -1))
