"""What the engine asks of a kind of detection."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from ...protocol import Rules
from ..scene import Scene
from ..steps import Steps
from ..tensor import Tensor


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
    """Shapes are rows of a table, (n, width). Only a similarity knows what its columns mean."""

    rules: Rules

    @abstractmethod
    def candidates(self, scene: Scene, least: float, across_classes: bool) -> Steps[Candidates | None]:
        """Every pair of one image, and unless told of one class, whose overlap could reach ``least``."""

    @abstractmethod
    def overlaps(self, detections: Tensor, objects: Tensor, crowds: Tensor | None) -> Tensor:
        """(n,) float64, for shapes at the same positions. NaN stands for no overlap."""

    @abstractmethod
    def areas(self, shapes: Tensor) -> Tensor:
        """(n,) float64."""

    @abstractmethod
    def boxes(self, shapes: Tensor) -> Tensor:
        """(n, 4) the corners round each shape, for checks and diagnostics."""

    @abstractmethod
    def blanked(self, shapes: Tensor, keep: Tensor) -> Tensor:
        """With a shape of area 0, which overlaps nothing, wherever ``keep`` is 0."""
