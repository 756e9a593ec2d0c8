"""The reading under which far more of a sample's detections hit an object.

An untrained network can gain from any reading by chance. So each must also beat itself on other images.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import Iterator, NamedTuple

import numpy as np

from .readings import (
    AS_READ,
    Reading,
    mapped_classes,
    other_formats,
    other_images,
    shifted_classes,
    unchanged,
)
from .sample import Sample, on_objects, on_strangers
from .scales import AT_MANY_SCALES, other_scales, scaled_image_by_image

# With more hits than this, no reading could be far better.
_GOOD_SHARE = 0.75


class Better(NamedTuple):
    reading: Reading
    hits: int
    hits_as_read: int
    detections: int


def better_reading(sample: Sample, of_boxes: bool) -> Better | None:
    """The boxes are put right first, whatever their classes, so that one mix-up cannot hide another.

    The boxes round masks or points are only evidence about images and classes.
    """
    total, as_read = len(sample.found.images), _hits(sample)
    if as_read >= _GOOD_SHARE * total:
        return None
    reading, mended = _better_boxes(sample, of_boxes)
    classes = _better_classes(mended)
    if classes is not None:
        reading, mended = reading.then(classes), classes.applied(mended)
    hits = _hits(mended)
    return Better(reading, hits, as_read, total) if _far_more(hits, as_read, total) else None


def _better_boxes(sample: Sample, of_boxes: bool) -> tuple[Reading, Sample]:
    total, as_read = len(sample.found.images), _placed(sample)
    best, most = (AS_READ, sample), as_read
    if as_read >= _GOOD_SHARE * total:
        return best
    for reading in _box_readings(sample) if of_boxes else other_images(sample):
        mended = reading.applied(sample)
        placed = _placed(mended)
        # The simpler readings come first, and a later one must be clearly better.
        if placed > 1.1 * most and _far_more(placed, max(as_read, _placed(on_strangers(mended))), total):
            best, most = (reading, mended), placed
    fitted = scaled_image_by_image(sample) if of_boxes else None
    if fitted is not None and _placed(fitted) > 1.25 * most:
        chance = _hits(scaled_image_by_image(on_strangers(sample)) or on_strangers(sample))
        if _far_more(_hits(fitted), max(_hits(sample), chance), total):
            return AT_MANY_SCALES, fitted
    return best


def _box_readings(sample: Sample) -> Iterator[Reading]:
    formats = list(other_formats(sample))
    yield from formats
    yield from other_images(sample)
    for first in (AS_READ, *(reading for reading in formats if reading.truth is unchanged)):
        yield from map(first.then, other_scales(first.applied(sample)))


def _better_classes(sample: Sample) -> Reading | None:
    objects, detections = on_objects(sample.truth, sample.found)
    votes = Counter(zip(sample.found.classes[detections].tolist(), sample.truth.classes[objects].tolist()))
    meant: dict[int, int] = {}
    for (read, right), count in votes.most_common():
        if count > 1 and read not in meant and right not in meant.values():
            meant[read] = right
    several = len(np.unique(sample.truth.classes)) > 1
    if len(meant) < 1 + several:  # A network that knows no classes yet may call everything one.
        return None
    readings = shifted_classes(1), shifted_classes(-1), mapped_classes(meant)
    # A map is fitted, which gives it about one hit for each class.
    hits = [_hits(reading.applied(sample)) for reading in readings]
    hits[-1] -= len(meant)
    best = readings[int(np.argmax(hits))]
    others = max(1.5 * _hits(sample), _hits(on_strangers(best.applied(sample))))
    explains_most = max(hits) > _placed(sample) / 2
    return best if explains_most and _far_more(max(hits), others, len(sample.found.images)) else None


def _placed(sample: Sample) -> int:
    """How many detections lie on an object."""
    return len(np.unique(on_objects(sample.truth, sample.found)[1]))


def _hits(sample: Sample) -> int:
    """How many lie on one of their class."""
    objects, detections = on_objects(sample.truth, sample.found)
    return len(np.unique(detections[sample.truth.classes[objects] == sample.found.classes[detections]]))


def _far_more(hits: float, others: float, total: int) -> bool:
    """By a quarter, by a tenth of the sample, and by four standard deviations of a count."""
    return hits - others >= max(others / 4, total / 10, 4 * math.sqrt(others + 2))
