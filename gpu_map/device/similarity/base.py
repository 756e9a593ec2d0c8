"""What the engine asks of a kind of detection."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from ...structures.rules import Rules
from ..ops.graph import Task
from ..ops.tensor import Tensor
from ..tables import MatchInput, Rows


class Candidates(NamedTuple):
    """Lists of objects, and the one list in which each detection must look for its match.

    A list holds objects of one image, in their order. It may hold more than could match, never fewer.
    """

    objects: Tensor  # (L,) the lists, end to end
    bounds: Tensor  # list k, counting from 1, runs from bounds[k - 1] up to bounds[k]
    lists: Tensor  # (D,) each detection's list, or 0
    detections: Tensor  # (N,) the ranks of the detections that have a list, ascending
    mixes_classes: bool  # whether a list may hold objects of other classes than its detections'


@dataclass(frozen=True)
class Similarity(ABC):
    """Shapes are rows of a table, (n, width). Only a similarity knows what follows their four corners."""

    rules: Rules

    is_exact = True  # or else `overlaps` is only an upper bound, for `exact_overlaps` to settle

    def completed(self, rows: Rows, first_runs: Tensor | None) -> Rows:
        """With shapes made of their boxes, if any, and details. ``first_runs`` (I,) is for masks."""
        return rows

    def exact_overlaps(self, match_input: MatchInput, detections: Tensor, objects: Tensor) -> Task[Tensor]:
        """(n,) float64, for pairs of positions whose bound is above 0, followed by padding."""
        raise NotImplementedError

    @abstractmethod
    def candidates(
        self, match_input: MatchInput, least: float, across_classes: bool
    ) -> Task[Candidates | None]:
        """Every pair of one image, and unless told of one class, whose overlap could reach ``least``."""

    @abstractmethod
    def overlaps(self, detections: Tensor, objects: Tensor, crowds: Tensor | None) -> Tensor:
        """(n,) float64, for shapes at the same positions. NaN stands for no overlap."""

    @abstractmethod
    def areas(self, geometry: Tensor) -> Tensor:
        """(n,) float64."""

    def boxes(self, geometry: Tensor) -> Tensor:
        """(n, 4) the corners round each shape, for checks and diagnostics."""
        return geometry.columns(0, 4)

    @abstractmethod
    def blanked(self, geometry: Tensor, keep: Tensor) -> Tensor:
        """With a shape of area 0, which overlaps nothing, wherever ``keep`` is 0."""
