"""Resampling images by weighting their records, so that nothing is matched again.

A draw picks I images with replacement; an image's weight is how often it was picked. B counts draws.
"""

from __future__ import annotations

from functools import partial
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from ..arguments import whole_number
from ..progress import progress
from ..records import TRUE_POSITIVE, UNMATCHED
from ..scoring.precision import mean_of_defined
from ..scoring.scorecard import Scorecard
from ..scoring.setting import HEADLINE, Scope
from ..structures.curves import Curves

BOOTSTRAP_SAMPLES = 1000
# These bound the working arrays, whatever the size of the result.
_DRAWS_IN_BATCH = 100
_CELLS = 1 << 20


def weight_batches(num_images: int, draws: int, seed: int) -> Iterator[np.ndarray]:
    """The draws' weights, (B, I) at a time, under a progress bar. The size of a batch changes no draw."""
    generator = np.random.default_rng(whole_number(seed, "seed", least=0))
    size = _batch_size(num_images)
    for start in progress(range(0, draws, size), "Resampling images"):
        weights = np.empty((min(size, draws - start), num_images), np.int64)
        for draw in weights:
            draw[:] = np.bincount(
                generator.integers(max(num_images, 1), size=num_images), minlength=num_images
            )
        yield weights


def in_pieces(weights: np.ndarray, width: int) -> list[np.ndarray]:
    """The draws in pieces small enough to be spread over ``width`` rows."""
    size = max(_CELLS // max(width, 1), 1)
    return [weights[start : start + size] for start in range(0, len(weights), size)]


def weight_so_far(weights: np.ndarray, images: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """(B, K) the weight of the first ``lengths[k]`` rows, where ``images`` says whose each row is."""
    totals = np.zeros((len(weights), len(images) + 1), np.int64)
    np.cumsum(weights.take(images, axis=1), axis=1, out=totals[:, 1:])
    return totals.take(lengths, axis=1)


def resampled_ap(
    cards: Sequence[Scorecard],
    draws: int,
    seed: int,
    scope: Scope = HEADLINE,
    places: Sequence[int] | None = None,
) -> list[np.ndarray]:
    """Each card's AP in the same draws, (draws, C) or for some places. All cards hold the same images."""
    draws, num_images = whole_number(draws, "draws", least=1), cards[0].records.num_images
    classes = [_weighable_classes(card, scope, places) for card in cards]
    ap = [np.empty((draws, len(some))) for some in classes]
    done = 0
    for weights in weight_batches(num_images, draws, seed):
        for card_ap, card_classes in zip(ap, classes):
            for place, one in enumerate(card_classes):
                card_ap[done : done + len(weights), place] = one.ap(weights)
        done += len(weights)
    return ap


def _batch_size(num_images: int) -> int:
    return min(max(_CELLS // max(num_images, 1), 1), _DRAWS_IN_BATCH)


def mean_by_draw(ap: np.ndarray) -> np.ndarray:
    """(B,) each draw's mean over the classes that are defined in it."""
    return np.array([mean_of_defined(draw) for draw in ap])


def central_range(values: np.ndarray, level: float) -> tuple[float, float]:
    """The range that holds the central share ``level`` of the defined values."""
    defined = values[~np.isnan(values)]
    if not len(defined):
        return float("nan"), float("nan")
    low, high = np.quantile(defined, [(1 - level) / 2, (1 + level) / 2]).tolist()
    return low, high


class _ThresholdHits(NamedTuple):
    """A class's true positives at one IoU threshold."""

    matches: np.ndarray  # (H,) their places among the class's matches
    ignored_images: np.ndarray  # the image of each match that saves a detection from being false
    ignored_so_far: np.ndarray  # (H,) how many of those stand at or before each hit


class _WeighableClass:
    """One class's rows reduced to their images, which is all that a draw's AP depends on."""

    def __init__(self, card: Scorecard, place: int, object_images: np.ndarray, scope: Scope) -> None:
        detections, matches = card.records.detections, card.records.matches
        rows, matched = card.detection_rows(place), card.match_rows(place)
        at = matches.detections[matched] - rows.start  # (K,)
        images, in_range = detections.images[rows], detections.in_range[rows, scope.area_index]  # (D,)
        self.rules = card.rules
        self.object_images = object_images
        self.match_images = images[at]  # (K,)
        self.in_range_images = images[in_range]
        self.in_range_so_far = np.cumsum(in_range)[at]  # (K,)
        self.width = max(len(images), len(at), len(object_images))
        self.by_threshold = []
        for outcomes in matches.outcomes[matched, scope.area_index, scope.thresholds].T:
            hits, ignored = np.flatnonzero(outcomes == TRUE_POSITIVE), (outcomes != UNMATCHED) & in_range[at]
            self.by_threshold.append(
                _ThresholdHits(hits, self.match_images[ignored], np.cumsum(ignored)[hits])
            )

    def ap(self, weights: np.ndarray) -> np.ndarray:
        """(B,) AP under the weights (B, I), averaged over the IoU thresholds."""
        return np.concatenate([self._ap(piece) for piece in in_pieces(weights, self.width)])

    def _ap(self, weights: np.ndarray) -> np.ndarray:
        objects = weights[:, self.object_images].sum(axis=1)  # (B,)
        # Detections after the last match do not touch the AP.
        leading = self.in_range_images[: self.in_range_so_far.max(initial=0)]
        in_range = weight_so_far(weights, leading, self.in_range_so_far)  # (B, K)
        total = np.zeros(len(weights))
        for one in self.by_threshold:
            hits = np.cumsum(weights.take(self.match_images[one.matches], axis=1), axis=1)  # (B, H)
            ignored = weight_so_far(weights, one.ignored_images, one.ignored_so_far)  # (B, H)
            counted = hits + in_range.take(one.matches, axis=1) - ignored  # (B, H)
            curves = Curves.of_rows(hits, counted, objects, partial(self._all_dets, weights, one))
            total += self.rules.average_precision(curves)
        return total / len(self.by_threshold)

    def _all_dets(self, weights: np.ndarray, one: _ThresholdHits) -> np.ndarray:
        """(B,) the true and false positives."""
        tp_images = self.match_images[one.matches]
        in_range, matched, tps = (
            weights[:, images].sum(axis=1) for images in (self.in_range_images, one.ignored_images, tp_images)
        )
        return in_range - matched + tps


def _weighable_classes(card: Scorecard, scope: Scope, places: Sequence[int] | None) -> list[_WeighableClass]:
    objects = card.records.objects
    counted = np.flatnonzero(objects.counted[:, scope.area_index])
    by_class = objects.images[counted[np.argsort(card.gt_class_indices[counted], kind="stable")]]
    object_images = np.split(by_class, np.cumsum(card.gt_counts[:, scope.area_index]))
    places = range(len(card.keys)) if places is None else places
    return [_WeighableClass(card, place, object_images[place], scope) for place in places]
