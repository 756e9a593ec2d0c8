"""Ground truth that cannot be right, whatever the detections are."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..box_formats import BOX_FORMATS, from_corners
from ..findings import Boxes, Tally
from ..protocol import COCO_AREA_RANGES, Rules
from .readings import Reading, corners_in_order, on_both_sides, reformatted
from .sample import Sample

_ENOUGH_BOXES = 50


def exchanged(labels: Tally) -> Reading | None:
    if labels.odd_flags <= 0.9 * labels.rows:
        return None
    return Reading(
        f"The labels and the predictions look exchanged: of {labels.rows:,} labels, {labels.odd_flags:,} "
        "have a flag for difficult or crowd that is neither 0 nor 1, as a score or a coordinate would be.",
        {},
        "check the order of the arguments, and that nothing else stands in the place of that flag",
        found=None,
    )


def impossible_boxes(labels: Tally, sample: Sample | None) -> Reading | None:
    if labels.inverted:
        return Reading(
            f"Of {labels.rows:,} labels, {labels.inverted:,} are inverted: a width or a height is negative, "
            "so nothing can match them.",
            {},
            "put their corners in order; or, if they are in another format, give that as box_format",
            truth=corners_in_order,
        )
    return None if sample is None else _outside_the_images(sample) or _corners_read_as_sizes(sample)


def wrong_sizes(labels: Tally, rules: Rules) -> Iterator[tuple[str, Reading]]:
    """What is wrong for the sizes of the objects alone, by its kind."""
    if labels.units == "normalised" and rules.pixel_offset:
        cause = "The boxes look normalised, but 1 is added to each side as if they were in pixels"
        remedy = "pass pixel_offset=0, or scale the boxes to pixels"
        yield "units", Reading(f"{cause}, which inflates every IoU.", {}, remedy, found=None)
    elif labels.units == "normalised" and has_pixel_ranges(rules):
        cause = "The boxes look normalised, but the area ranges are in pixels, so every box is small."
        remedy = "scale the boxes to pixels, or pass area_ranges in their units"
        yield "units", Reading(cause, {}, remedy, found=None)
    if labels.zero_areas > 0.9 * labels.rows and len(rules.area_ranges) > 1:
        cause = f"Of {labels.rows:,} labels, {labels.zero_areas:,} have a stored area of 0, which is small."
        yield "areas", Reading(cause, {}, "leave the areas out, and the objects' own are used", found=None)


def has_pixel_ranges(rules: Rules) -> bool:
    unlimited = COCO_AREA_RANGES["all"][1]
    return any(1 < end < unlimited for _, *ends in rules.area_ranges for end in ends)


def _outside_the_images(sample: Sample) -> Reading | None:
    """Without the images' sizes, only centres can show it, by reaching to the left of 0."""
    truth, (read, found_read) = sample.truth, sample.formats or ("xyxy", "xyxy")
    if sample.sizes is None and (read != "cxcywh" or len(truth.images) < _ENOUGH_BOXES):
        return None
    shares = _shares_inside(truth, sample.sizes)
    far, wholly = np.count_nonzero(shares < 0.75), np.count_nonzero(shares == 0)
    if far <= len(shares) / 10 and not wholly:
        return None
    evidence = f"Of {len(shares):,} labels, {far:,} lie far outside their images."
    for meant in BOX_FORMATS if far > len(shares) / 10 else ():
        change = reformatted(read, meant)
        if np.mean(_shares_inside(change(truth), sample.sizes) > 0.9) > 0.98:
            cause = f"{evidence} Read as {BOX_FORMATS[meant]}, they lie inside."
            if read == found_read:
                return on_both_sides(read, meant)._replace(cause=cause)
            return Reading(cause, {"box_format": (meant, found_read)}, truth=change)
    remedy = "check that the boxes refer to these sizes, and that width and height are not exchanged"
    return None if sample.sizes is None else Reading(evidence, {}, remedy, found=None)


def _shares_inside(boxes: Boxes, sizes: np.ndarray | None) -> np.ndarray:
    """(n,) of each box's width or height, whichever has less in its image; NaN for a side of 0."""
    low, high = boxes.corners[:, :2], boxes.corners[:, 2:]
    inside = (high if sizes is None else np.fmin(high, sizes[boxes.images])) - np.maximum(low, 0)
    return (np.maximum(inside, 0) / np.abs(high - low)).min(axis=1)


def _corners_read_as_sizes(sample: Sample) -> Reading | None:
    """x2 often comes close to x1 and never passes it. A width would."""
    read, found_read = sample.formats or ("xyxy", "xyxy")
    if read not in ("xywh", "cxcywh") or read != found_read or sample.sizes is not None:
        return None
    numbers = np.array(from_corners(list(sample.truth.corners.T), read))  # (4, G)
    nearness = (numbers[:2] / numbers[2:]).max(axis=0)
    if len(nearness) < _ENOUGH_BOXES or (nearness > 1.001).any() or np.mean(nearness > 0.75) < 0.15:
        return None
    reading = on_both_sides(read, "xyxy")
    evidence = f"In all of {len(nearness):,} labels, the width exceeds x and the height y."
    return reading._replace(cause=f"{reading.cause} {evidence}")
