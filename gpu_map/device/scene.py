"""A chunk's boxes on the device: as they came, and made ready for matching."""

from __future__ import annotations

from typing import NamedTuple

from .boxes import Boxes
from .budget import Budget
from .runtime import NDArray, nd


class Rows(NamedTuple):
    """The n > 0 rows of labels or predictions that are not padding, by image and row, in float64."""

    images: NDArray  # (n,) positions in the chunk
    classes: NDArray  # (n,)
    corners: NDArray  # (4, n)
    scores: NDArray | None = None  # (n,)
    flags: NDArray | None = None  # (n,) above 0 for a difficult box or a crowd
    areas: NDArray | None = None  # (n,) the stored area, which decides an object's range
    box_areas: NDArray | None = None  # (n,) w * h as a file has it, which (x2 - x1) * (y2 - y1) may miss

    def image_and_class(self) -> NDArray:
        """(n,) both in one number, the class in its low 16 bits."""
        return self.images * 2**16 + self.classes

    def take(self, at: NDArray) -> Rows:
        corners = nd.transpose(nd.transpose(self.corners).take(at))
        rest = self._replace(corners=None)
        return Rows(*(None if column is None else column.take(at) for column in rest))._replace(
            corners=corners
        )


class Detections(NamedTuple):
    """They stay where they came, near their image's objects in memory; only their ranks are sorted."""

    images: NDArray  # (D,)
    classes: NDArray  # (D,)
    boxes: Boxes
    order: NDArray  # (D,) their positions by class and then score
    ranks: NDArray  # (D,) each one's place in that order, so a lower rank is a better claim


class Objects(NamedTuple):
    images: NDArray  # (G,)
    classes: NDArray  # (G,)
    excused: NDArray  # (G,) 1 for a crowd, or a difficult box that is ignored
    counted: NDArray  # (G, A) 1 where it counts toward recall
    boxes: Boxes


class Scene(NamedTuple):
    """What a matcher sees: at least one detection and one object."""

    detections: Detections
    objects: Objects
    num_images: int
    num_classes: int  # above every class id
    budget: Budget


class Matches(NamedTuple):
    detections: NDArray  # (K,) ranks
    objects: NDArray  # (K,)
    outcomes: NDArray  # (K, A, T)
