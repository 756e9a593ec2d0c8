"""What the engine's checks find in the values of labels and predictions, for the input checks to judge."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Tally(NamedTuple):
    """Counts over the rows of the labels or of the predictions."""

    rows: int = 0
    bad_boxes: int = 0
    bad_scores: int = 0
    normalised: int = 0  # among a sample of the finite boxes
    in_pixels: int = 0
    inverted: int = 0  # or empty, for rotated boxes and masks. For labels only, as are the next two.
    zero_areas: int = 0
    odd_flags: int = 0  # above 0, but not 1

    def plus(self, other: Tally) -> Tally:
        return Tally(*(count + other_count for count, other_count in zip(self, other)))

    @property
    def units(self) -> str | None:
        """What nearly all boxes look like; None if they disagree or there are none."""
        boxes = self.normalised + self.in_pixels
        if self.normalised > 0.9 * boxes:
            return "normalised"
        return "in pixels" if self.normalised < 0.1 * boxes else None


class Fault(NamedTuple):
    """Input that cannot be scored."""

    image: int
    cause: str


class Boxes(NamedTuple):
    """Objects or detections on the host, as the input checks take them."""

    images: np.ndarray  # (n,)
    classes: np.ndarray  # (n,)
    corners: np.ndarray  # (n, 4) float64
    scores: np.ndarray | None = None  # (n,) for detections; those in pickles of format 2 have none

    def take(self, rows: np.ndarray) -> Boxes:
        scores = None if self.scores is None else self.scores[rows]
        return Boxes(self.images[rows], self.classes[rows], self.corners[rows], scores)


class OtherImages(NamedTuple):
    """Where detections would go if what names their images were looked up in the other way."""

    match_images: str
    positions: np.ndarray  # (I,) by the image that they are on now, or -1


class Evidence(NamedTuple):
    """All that the checks have found in some images. That of two sets of images adds up."""

    preds: Tally = Tally()
    labels: Tally = Tally()
    fault: Fault | None = None  # the one in the earliest image
    samples: tuple[tuple[Boxes, Boxes], ...] = ()  # of the first images' objects and best detections

    def plus(self, other: Evidence) -> Evidence:
        fault = min(filter(None, (self.fault, other.fault)), default=None)
        return Evidence(
            self.preds.plus(other.preds), self.labels.plus(other.labels), fault, self.samples + other.samples
        )

    @property
    def divergence(self) -> str | None:
        """A warning, if there are detections that are not finite."""
        preds = self.preds
        if not (preds.bad_scores or preds.bad_boxes):
            return None
        return (
            f"Of {preds.rows} detections, {preds.bad_scores} have a NaN or infinite score and "
            f"{preds.bad_boxes} a NaN or infinite box, mask or point. Has the network diverged? "
            "A NaN score ranks last, and such a detection overlaps nothing."
        )
