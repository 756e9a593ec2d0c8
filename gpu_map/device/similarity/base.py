"""What the engine asks of a kind of detection."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...structures.boxes import to_corners
from ...structures.rules import Rules
from ..ops.graph import Task
from ..ops.tensor import Tensor, column_stack, concatenate, where
from ..tables import MatchInput, Rows


class Candidates(NamedTuple):
    """Lists of objects, and the one list in which each detection must look for its match.

    A list holds objects of one image, in their order. It may hold more than could match, never fewer.
    """

    gts: Tensor  # (L,) the lists, end to end
    bounds: Tensor  # list k, counting from 1, runs from bounds[k - 1] up to bounds[k]
    lists: Tensor  # (D,) each detection's list, or 0
    dets: Tensor  # (N,) the ranks of the detections that have a list, ascending
    mixes_classes: bool  # whether a list may hold objects of other classes than its detections'


@dataclass(frozen=True)
class Similarity(ABC):
    """How a kind's overlap is measured.

    Geometry is a table, (n, width), whose rows begin with the four corners of an upright box round each
    detection or object. Only the similarity knows what follows them.
    """

    rules: Rules

    is_exact = True  # or else `overlaps` is only an upper bound, for `exact_overlaps` to settle

    def in_corners(self, rows: Rows, box_format: str) -> Rows:
        """The rows as they would have come in the format ``"xyxy"``."""
        if box_format == "xyxy" or rows.geometry is None:
            return rows
        boxes = rows.geometry.astype(np.float64)
        corners = to_corners([boxes.column(index) for index in range(4)], box_format)
        return rows._replace(geometry=column_stack(*corners))

    def completed(self, rows: Rows, ragged_starts: Tensor | None) -> Rows:
        """The rows, with ``geometry`` made from what came. ``ragged_starts`` (I,) is for masks."""
        return rows

    def is_blank(self, geometry: Tensor) -> Tensor:
        """(G,) flags of the labels whose geometry is all zeros."""
        return (geometry == 0).min(1)

    def lacks_area(self, labels: Rows) -> Tensor | None:
        """(G,) flags of the labels whose stored area is no area; None if they come without."""
        if labels.areas is None:
            return None
        return labels.areas < 0 if self.rules.drops_zero_areas else labels.areas <= 0

    def is_empty(self, labels: Rows) -> Tensor:
        """(G,) flags of the labels that nothing can match, even once they are `repaired`."""
        return self.areas(labels.geometry) == 0

    def repaired(self, labels: Rows) -> Rows:
        """With each box's corners in order, and its own area where it `lacks_area`."""
        lacks_area = self.lacks_area(labels)
        if lacks_area is None or labels.areas is None:
            return labels
        return labels._replace(areas=where(lacks_area, self.areas(labels.geometry), labels.areas))

    def exact_overlaps(self, match_input: MatchInput, dets: Tensor, gts: Tensor) -> Task[Tensor]:
        """(n,) float64, for pairs of rows whose bound is above 0, followed by padding."""
        raise NotImplementedError

    @abstractmethod
    def candidates(
        self, match_input: MatchInput, least_iou: float, across_classes: bool
    ) -> Task[Candidates | None]:
        """Every pair of one image, and unless told of one class, whose overlap could reach ``least_iou``."""

    @abstractmethod
    def overlaps(self, dets: Tensor, gts: Tensor, crowds: Tensor | None) -> Tensor:
        """(n,) float64, for geometry in the same rows. NaN stands for no overlap."""

    @abstractmethod
    def areas(self, geometry: Tensor) -> Tensor:
        """(n,) float64."""

    def boxes(self, geometry: Tensor) -> Tensor:
        """(n, 4) the corners round each row's geometry, for checks and diagnostics."""
        return geometry.columns(0, 4)

    def corners(self, geometry: Tensor) -> Tensor:
        """(n, 4, 2) float64, for the diagnostics of a kind that has corners."""
        raise NotImplementedError

    def overlaps_of_corners(self, dets: np.ndarray, gts: np.ndarray) -> np.ndarray:
        """(n,) on the host, for pairs of the (n, 4, 2) `corners` that diagnostics have kept."""
        raise NotImplementedError

    @abstractmethod
    def blanked(self, geometry: Tensor, keep: Tensor) -> Tensor:
        """With geometry of area 0, which overlaps nothing, wherever ``keep`` is 0."""


def with_corners_in_order(geometry: Tensor) -> Tensor:
    """(n, width), whose further columns stay as they are."""
    columns = geometry.T  # (width, n)
    first, second = columns[0:2], columns[2:4]
    others = [columns[4:]] if len(columns) > 4 else []
    return concatenate([first.minimum(second), first.maximum(second), *others]).T
