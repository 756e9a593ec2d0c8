"""A few boxes on the host, on which other readings of the input can be tried."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from ..findings import Boxes, OtherImages

_DETECTIONS_AN_IMAGE = 16
_HIT = 0.5


class Sample(NamedTuple):
    """Objects, by image, and the best detections of their images."""

    truth: Boxes
    found: Boxes
    formats: tuple[str, str] | None  # how the ground truth and the detections were read, if that is known
    sizes: np.ndarray | None = None  # (I, 2) each image's width and height, or NaN
    other_images: OtherImages | None = None


def chosen_rows(
    object_images: np.ndarray, images: np.ndarray, scores: np.ndarray, most_images: int, most_objects: int
) -> tuple[np.ndarray, np.ndarray]:
    """The objects of the first images, and as many of each one's best detections as it has objects."""
    counts = np.bincount(object_images, minlength=most_images)[:most_images]
    stop = np.searchsorted(np.cumsum(counts), most_objects, "right")
    rows = np.flatnonzero(images < stop)
    rows = rows[np.lexsort((-scores[rows], images[rows]))]
    places = np.arange(len(rows)) - np.searchsorted(images[rows], images[rows])
    best = rows[places < np.minimum(counts[images[rows]], _DETECTIONS_AN_IMAGE)]
    return np.flatnonzero(object_images < stop), best


def joined(parts: Sequence[Boxes]) -> Boxes:
    """By image."""
    boxes = Boxes(*map(np.concatenate, zip(*parts)))
    return boxes.take(np.argsort(boxes.images, kind="stable"))


def pairs(truth: Boxes, found: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each object and each detection that share an image."""
    starts, stops = (np.searchsorted(truth.images, found.images + past) for past in (0, 1))
    detections = np.repeat(np.arange(len(starts)), stops - starts)  # (P,)
    return np.arange(len(detections)) + (stops - np.cumsum(stops - starts))[detections], detections


def overlaps(ours: np.ndarray, theirs: np.ndarray, offset: int = 0) -> np.ndarray:
    """(P,) the IoU of corners at the same positions."""

    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        sides = np.maximum(high - low + offset, 0)  # (P, 2)
        return sides[:, 0] * sides[:, 1]

    shared = area(np.maximum(ours[:, :2], theirs[:, :2]), np.minimum(ours[:, 2:], theirs[:, 2:]))
    return shared / (area(ours[:, :2], ours[:, 2:]) + area(theirs[:, :2], theirs[:, 2:]) - shared)


def on_objects(truth: Boxes, found: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that overlap enough to match, whatever their classes."""
    objects, detections = pairs(truth, found)
    close = overlaps(truth.corners[objects], found.corners[detections]) >= _HIT
    return objects[close], detections[close]


def on_strangers(sample: Sample) -> Sample:
    """With the detections on other images, where whatever they hit is chance."""
    images, places = np.unique(sample.found.images, return_inverse=True)
    others = np.roll(images, len(images) // 2) if len(images) > 1 else images - 2**30
    return sample._replace(found=sample.found._replace(images=others[places]))
