"""Other meanings of a row's numbers: each format, in each order, and the score after the box."""

from __future__ import annotations

import itertools
from typing import Iterator, NamedTuple

import numpy as np

from ..findings import Boxes
from ..structures.boxes import BOX_FORMATS, CORNERS, from_corners, to_corners
from .readings import Change, Fix, Reading, unchanged
from .sample import HIT_IOU, Sample, overlaps, pairs, with_score_last

ENOUGH_BOXES = 50
_ENOUGH_PAIRS = 20
# An order is tried in full only if it puts this share of so many detections on an object.
_SCREENED_DETS = 32
_SCREENED_SHARE = 0.2

_FIELDS = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "xywh": ("x", "y", "width", "height"),
    "cxcywh": ("centre x", "centre y", "width", "height"),
}
_ORDERS = list(itertools.permutations(range(4)))


class Layout(NamedTuple):
    """What the four numbers of a box mean."""

    box_format: str
    columns: tuple[int, ...] = (0, 1, 2, 3)  # where each of the format's numbers stands

    @property
    def name(self) -> str | None:
        """The value of ``box_format`` that reads it, if there is one."""
        return next((name for name, layout in NAMED.items() if layout == self), None)

    @property
    def has_sizes(self) -> bool:
        return self.box_format != "xyxy"

    def corners(self, numbers: np.ndarray) -> np.ndarray:
        return np.column_stack(to_corners(list(numbers.T[list(self.columns)]), self.box_format)[:4])

    def __str__(self) -> str:
        if self.name is not None:
            return BOX_FORMATS[self.name]
        return ", ".join(_FIELDS[self.box_format][field] for field in np.argsort(self.columns))


NAMED = {**{name: Layout(name) for name in _FIELDS}, "yxyx": Layout("xyxy", (1, 0, 3, 2))}
_EVERY_LAYOUT = [Layout(box_format, columns) for box_format in _FIELDS for columns in _ORDERS]


def numbers_of(boxes: Boxes, read: str) -> np.ndarray:
    """(n, 4) as they were given."""
    return np.column_stack(from_corners(list(boxes.corners.T), read))


def inverted(corners: np.ndarray) -> np.ndarray:
    return (corners[:, 2:] < corners[:, :2]).any(axis=1)


def are_corners(numbers: np.ndarray) -> bool:
    """x1 often comes close to x2 and never passes it. It would pass a width."""
    nearness = (numbers[:, :2] / numbers[:, 2:]).max(axis=1)
    return len(numbers) >= ENOUGH_BOXES and not (nearness > 1.001).any() and np.mean(nearness > 0.75) >= 0.15


def named_layouts(sample: Sample) -> Iterator[Reading]:
    """Those that ``box_format`` takes: for the detections, and for the ground truth."""
    possible = [sample.formats] if sample.formats else [(name, name) for name in NAMED]
    for read in possible:
        for meant, layout in NAMED.items():
            if meant != read[1] and not _inflates(sample, read, None, layout):
                yield relaid(sample, read, None, layout)
            if meant != read[0] and not _inflates(sample, read, layout, None):
                yield relaid(sample, read, layout, None)


def alike_on_both_sides(sample: Sample) -> Iterator[Reading]:
    """Numbers that are misread alike on both sides still agree, so hits alone are no evidence for that."""
    if not all(np.mean(inverted(boxes.corners)) > 0.05 for boxes in (sample.truth, sample.found)):
        return
    read = sample.formats or CORNERS
    numbers = numbers_of(sample.truth, read[0])
    layouts = [Layout("xyxy", columns) for columns in _ORDERS if are_corners(numbers[:, columns])]
    if not layouts:
        sizes = _columns_of_sizes(sample)
        layouts = [one for one in _EVERY_LAYOUT if one.has_sizes and set(one.columns[2:]) == sizes]
    for layout in layouts:
        yield relaid(sample, read, layout, layout)


def other_orders(sample: Sample, only_detections: bool = False) -> Iterator[Reading]:
    """Those of all layouts that do well on a few detections. Named ones only with ``only_detections``."""
    read = sample.formats or CORNERS
    stride = max(len(sample.found.images) // _SCREENED_DETS, 1)
    dets = sample.found.take(np.arange(0, len(sample.found.images), stride))
    gt_rows, det_rows = pairs(sample.truth, dets)
    if not len(det_rows):
        return
    starts = np.unique(det_rows, return_index=True)[1]

    def promising(gt_corners: np.ndarray, det_corners: np.ndarray) -> list[Layout]:
        hits = np.logical_or.reduceat(overlaps(gt_corners, det_corners) >= HIT_IOU, starts, axis=1)
        layouts = itertools.compress(_EVERY_LAYOUT, hits.mean(axis=1) >= _SCREENED_SHARE)
        return [layout for layout in layouts if only_detections or layout.name is None]

    paired_gts, paired_dets = sample.truth.take(gt_rows), dets.take(det_rows)
    det_corners = _in_every_layout(paired_dets, read[1])
    for layout in promising(paired_gts.corners, det_corners):
        if layout != NAMED[read[1]] and not _inflates(sample, read, None, layout):
            yield relaid(sample, read, None, layout)
    if only_detections:
        return
    gt_corners = _in_every_layout(paired_gts, read[0])
    for layout in promising(gt_corners, paired_dets.corners):
        if not _inflates(sample, read, layout, None):
            yield relaid(sample, read, layout, None)


def score_in_last_column(sample: Sample) -> Reading:
    read = (sample.formats or CORNERS)[1]
    return Reading(
        "The detections look to have their score last, after the box, but it was read from before the box.",
        (Fix({}, "move the score in front of the box (id, score, box)"),),
        found=lambda dets: with_score_last(dets, read),
    )


def relaid(sample: Sample, read: tuple[str, str], gts: Layout | None, dets: Layout | None) -> Reading:
    """Each side in the layout that was meant, or with None as it was read."""
    sides = [("labels", gts, read[0]), ("detections", dets, read[1])]
    if gts == dets and read[0] == read[1]:
        sides = [("labels and the detections", gts, read[0])]
    causes = []
    fixes = []
    for side, meant, side_read in sides:
        if meant is not None:
            causes.append(f"The {side} look like {meant}, but were read as {NAMED[side_read]}.")
            if meant.name is None:
                order = ", ".join(_FIELDS[meant.box_format])
                fixes.append(Fix({}, f"put the numbers of the {side} in the order {order}"))
    given = sample.formats or (None, None)
    formats = tuple(
        as_given if meant is None else meant.name or meant.box_format
        for meant, as_given in zip((gts, dets), given)
    )
    if formats != given:
        fixes.append(Fix({"box_format": formats}))
    return Reading(" ".join(causes), tuple(fixes), _change(read[0], gts), _change(read[1], dets))


def _change(read: str, meant: Layout | None) -> Change:
    if meant is None:
        return unchanged
    to_meant = meant.corners
    return lambda boxes: boxes._replace(corners=to_meant(numbers_of(boxes, read)))


def _in_every_layout(boxes: Boxes, read: str) -> np.ndarray:
    """(layouts, n, 4) corners."""
    columns = numbers_of(boxes, read).T[np.transpose(_ORDERS)]  # (4, orders, n)
    return np.concatenate([np.stack(to_corners(list(columns), name)[:4], axis=-1) for name in _FIELDS])


def _columns_of_sizes(sample: Sample) -> set[int] | None:
    """A detector's errors grow with an object's sides, and not with its position. None if that is unclear."""
    gts_read, dets_read = sample.formats or CORNERS
    gt_rows, det_rows = pairs(sample.truth, sample.found)
    gt_numbers = numbers_of(sample.truth, gts_read)[gt_rows]
    errors = np.abs(gt_numbers - numbers_of(sample.found, dets_read)[det_rows]).sum(axis=1)
    by_error = np.argsort(errors, kind="stable")
    nearest = by_error[np.unique(det_rows[by_error], return_index=True)[1]]
    # The others are FPs, whose errors say nothing.
    nearest = nearest[errors[nearest] < 0.25 * np.abs(gt_numbers[nearest]).sum(axis=1)]
    if len(nearest) < _ENOUGH_PAIRS:
        return None
    ranks = np.column_stack([errors[nearest], gt_numbers[nearest]]).argsort(axis=0).argsort(axis=0)
    correlations = np.corrcoef(ranks.T)[0, 1:]
    columns = np.argsort(correlations)
    gap = correlations[columns[2]] - correlations[columns[1]]
    return set(columns[2:].tolist()) if gap > 1 / np.sqrt(len(nearest)) else None


def _inflates(sample: Sample, read: tuple[str, str], gts: Layout | None, dets: Layout | None) -> bool:
    """Whether corners would be taken for sizes on both sides, which makes boxes grow, and so hit more."""
    for boxes, meant, side_read in ((sample.truth, gts, read[0]), (sample.found, dets, read[1])):
        if meant is None and sample.formats is None:
            side_read = "xywh"  # It may have been.
        layout = meant or NAMED[side_read]
        if not layout.has_sizes or np.mean(inverted(numbers_of(boxes, side_read)[:, layout.columns])) > 0.02:
            return False
    return True
