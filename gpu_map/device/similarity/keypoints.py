"""Keypoints and COCO's object keypoint similarity (OKS), in float64."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arguments import MAX_COORDINATE
from ..ops.graph import Task
from ..ops.tensor import Tensor, column_stack, constant, full, logical_and, where, where_rows
from ..tables import MatchInput, Rows
from . import grid
from .base import Candidates, Similarity, with_corners_in_order
from .boxes import BoxIoU


@dataclass(frozen=True)
class KeypointSimilarity(Similarity):
    """A row is the corners, the area, every x and every y; and for an object, which points are labelled."""

    sigmas: tuple[float, ...]

    def completed(self, rows: Rows, ragged_starts: Tensor | None) -> Rows:
        assert rows.raw_geometry is not None
        points = rows.raw_geometry.astype(np.float64).reshape(len(rows.images), self._count, -1)
        points = points.T  # (2 or 3, K, n)
        x, y = points[0].T, points[1].T  # (n, K)
        boxes = rows.geometry
        if boxes is None:
            boxes = column_stack(x.min(1), y.min(1), x.max(1), y.max(1))
        areas = BoxIoU(self.rules).areas(boxes) if rows.areas is None else rows.areas.astype(np.float64)
        if rows.scores is not None:
            return rows._replace(geometry=column_stack(self.boxes(boxes), areas, x, y))
        visibility = points[2].T  # (n, K)
        labelled = (visibility > 0) + (visibility - visibility)  # NaN stays, for the checks
        geometry = column_stack(
            self.boxes(boxes), areas, where(labelled, x, 0), where(labelled, y, 0), labelled
        )
        # An area in no range makes an object ignored, but no crowd.
        return rows._replace(geometry=geometry, areas=where(labelled.max(1), areas, -1))

    def candidates(
        self, match_input: MatchInput, least_iou: float, across_classes: bool
    ) -> Task[Candidates | None]:
        return grid.all_pairs(match_input, across_classes)

    def overlaps(self, dets: Tensor, gts: Tensor, crowds: Tensor | None) -> Tensor:
        labelled = self._part(gts, 2)  # (n, K)
        has_points = labelled.max(1)  # (n,)
        dx, dy = (self._distances(dets, gts, axis, has_points) for axis in (0, 1))  # (n, K)
        variances = constant([(np.array(self.sigmas) * 2) ** 2])  # (1, K)
        errors = (dx * dx + dy * dy) / variances / (gts.columns(4, 5) + float(np.spacing(1))) / 2
        counted = where_rows(has_points, labelled, 1)
        return _row_sums(where(counted, (-errors).exp(), 0)) / _row_sums(counted)

    def areas(self, geometry: Tensor) -> Tensor:
        return geometry.column(4)

    def lacks_area(self, labels: Rows) -> Tensor:
        return logical_and(self.areas(labels.geometry) <= 0, self._part(labels.geometry, 2).max(1))

    def is_empty(self, labels: Rows) -> Tensor:
        """OKS divides by the area."""
        return logical_and(self.lacks_area(labels), BoxIoU(self.rules).is_empty(labels))

    def repaired(self, labels: Rows) -> Rows:
        assert labels.areas is not None
        boxes = with_corners_in_order(self.boxes(labels.geometry))  # (G, 4)
        lacks_area, box_areas = self.lacks_area(labels), BoxIoU(self.rules).areas(boxes)  # (G,) each
        areas = where(lacks_area, box_areas, self.areas(labels.geometry))
        return labels._replace(
            geometry=column_stack(boxes, areas, labels.geometry.columns(5, labels.geometry.shape[1])),
            areas=where(lacks_area, box_areas, labels.areas),
        )

    def blanked(self, geometry: Tensor, keep: Tensor) -> Tensor:
        far = constant([[0] * 5 + [MAX_COORDINATE] * 2 * self._count], np.float64)  # (1, width)
        return where_rows(keep, geometry, full(geometry.shape, 0, np.float64) + far)

    @property
    def _count(self) -> int:
        return len(self.sigmas)

    def _part(self, geometry: Tensor, number: int) -> Tensor:
        """(n, K) every x for 0, every y for 1, and which points are labelled for 2."""
        return geometry.columns(5 + number * self._count, 5 + (number + 1) * self._count)

    def _distances(self, dets: Tensor, gts: Tensor, axis: int, has_points: Tensor) -> Tensor:
        """To an object's points; or, if it has none, to its box, widened by its own size on each side."""
        det_points = self._part(dets, axis)
        low, high = gts.columns(axis, axis + 1), gts.columns(axis + 2, axis + 3)  # (n, 1)
        to_box = (low - (high - low) - det_points).maximum(0) + (
            det_points - (low + (high - low) * 2)
        ).maximum(0)
        return where_rows(has_points, det_points - self._part(gts, axis), to_box)


def _row_sums(table: Tensor) -> Tensor:
    return table.cumsum(1, np.float64).column(table.shape[1] - 1)
