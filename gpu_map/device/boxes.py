"""Boxes and their overlaps, in float64."""

from __future__ import annotations

from functools import cached_property

from .runtime import NDArray, nd
from .transfer import constant

_LEAST_UNION = 1e-12


class Boxes:
    """n boxes, from (4, n) corners. Unless it is given, the area is 0 where a side is negative."""

    def __init__(self, corners: NDArray, pixel_offset: int, given_area: NDArray | None = None) -> None:
        self.corners, self.pixel_offset, self._given_area = corners, pixel_offset, given_area
        self.low, self.high = corners[0:2], corners[2:4]  # (2, n) each

    @cached_property
    def area(self) -> NDArray:
        return _product(self.sides()) if self._given_area is None else self._given_area  # (n,)

    @cached_property
    def rows(self) -> NDArray:
        # `take` is several times faster along axis 0.
        return nd.transpose(self.corners)  # (n, 4)

    def take(self, at: NDArray) -> Boxes:
        area = None if self._given_area is None else self._given_area.take(at)
        return Boxes(nd.transpose(self.rows.take(at)), self.pixel_offset, area)

    def blanked(self, keep: NDArray) -> Boxes:
        """With an inverted box of area 0, which overlaps nothing, wherever ``keep`` is 0."""
        blank = constant((0, 0, -2, -2), keep.context).reshape((1, 4)).broadcast_to(self.rows.shape)
        area = None if self._given_area is None else nd.where(keep, self._given_area, keep)
        return Boxes(nd.transpose(nd.where(keep, self.rows, blank)), self.pixel_offset, area)

    def doubled_centres(self) -> NDArray:
        return self.low + self.high  # (2, n)

    def sides(self) -> NDArray:
        return _sides(self.low, self.high, self.pixel_offset)  # (2, n)


def voc_iou(detections: Boxes, objects: Boxes) -> NDArray:
    """The IoU of each detection with the object at the same position; 0 where the union vanishes."""
    shared = _intersection(detections, objects)
    union = detections.area + objects.area - shared
    return nd.where(union >= constant((_LEAST_UNION,), union.context), shared / union, nd.zeros_like(union))


def coco_iou(detections: Boxes, objects: Boxes, crowds: NDArray | None = None) -> NDArray:
    """As `voc_iou`, but a crowd divides by the detection's area. Empty boxes give NaN, which never passes."""
    shared = _intersection(detections, objects)
    union = detections.area + objects.area - shared
    return shared / (union if crowds is None else nd.where(crowds, detections.area, union))


def _intersection(a: Boxes, b: Boxes) -> NDArray:
    low, high = nd.broadcast_maximum(a.low, b.low), nd.broadcast_minimum(a.high, b.high)
    return _product(_sides(low, high, a.pixel_offset))


def _product(sides: NDArray) -> NDArray:
    return sides[0] * sides[1]


def _sides(low: NDArray, high: NDArray, pixel_offset: int) -> NDArray:
    return nd.relu(high - low + pixel_offset if pixel_offset else high - low)
