"""Ground truth that cannot be right, whatever the detections are."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..evidence import Boxes, Tally
from ..structures.boxes import CORNERS
from ..structures.rules import UNLIMITED_AREA, Rules
from .hypotheses import Fix, Hypothesis, corners_in_order, evidence_alone, fixed_by_hand
from .layouts import ENOUGH_BOXES, NAMED_LAYOUTS, are_corners, inverted, numbers_of, with_other_layouts
from .sample import Sample, on_objects
from .trials import SOUND_SHARE, Trial, is_sound

# A wrong format inverts far more of the boxes than this.
_FEW_INVERTED = 0.05


def exchanged(labels: Tally) -> Hypothesis | None:
    """That the predictions were passed as the labels."""
    if labels.odd_flags <= 0.9 * labels.rows:
        return None
    return fixed_by_hand(
        f"The labels and the predictions look exchanged: of {labels.rows:,} labels, {labels.odd_flags:,} "
        "have a flag for difficult or crowd that is neither 0 nor 1, as a score or a coordinate would be.",
        "check the order of the arguments, and that nothing else stands in that flag's column, such as a "
        "rotated box's angle (iou_type='rotated')",
    )


def impossible_boxes(labels: Tally, sample: Sample | None) -> Hypothesis | None:
    """Labels that are inverted, lie outside their images, or have corners that were read as sizes."""
    if labels.inverted:
        return _inverted_labels(labels, sample)
    return None if sample is None else _outside_the_images(sample) or _corners_read_as_sizes(sample)


def empty_masks(labels: Tally) -> Hypothesis | None:
    if not labels.inverted:
        return None
    return fixed_by_hand(
        f"Of {labels.rows:,} labels, {labels.inverted:,} have an empty mask, so nothing can match them.",
        "give padding a negative id, and leave out objects that cropping or resizing has left no pixel",
    )


def wrong_sizes(labels: Tally, rules: Rules) -> Iterator[tuple[str, Hypothesis]]:
    """What is wrong for the sizes of the objects alone, with its `Diagnosis.kind`."""
    if labels.units == "normalised" and rules.pixel_offset:
        cause = "The boxes look normalised, but 1 is added to each side as if they were in pixels"
        fix = "pass pixel_offset=0, or scale the boxes to pixels"
        yield "units", fixed_by_hand(f"{cause}, which inflates every IoU.", fix)
    elif labels.units == "normalised" and has_pixel_ranges(rules):
        cause = "The boxes look normalised, but the area ranges are in pixels, so every box is small."
        fix = "scale the boxes to pixels, or pass area_ranges in their units"
        yield "units", fixed_by_hand(cause, fix)
    if labels.zero_areas and rules.kind.overlap_uses_area:
        cause = (
            f"Of {labels.rows:,} labels, {labels.zero_areas:,} have an area of 0, so nothing can match them: "
            f"{rules.kind.words.overlap} divides by it."
        )
        yield "areas", fixed_by_hand(cause, "give each an area; or leave the areas out, and give each a box")
    elif labels.zero_areas > 0.9 * labels.rows and len(rules.area_ranges) > 1:
        cause = f"Of {labels.rows:,} labels, {labels.zero_areas:,} have a stored area of 0, which is small."
        yield "areas", fixed_by_hand(cause, "leave the areas out, and the objects' own are used")


def has_pixel_ranges(rules: Rules) -> bool:
    return any(1 < end < UNLIMITED_AREA for _, *ends in rules.area_ranges for end in ends)


def _inverted_labels(labels: Tally, sample: Sample | None) -> Hypothesis:
    evidence = (
        f"Of {labels.rows:,} labels, {labels.inverted:,} are inverted: a width or a height is negative, "
        "so nothing can match them."
    )
    if labels.inverted <= _FEW_INVERTED * labels.rows or (
        sample is not None and _are_detected_once_in_order(sample)
    ):
        return Hypothesis(evidence, (Fix({}, "put their corners in order"),), correct_gts=corners_in_order)
    return evidence_alone(evidence)


def _are_detected_once_in_order(sample: Sample) -> bool:
    """Whether detections lie on the inverted labels, once their corners are in order."""
    gts = corners_in_order(sample.gts.take(inverted(sample.gts.corners)))
    num_detected = len(np.unique(on_objects(gts, sample.dets)[0]))
    return num_detected > 0 and num_detected >= SOUND_SHARE * len(gts.images)


def _outside_the_images(sample: Sample) -> Hypothesis | None:
    """Without the images' sizes, only centres can show it, by reaching to the left of 0.

    Boxes that were left unclipped after a crop lie outside too, and another format can bring them in.
    """
    gts = sample.gts
    gts_read, dets_read = sample.formats or CORNERS
    if sample.sizes is None and (gts_read != "cxcywh" or len(gts.images) < ENOUGH_BOXES):
        return None
    shares = _shares_inside(gts, sample.sizes)
    num_far = np.count_nonzero(shares < 0.75)
    are_many = num_far > len(shares) / 10
    if not are_many and not (shares == 0).any():
        return None
    evidence = f"Of {len(shares):,} labels, {num_far:,} lie far outside their images."
    if not are_many or not len(sample.dets.images):
        return None if sample.sizes is None else evidence_alone(evidence)

    as_read = Trial.of(Hypothesis(""), sample)
    layouts = NAMED_LAYOUTS if gts_read == dets_read else {}
    for meant, layout in layouts.items():
        trial = Trial.of(with_other_layouts(sample, (gts_read, dets_read), layout, layout), sample)
        if np.mean(_shares_inside(trial.sample.gts, sample.sizes) > 0.9) <= 0.98:
            continue
        if trial.agrees_with(as_read) and meant == "yxyx":
            return evidence_alone(f"{evidence} With the images' width and height exchanged, they would not.")
        # Corners that are read as sizes overlap more than they should, so the right layout fits worse.
        were_inflated = NAMED_LAYOUTS[gts_read].has_sizes and not layout.has_sizes
        if is_sound(trial.sample) and (were_inflated or trial.beats(as_read)):
            cause = f"{evidence} Read as {layout}, they lie inside."
            return trial.hypothesis._replace(cause=cause)
        if sample.sizes is None and not were_inflated and as_read.beats(trial):
            return None
    return evidence_alone(f"{evidence} That is harmless if they were left unclipped after a crop.")


def _shares_inside(boxes: Boxes, sizes: np.ndarray | None) -> np.ndarray:
    """(n,) of each box's width or height, whichever has less in its image; NaN for a side of 0."""
    low, high = boxes.corners[:, :2], boxes.corners[:, 2:]
    inside = (high if sizes is None else np.fmin(high, sizes[boxes.images])) - np.maximum(low, 0)
    return (np.maximum(inside, 0) / np.abs(high - low)).min(axis=1)


def _corners_read_as_sizes(sample: Sample) -> Hypothesis | None:
    gts_read, dets_read = sample.formats or CORNERS
    if not NAMED_LAYOUTS[gts_read].has_sizes or gts_read != dets_read or sample.sizes is not None:
        return None
    if not are_corners(numbers_of(sample.gts, gts_read)):
        return None
    evidence = f"In all of {len(sample.gts.images):,} labels, the width exceeds x and the height y."
    hypothesis = with_other_layouts(
        sample, (gts_read, dets_read), NAMED_LAYOUTS["xyxy"], NAMED_LAYOUTS["xyxy"]
    )
    if not is_sound(hypothesis.applied(sample)):
        return evidence_alone(f"{evidence} Sizes seldom do, and the second corners of boxes always do.")
    return hypothesis._replace(cause=f"{hypothesis.cause} {evidence}")
