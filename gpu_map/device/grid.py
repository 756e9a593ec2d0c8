"""The pairs of boxes that could overlap enough to match: a cheap and safe filter before the IoU.

If the IoU reaches t, then along each axis the detection's centre lies within
``side * max(1, (1 - t) / t) / 2`` of the object's, where ``side`` is the object's. The same holds for
a crowd's overlap. So each image and class gets a coarse grid, each object is listed in the cells
within that reach, and each detection meets only the objects listed in the cell of its centre.
"""

from __future__ import annotations

import math
from typing import Iterator

from .runtime import NDArray, nd
from .scene import Detections, Objects, Scene
from .segments import boundaries, owners, positions, running_total, scatter, slabs, stable_order, where_true
from .transfer import read_counts

_MOST_CELLS_A_SIDE = 8
_CELLS_A_DETECTION = 4
_ROUNDING_MARGIN = 1.01


class Grid:
    """The objects of a scene, listed by image, class and cell.

    With ``by_class`` false, all classes share one grid. Where the budget cannot hold a grid for each
    class, the highest ids share one, and `separates_classes` is false.
    """

    def __init__(self, scene: Scene, least_iou: float, by_class: bool) -> None:
        self._scene = scene
        objects, limit = scene.objects, scene.budget.pairs
        self._layers = max(min(scene.num_classes if by_class else 1, limit // scene.num_images), 1)
        self.separates_classes = self._layers == scene.num_classes

        centres = objects.boxes.doubled_centres()  # (2, G)
        factor = min(max(1, (1 - least_iou) / least_iou), 1e30) * _ROUNDING_MARGIN
        reach = objects.boxes.sides() * factor  # (2, G), doubled like the centres
        self._origin = nd.min(centres, axis=1, keepdims=True)  # (2, 1)
        extent = nd.max(centres, axis=1, keepdims=True) - self._origin + 1e-30  # (2, 1)

        grids = scene.num_images * self._layers
        cells = min(_CELLS_A_DETECTION * len(scene.detections.images), limit)
        self._side = max(min(math.isqrt(cells // grids), _MOST_CELLS_A_SIDE), 1)
        while True:
            self._cell_size = extent / self._side
            corner = self._column_and_row(centres - reach)  # (2, G)
            span = self._column_and_row(centres + reach) - corner + 1  # (2, G)
            starts, total = _starts_and_total(span[0] * span[1])
            if total <= limit or self._side == 1:
                break
            self._side //= 2

        listed = owners(starts, total)  # (total,) objects, once for each cell that they reach
        step, width = positions(total, starts.context) - starts.take(listed), span[0].take(listed)
        first_cell = self._first_cell(objects) + self._offset(corner)  # (G,)
        cell = first_cell.take(listed) + step + nd.floor(step / width) * (self._side - width)
        order = stable_order(cell)
        self._listed, cell = listed.take(order), cell.take(order)
        fences = where_true(boundaries(cell))
        filled, size = cell.take(fences[:-1]), grids * self._side**2
        self._begins = scatter(fences[:-1], filled, size)  # (cells,) where each cell's list begins
        self._lengths = scatter(fences[1:] - fences[:-1], filled, size)  # (cells,)

    def pairs(self) -> Iterator[tuple[NDArray, NDArray]]:
        """Positions of detections, each with its objects in order. Slabs follow each other by rank."""
        detections, limit = self._scene.detections, self._scene.budget.pairs
        offset = self._offset(self._column_and_row(detections.boxes.doubled_centres()))
        cell = self._first_cell(detections) + offset  # (D,)
        lengths = self._lengths.take(cell)
        near = where_true(lengths > 0)  # the detections with any object listed
        if not len(near):
            return
        starts, total = _starts_and_total(lengths.take(near))
        if total > limit:
            near = detections.order.take(where_true(lengths.take(detections.order) > 0))
            starts, total = _starts_and_total(lengths.take(near))
        shift = self._begins.take(cell.take(near)) - starts  # from a pair's position to its place in the list
        for some, pairs in slabs(starts, total, limit):
            owner = owners(starts[some] - pairs.start, pairs.stop - pairs.start)
            place = positions(len(owner), owner.context) + (shift[some] + pairs.start).take(owner)
            yield near[some].take(owner), self._listed.take(place)

    def _column_and_row(self, points: NDArray) -> NDArray:
        return nd.floor(nd.clip((points - self._origin) / self._cell_size, 0, self._side - 1))  # (2, n)

    def _offset(self, column_and_row: NDArray) -> NDArray:
        return column_and_row[1] * self._side + column_and_row[0]

    def _first_cell(self, boxes: Detections | Objects) -> NDArray:
        """The first cell of each box's grid."""
        layer = boxes.classes if self.separates_classes else nd.clip(boxes.classes, 0, self._layers - 1)
        return (boxes.images * self._layers + layer) * self._side**2


def _starts_and_total(sizes: NDArray) -> tuple[NDArray, int]:
    ends = running_total(sizes)
    (total,) = read_counts(ends[-1:])
    return ends - sizes, total
