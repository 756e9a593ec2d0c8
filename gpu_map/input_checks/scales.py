"""Detections at another scale than the ground truth, such as that of the network's input."""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np

from ..findings import Boxes
from .layouts import NAMED, numbers_of
from .readings import AS_READ, Fix, Reading, fixed_by_hand
from .sample import Sample, overlaps, pairs

# Scaled until their centres meet, a detection and its own object overlap at least so much.
_ALIGNED = 0.7
# A poor detector's boxes stray to both sides, so its median factor is nearer to 1 than this.
_LEAST_FACTOR = 1.1
# One factor stands for all images only if this share of them has its own within a tenth of it.
_ALIKE_SHARE = 0.67
_BY_HAND = "scale the detections to the labels' coordinates (COCODetectionMetric does so, given data_shape)"


class _Fit(NamedTuple):
    """The pairs that scaling aligns, each image's best first."""

    images: np.ndarray  # (n,)
    factors: np.ndarray  # (n, 2)


def other_scales(sample: Sample) -> Iterator[Reading]:
    """One network size, if the images' sizes are known; and one pair of factors, if all share it."""
    fit = _fit(sample)
    if fit is None:
        return
    sizes = sample.sizes
    if sizes is not None and np.isfinite(sizes).all():
        width, height = map(_usual_side, np.median(sizes[fit.images] / fit.factors, axis=0).tolist())
        looks = "normalised" if width == height == 1 else f"scaled to a network's input of {width} x {height}"
        yield Reading(
            f"The detections look {looks}, while the labels are in their images' pixels.",
            (Fix({"detection_size": (width, height)}, _BY_HAND),),
            found=lambda boxes: _scaled(boxes, sizes[boxes.images] / (width, height)),
        )
        if (sizes == sizes[0]).all():  # One pair of factors would say the same.
            return
    by_image = fit.factors[np.unique(fit.images, return_index=True)[1]]
    strays = np.abs(np.log(by_image / np.median(fit.factors, axis=0))).max(axis=1)
    if np.mean(strays < 0.1) < _ALIKE_SHARE:
        return
    x, y = (float(f"{factor:.3g}") for factor in np.median(fit.factors, axis=0))
    yield Reading(
        f"The detections look to be at another scale: x needs a factor of about {x:g}, and y of {y:g}.",
        (Fix({"scale": (x, y)}, _BY_HAND),),
        found=lambda boxes: _scaled(boxes, np.array([[x, y]])),
    )


def scaled_image_by_image(sample: Sample) -> Sample | None:
    """With the factors that suit each image best, as where images of many sizes were resized."""
    fit = _fit(sample)
    if fit is None:
        return None
    images, best = np.unique(fit.images, return_index=True)
    places = np.searchsorted(images, sample.found.images).clip(max=len(images) - 1)
    factors = np.where((images[places] == sample.found.images)[:, None], fit.factors[best[places]], 1)
    return sample._replace(found=_scaled(sample.found, factors))


AT_MANY_SCALES = fixed_by_hand(
    "The detections look to be at another scale, which differs from image to image, as after resizing.",
    _BY_HAND,
)


def resized_and_moved(sample: Sample) -> Reading:
    """By what the detections typically differ from their nearest objects. It has no one cause, so no fix."""
    gts, dets = sample.truth, sample.found
    gt_rows, det_rows = pairs(gts, dets)
    distances = np.abs(gts.corners[gt_rows] - dets.corners[det_rows]).sum(axis=1)
    alike = np.flatnonzero((gts.classes[gt_rows] == dets.classes[det_rows]) & np.isfinite(distances))
    if not len(alike):
        return AS_READ
    alike = alike[np.argsort(distances[alike], kind="stable")]
    nearest = alike[np.unique(det_rows[alike], return_index=True)[1]]
    gt_numbers = numbers_of(gts.take(gt_rows[nearest]), "cxcywh")
    det_numbers = numbers_of(dets.take(det_rows[nearest]), "cxcywh")
    move = np.median(gt_numbers[:, :2] - det_numbers[:, :2], axis=0)
    factors = np.median(gt_numbers[:, 2:] / det_numbers[:, 2:], axis=0)

    def change(boxes: Boxes) -> Boxes:
        numbers = numbers_of(boxes, "cxcywh")
        changed = np.column_stack([numbers[:, :2] + move, numbers[:, 2:] * factors])
        return boxes._replace(corners=NAMED["cxcywh"].corners(changed))

    return Reading("", found=change)


def _fit(sample: Sample) -> _Fit | None:
    truth, found = sample.truth, sample.found
    objects, detections = pairs(truth, found)
    alike = truth.classes[objects] == found.classes[detections]
    theirs, ours = truth.corners[objects[alike]], found.take(detections[alike])
    factors = (theirs[:, :2] + theirs[:, 2:]) / (ours.corners[:, :2] + ours.corners[:, 2:])  # (P, 2)
    ious = overlaps(theirs, _scaled(ours, factors).corners)
    aligned = np.flatnonzero((ious >= _ALIGNED) & (factors > 0).all(axis=1))
    if not len(aligned) or np.abs(np.log(np.median(factors[aligned], axis=0))).max() < np.log(_LEAST_FACTOR):
        return None
    aligned = aligned[np.argsort(-ious[aligned], kind="stable")]
    return _Fit(ours.images[aligned], factors[aligned])


def _scaled(boxes: Boxes, factors: np.ndarray) -> Boxes:
    return boxes._replace(corners=boxes.corners * np.tile(factors, 2))


def _usual_side(side: float) -> int:
    """Networks mostly take multiples of 32 or of 100."""
    usual = min((max(round(side / unit), 1) * unit for unit in (32, 100)), key=lambda near: abs(near - side))
    return usual if abs(usual - side) < 0.015 * side else max(round(side), 1)
