"""The reading under which far more of a sample's detections hit an object.

An untrained network can gain from any reading by chance. So each must also beat itself on other images.
A wrong reading can gain too, by being near the right one. So one is certain only if it clearly beats all
others, and leaves the detections as a sound detector's are.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import Iterator, NamedTuple

import numpy as np

from .layouts import alike_on_both_sides, named_layouts, other_orders, score_in_last_column
from .readings import AS_READ, Reading, mapped_classes, other_images, shifted_classes, unchanged
from .sample import Sample, on_objects, shuffle_images
from .scales import AT_MANY_SCALES, other_scales, resized_and_moved, scaled_image_by_image
from .trials import Trial, count_hits, count_placed, hits_enough, is_sound

# With more hits than this, no reading could be far better.
_GOOD_SHARE = 0.75
# Factors that are fitted to each image gain up to so much over the right reading.
_GAIN_BY_FITTING = 1.12


class Better(NamedTuple):
    reading: Reading
    is_certain: bool
    hits: int
    hits_as_read: int
    placed_as_read: int  # on an object of any class
    detections: int


def better_reading(sample: Sample, of_boxes: bool) -> Better | None:
    """The boxes are corrected first, whatever their classes, so that one mix-up cannot hide another.

    The boxes round masks or points are only evidence about images and classes.
    """
    total = len(sample.found.images)
    hits_as_read = count_hits(sample)
    if hits_as_read >= _GOOD_SHARE * total:
        return None
    as_read = Trial.of(AS_READ, sample)
    best, is_clear = _better_boxes(as_read, of_boxes)
    reading, corrected = best.reading, best.sample
    classes = _better_classes(corrected)
    if classes is not None:
        reading = reading.then(classes)
        corrected = classes.applied(corrected)
    hits = count_hits(corrected)
    if not _far_more(hits, hits_as_read, total):
        return None
    boxes_moved = corrected.truth.corners is not sample.truth.corners or (
        corrected.found.corners is not sample.found.corners
    )
    # Where no box has moved, a bias in the boxes is the detector's own.
    is_enough = is_sound(corrected) if boxes_moved else hits_enough(corrected)
    return Better(reading, is_clear and is_enough, hits, hits_as_read, as_read.placed, total)


def _better_boxes(as_read: Trial, of_boxes: bool) -> tuple[Trial, bool]:
    """The best reading, and whether it clearly beats every other."""
    sample, total = as_read.sample, len(as_read.ious)
    if as_read.placed >= _GOOD_SHARE * total:
        return as_read, True
    trials = [Trial.of(reading, sample) for reading in other_images(sample)]
    of_detections = []
    are_half_placed = as_read.placed >= total / 2
    # Sound input is the usual case, and is spared the search.
    if of_boxes and not (are_half_placed and is_sound(sample)):
        named = [Trial.of(reading, sample) for reading in named_layouts(sample)]
        of_detections = [as_read, *(trial for trial in named if trial.reading.truth is unchanged)]
        on_both_sides = [Trial.of(reading, sample) for reading in alike_on_both_sides(sample)]
        trials = [*named, *on_both_sides, *trials, *_scaled(of_detections)]
        if not are_half_placed:
            trials += _rearranged(sample)

    def gains(trial: Trial) -> bool:
        return _far_more(trial.placed, as_read.placed, total) and _far_more(
            trial.placed, count_placed(shuffle_images(trial.sample)), total
        )

    gainers = [trial for trial in trials if gains(trial)]
    most = max(gainers, key=lambda trial: trial.placed, default=as_read)
    fitted = _at_many_scales(of_detections, most.placed)
    if fitted is not None:
        return fitted, True
    if of_detections and not gainers:
        moved = as_read.then(resized_and_moved(sample))
        if gains(moved) and hits_enough(moved.sample):
            return moved, False
    rivals = [trial for trial in trials if trial.placed > most.placed / 2]
    # The simpler readings come first, and stand for the later ones that give the same overlaps.
    for trial in gainers:
        if all(trial.agrees_with(rival) or trial.beats(rival) for rival in rivals):
            return trial, True
    return most, most is as_read


def _scaled(trials: list[Trial]) -> Iterator[Trial]:
    for trial in trials:
        for scale in other_scales(trial.sample):
            yield trial.then(scale)


def _rearranged(sample: Sample) -> Iterator[Trial]:
    for reading in other_orders(sample):
        yield Trial.of(reading, sample)
    if sample.score_last is not None:
        moved = sample._replace(found=sample.score_last)
        first = Trial.on(score_in_last_column(sample), moved)
        yield first
        for reading in other_orders(moved, only_detections=True):
            yield first.then(reading)


def _at_many_scales(trials: list[Trial], most_placed: int) -> Trial | None:
    """``trials`` begin with the input as read, and ``most_placed`` is the best of all plain readings."""
    hits_as_read = count_hits(trials[0].sample) if trials else 0
    best = None
    for trial in trials:
        fitted = scaled_image_by_image(trial.sample)
        if fitted is None or count_placed(fitted) <= _GAIN_BY_FITTING * most_placed:
            continue
        # Fitting goes by class, so a network that knows only the classes gains from it too.
        dets = trial.sample.found
        others_boxes = np.roll(dets.corners, len(dets.corners) // 2, axis=0)
        strangers = trial.sample._replace(found=dets._replace(corners=others_boxes))
        chance = count_hits(scaled_image_by_image(strangers) or strangers)
        if _far_more(count_hits(fitted), max(hits_as_read, chance), len(trial.ious)):
            best = Trial.on(trial.reading.then(AT_MANY_SCALES), fitted)
            most_placed = best.placed
    return best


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
    shift = max(shifted_classes(1), shifted_classes(-1), key=lambda one: count_hits(one.applied(sample)))
    mapped = mapped_classes(meant)
    shift_hits = count_hits(shift.applied(sample))
    mapped_hits = count_hits(mapped.applied(sample))
    # A map finds a true shift too, but then does no better than it.
    if mapped_hits <= 1.02 * shift_hits + 2:
        best, hits = shift, shift_hits
    else:
        best, hits = mapped, mapped_hits - len(meant)  # Fitting gives it about one hit for each class.
    others = max(1.5 * count_hits(sample), count_hits(shuffle_images(best.applied(sample))))
    explains_most = hits > count_placed(sample) / 2
    return best if explains_most and _far_more(hits, others, len(sample.found.images)) else None


def _far_more(hits: float, others: float, total: int) -> bool:
    """By a quarter, by a tenth of the sample, and by four standard deviations of a count."""
    return hits - others >= max(others / 4, total / 10, 4 * math.sqrt(others + 2))
