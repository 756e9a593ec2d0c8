"""Boxes and their overlaps, in float64."""

from __future__ import annotations

from functools import cached_property

from .runtime import NDArray, nd
from .transfer import constant

_LEAST_UNION = 1e-12


class Boxes:
    """n boxes as the columns of a (5, n) array: x1, y1, x2, y2 and area."""

    def __init__(self, columns: NDArray) -> None:
        self.columns = columns
        self.low, self.high = columns[0:2], columns[2:4]  # (2, n) each
        self.area = columns[4]  # (n,)

    @classmethod
    def from_corners(cls, corners: NDArray, pixel_offset: int, area: NDArray | None = None) -> Boxes:
        """Boxes from (4, n) corners. Unless it is given, the area is 0 where a side is negative."""
        if area is None:
            sides = _sides(corners[0:2], corners[2:4], pixel_offset)
            area = sides[0] * sides[1]
        columns = nd.empty((5, len(area)), ctx=area.context, dtype="float64")
        corners.copyto(columns[0:4])  # Several times faster than concat.
        area.copyto(columns[4])
        return cls(columns)

    def take(self, at: NDArray) -> Boxes:
        return Boxes(nd.transpose(self._rows.take(at)))

    def blanked(self, keep: NDArray) -> Boxes:
        """With an inverted box of area 0, which overlaps nothing, wherever ``keep`` is 0."""
        blank = constant((0, 0, -2, -2, 0), keep.context).reshape((1, 5)).broadcast_to(self._rows.shape)
        return Boxes(nd.transpose(nd.where(keep, self._rows, blank)))

    def doubled_centres(self) -> NDArray:
        return self.low + self.high  # (2, n)

    def sides(self, pixel_offset: int) -> NDArray:
        return _sides(self.low, self.high, pixel_offset)  # (2, n)

    @cached_property
    def _rows(self) -> NDArray:
        # `take` is several times faster along axis 0.
        return nd.transpose(self.columns)  # (n, 5)


def voc_iou(detections: Boxes, objects: Boxes, pixel_offset: int) -> NDArray:
    """The IoU of each detection with the object at the same position; 0 where the union vanishes."""
    shared = _intersection(detections, objects, pixel_offset)
    union = detections.area + objects.area - shared
    return nd.where(union >= constant((_LEAST_UNION,), union.context), shared / union, nd.zeros_like(union))


def coco_iou(detections: Boxes, objects: Boxes, crowds: NDArray | None = None) -> NDArray:
    """As `voc_iou`, but a crowd divides by the detection's area. Empty boxes give NaN, which never passes."""
    shared = _intersection(detections, objects, 0)
    union = detections.area + objects.area - shared
    return shared / (union if crowds is None else nd.where(crowds, detections.area, union))


def _intersection(a: Boxes, b: Boxes, pixel_offset: int) -> NDArray:
    sides = _sides(nd.broadcast_maximum(a.low, b.low), nd.broadcast_minimum(a.high, b.high), pixel_offset)
    return sides[0] * sides[1]


def _sides(low: NDArray, high: NDArray, pixel_offset: int) -> NDArray:
    return nd.relu(high - low + pixel_offset if pixel_offset else high - low)
