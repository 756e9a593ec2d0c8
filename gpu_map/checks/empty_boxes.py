"""A data set with nothing to find, and boxes without an area, which nothing can match."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..arguments import shown
from ..structures.dataset import BoxTable, Dataset
from ..structures.rules import Rules


def empty_box_warnings(dataset: Dataset, rules: Rules) -> Iterator[str]:
    gts, dets = dataset.gts, dataset.dets
    gt_source, det_source = dataset.sources
    counts = (gts.crowd_or_difficult <= 0) | (not rules.ignores_crowd_or_difficult)  # (G,)
    if len(dataset.image_ids) and not counts.any():
        held = f"all of its {len(gts):,} objects are crowds or difficult" if len(gts) else "it has no objects"
        yield (
            f"{gt_source}: there is nothing to find in {len(dataset.image_ids):,} images, since {held}. "
            "To fix it, give the annotations of these images; a test set's are often withheld."
        )
    if not rules.kind.is_box or rules.pixel_offset:
        return
    is_empty = _has_no_area(gts) & counts
    if is_empty.any() and not rules.drops_zero_areas:
        yield (
            f"{gt_source}: {_count_and_example(dataset, gts, is_empty, 'objects')}, so nothing can match "
            "them. To fix it, correct their boxes or leave them out."
        )
    is_empty = _has_no_area(dets)
    if np.count_nonzero(is_empty) > len(dets) / 2:  # A few are clipped to nothing at an image's edge.
        yield (
            f"{det_source}: {_count_and_example(dataset, dets, is_empty, 'detections')}, so they match "
            "nothing. To fix it, give them boxes, or score their masks or points with iou_type (--iou-type "
            "segm or keypoints)."
        )


def _has_no_area(table: BoxTable) -> np.ndarray:
    x1, y1, x2, y2 = table.boxes.T
    return (x1 == x2) | (y1 == y2)


def _count_and_example(dataset: Dataset, table: BoxTable, is_empty: np.ndarray, noun: str) -> str:
    image_id = dataset.image_ids.item(table.images[is_empty.argmax()])
    return (
        f"of {len(table):,} {noun}, {np.count_nonzero(is_empty):,} have a box with no area (the first is on "
        f"image {shown(image_id)})"
    )
