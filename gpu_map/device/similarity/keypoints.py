"""Keypoints and COCO's object keypoint similarity (OKS), in float64."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arguments import MAX_COORDINATE
from ..ops.graph import Task
from ..ops.tensor import Tensor, column_stack, constant, full, where
from ..tables import MatchInput, Rows
from . import grid
from .base import Candidates, Similarity
from .boxes import BoxIoU


@dataclass(frozen=True)
class KeypointSimilarity(Similarity):
    """A shape is its corners, its area, every x and every y; and for an object, which points are labelled."""

    sigmas: tuple[float, ...]

    def completed(self, rows: Rows, first_runs: Tensor | None) -> Rows:
        assert rows.details is not None
        points = (
            rows.details.astype(np.float64).reshape(len(rows.details), self._count, -1).T
        )  # (2 or 3, K, n)
        x, y = points[0].T, points[1].T  # (n, K)
        boxes = (
            column_stack(x.min(1), y.min(1), x.max(1), y.max(1)) if rows.geometry is None else rows.geometry
        )
        areas = BoxIoU(self.rules).areas(boxes) if rows.areas is None else rows.areas.astype(np.float64)
        if rows.scores is not None:
            return rows._replace(geometry=column_stack(self.boxes(boxes), areas, x, y))
        marks = points[2].T  # (n, K)
        labelled = (marks > 0) + (marks - marks)  # NaN stays, for the checks
        geometry = column_stack(
            self.boxes(boxes), areas, where(labelled, x, 0), where(labelled, y, 0), labelled
        )
        # An area in no range makes an object ignored, but no crowd.
        return rows._replace(geometry=geometry, areas=where(labelled.max(1).reshape(-1), areas, -1))

    def candidates(
        self, match_input: MatchInput, least: float, across_classes: bool
    ) -> Task[Candidates | None]:
        return grid.all_pairs(match_input, across_classes)

    def overlaps(self, detections: Tensor, objects: Tensor, crowds: Tensor | None) -> Tensor:
        labelled = self._part(objects, 2)  # (n, K)
        has_points = labelled.max(1).reshape(-1)  # (n,)
        dx, dy = (self._distances(detections, objects, axis, has_points) for axis in (0, 1))  # (n, K)
        variances = constant([(np.array(self.sigmas) * 2) ** 2])  # (1, K)
        errors = (dx * dx + dy * dy) / variances / (objects.columns(4, 5) + float(np.spacing(1))) / 2
        counted = where(has_points, labelled, 1)
        return _row_sums(where(counted, (-errors).exp(), 0)) / _row_sums(counted)

    def areas(self, geometry: Tensor) -> Tensor:
        return geometry.column(4)

    def blanked(self, geometry: Tensor, keep: Tensor) -> Tensor:
        far = constant([[0] * 5 + [MAX_COORDINATE] * 2 * self._count], np.float64)  # (1, width)
        return where(keep, geometry, full(geometry.shape, 0, np.float64) + far)

    @property
    def _count(self) -> int:
        return len(self.sigmas)

    def _part(self, geometry: Tensor, number: int) -> Tensor:
        return geometry.columns(5 + number * self._count, 5 + (number + 1) * self._count)

    def _distances(self, detections: Tensor, objects: Tensor, axis: int, has_points: Tensor) -> Tensor:
        """To an object's points; or, if it has none, to its box, widened by its own size on each side."""
        ours = self._part(detections, axis)
        low, high = objects.columns(axis, axis + 1), objects.columns(axis + 2, axis + 3)  # (n, 1)
        to_box = (low - (high - low) - ours).maximum(0) + (ours - (low + (high - low) * 2)).maximum(0)
        return where(has_points, ours - self._part(objects, axis), to_box)


def _row_sums(table: Tensor) -> Tensor:
    return table.cumsum(1, np.float64).column(table.shape[1] - 1)
