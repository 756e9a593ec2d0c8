"""How well the detections fit their objects under a reading, against another's and a sound detector's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .readings import Reading
from .sample import HIT_IOU, Sample, best_ious, best_rows, on_objects, overlaps, pairs, shuffle_images

# Of a sound detector's confident detections, at least this share hits an object.
SOUND_SHARE = 0.4
# Its boxes err to both sides: their median error is within this share of the object's side.
_SOUND_BIAS = 0.04
# Readings whose IoUs differ by less, on average, are one reading in two spellings.
_SAME_IOU = 0.01


class Trial(NamedTuple):
    """A sample under a reading."""

    reading: Reading
    sample: Sample
    ious: np.ndarray  # (D,) each detection's highest

    @classmethod
    def of(cls, reading: Reading, sample: Sample) -> Trial:
        return cls.on(reading, reading.applied(sample))

    @classmethod
    def on(cls, reading: Reading, corrected: Sample) -> Trial:
        return cls(reading, corrected, best_ious(corrected.truth, corrected.found))

    def then(self, reading: Reading) -> Trial:
        return self.on(self.reading.then(reading), reading.applied(self.sample))

    @property
    def placed(self) -> int:
        return int(np.count_nonzero(self.ious >= HIT_IOU))

    def agrees_with(self, other: Trial) -> bool:
        """As when x and y are exchanged on one side, or on the other."""
        return bool(np.abs(self.ious - other.ious).mean() < _SAME_IOU)

    def beats(self, other: Trial) -> bool:
        """By three standard errors of the gain in IoU, detection by detection."""
        gains = self.ious - other.ious
        if not np.isclose(self._typical_area(), other._typical_area(), rtol=0.01, atol=0):
            # Larger boxes overlap more, with any object.
            gains -= self._chance_iou() - other._chance_iou()
        return bool(gains.mean() > 3 * gains.std() / np.sqrt(len(gains)))

    def _typical_area(self) -> float:
        corners = self.sample.truth.corners
        return float(np.median(np.maximum(corners[:, 2:] - corners[:, :2], 0).prod(axis=1)))

    def _chance_iou(self) -> float:
        return float(best_ious(self.sample.truth, shuffle_images(self.sample).found).mean())


class Errors(NamedTuple):
    """Of the centre's x and y as shares of the object's sides, and of the log of width and height."""

    medians: np.ndarray  # (4,)
    standard_errors: np.ndarray  # (4,) of the medians

    @property
    def are_systematic(self) -> bool:
        return bool((np.abs(self.medians) > np.maximum(_SOUND_BIAS, 3 * self.standard_errors)).any())


def typical_errors(sample: Sample, least_iou: float) -> Errors | None:
    """Of detections against the object of their class that they overlap most; None if few overlap one."""
    gts, dets = sample.truth, sample.found
    gt_rows, det_rows = pairs(gts, dets)
    ious = overlaps(gts.corners[gt_rows], dets.corners[det_rows])
    close = np.flatnonzero((ious >= least_iou) & (gts.classes[gt_rows] == dets.classes[det_rows]))
    close = close[np.argsort(-ious[close], kind="stable")]
    nearest = close[np.unique(det_rows[close], return_index=True)[1]]
    if not len(nearest) or len(nearest) < len(dets.images) / 4:
        return None
    gt_boxes, det_boxes = gts.corners[gt_rows[nearest]], dets.corners[det_rows[nearest]]
    gt_sides = gt_boxes[:, 2:] - gt_boxes[:, :2]
    det_sides = det_boxes[:, 2:] - det_boxes[:, :2]
    moves = det_boxes - gt_boxes
    offsets = (moves[:, :2] + moves[:, 2:]) / 2 / gt_sides
    errors = np.column_stack([offsets, np.log(det_sides / gt_sides)])  # (n, 4)
    low, medians, high = np.percentile(errors, (25, 50, 75), axis=0)
    # For normal errors, a median's standard error is 0.93 of the interquartile range over the root of n.
    return Errors(medians, 0.93 * (high - low) / np.sqrt(len(errors)))


def is_sound(sample: Sample) -> bool:
    """Whether the detections hit as often as a sound detector's, and lie as squarely on their objects."""
    if not hits_enough(sample):
        return False
    errors = typical_errors(sample, least_iou=0.3)
    return errors is not None and not errors.are_systematic


def hits_enough(sample: Sample) -> bool:
    """Detections that were moved to an image with fewer objects cannot all hit."""
    dets = sample.found
    assert dets.scores is not None
    num_possible = len(best_rows(sample.truth.images, dets.images.clip(min=0), dets.scores))
    margin = np.sqrt(num_possible) / 2  # a standard error, as a small sample reaches the share by luck
    return bool(count_hits(sample) > SOUND_SHARE * num_possible + margin)


def count_placed(sample: Sample) -> int:
    """How many detections lie on an object."""
    return len(np.unique(on_objects(sample.truth, sample.found)[1]))


def count_hits(sample: Sample) -> int:
    """How many lie on one of their class."""
    gt_rows, det_rows = on_objects(sample.truth, sample.found)
    return len(np.unique(det_rows[sample.truth.classes[gt_rows] == sample.found.classes[det_rows]]))
