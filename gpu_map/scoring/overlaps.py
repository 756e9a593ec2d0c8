"""Overlaps of the boxes that diagnostics keep, for the few pairs that a question needs."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..records import Detections, Objects
from ..structures.rotated import areas_of
from ..structures.rules import Rules

_PAIRS_AT_ONCE = 2**18


def is_crowd_or_difficult(objects: Objects) -> np.ndarray:
    """(G,) Format 1 kept no flags, and nor does a result without diagnostics: there, what does not count."""
    return ~objects.counted[:, 0] if objects.flagged is None else objects.flagged


def pairs_in_images(
    table: Detections | Objects, rows: np.ndarray, objects: Objects
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each of these rows with each object of its image, as two (P,) arrays of rows, a block at a time."""
    starts = np.searchsorted(objects.images, table.images[rows])
    counts = np.searchsorted(objects.images, table.images[rows], "right") - starts
    blocks = np.cumsum(counts) // _PAIRS_AT_ONCE
    for block in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(blocks)) + 1):
        sizes = counts[block]
        offsets = np.repeat(starts[block] - (np.cumsum(sizes) - sizes), sizes)
        yield np.repeat(rows[block], sizes), np.arange(len(offsets)) + offsets


def box_overlaps(
    table: Detections | Objects, rows: np.ndarray, objects: Objects, gts: np.ndarray, rules: Rules
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(P,) each pair's intersection over its union, over the row's area, and over the object's.

    Masks and points are not kept, so for those it is that of the boxes round them.
    """
    assert table.boxes is not None and objects.boxes is not None
    boxes, gt_boxes = table.boxes[rows], objects.boxes[gts]  # (P, 4)

    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.maximum(high - low + rules.pixel_offset, 0).prod(axis=1)

    with np.errstate(all="ignore"):
        areas, gt_areas = area(boxes[:, :2], boxes[:, 2:]), area(gt_boxes[:, :2], gt_boxes[:, 2:])
        shared = area(np.maximum(boxes[:, :2], gt_boxes[:, :2]), np.minimum(boxes[:, 2:], gt_boxes[:, 2:]))
        ious = shared / (areas + gt_areas - shared)
        near = np.flatnonzero(shared > 0)
        if table.corners is not None and objects.corners is not None and len(near):
            ious[near] = rules.similarity().overlaps_of_corners(
                table.corners[rows[near]], objects.corners[gts[near]]
            )
            areas, gt_areas = areas_of(table.corners[rows]), areas_of(objects.corners[gts])
            shared = ious * (areas + gt_areas) / (1 + ious)
        return np.nan_to_num(ious), np.nan_to_num(shared / areas), np.nan_to_num(shared / gt_areas)
