"""Masks in files that nothing can match, or that disagree with their own boxes."""

from __future__ import annotations

import numpy as np

from ..readers.annotations import Annotations
from ..readers.odd_rows import is_to_be_found, own_corners, warn_of_many_rows, warn_of_rows

# Boxes are widened by so many pixels, since tools round a small mask's box in different ways.
_MARGINS = np.array([-2, -2, 2, 2])
_LEAST_OVERLAP = 0.5


def check_masks(side: Annotations, corners: np.ndarray, pixels: np.ndarray) -> None:
    """``corners`` (n, 4) are those round each mask's pixels, and ``pixels`` (n,) is their number."""
    is_ground_truth = side.scores is None
    if is_ground_truth:
        warn_of_rows(
            side,
            (pixels == 0) & is_to_be_found(side),
            "mask",
            "have an empty mask, so nothing can match them",
            "give each a polygon of three or more points, in pixels and inside its image, or leave them out; "
            "or score the boxes, with iou_type='bbox' (--iou-type bbox)",
        )
    elif side.has_boxes:
        warn_of_many_rows(
            side,
            (side.boxes[:, 2:] == 0).any(axis=1),
            pixels > 0,
            "box",
            "have a bbox with no area, which puts their masks among the small ones",
            "leave bbox out",
        )
    boxes = own_corners(side)  # (n, 4)
    warn_of_many_rows(
        side,
        _overlaps(corners + _MARGINS, boxes + _MARGINS, is_ground_truth) < _LEAST_OVERLAP,
        (pixels > 0) & ~np.isnan(boxes[:, 0]),
        "mask",
        "have a mask that does not fit their own bbox",
        "check that run lengths go down the columns and not along the rows, that masks, boxes and the "
        "images' widths and heights are of one size, and that bbox is x, y, width, height",
    )


def _overlaps(of_masks: np.ndarray, boxes: np.ndarray, must_fill: bool) -> np.ndarray:
    """(n,) the share of each mask's extent that lies in its box; or their IoU, if it must fill the box."""
    with np.errstate(all="ignore"):
        low, high = np.maximum(of_masks[:, :2], boxes[:, :2]), np.minimum(of_masks[:, 2:], boxes[:, 2:])
        shared = np.maximum(high - low, 0).prod(axis=1)
        extents, box_areas = ((some[:, 2:] - some[:, :2]).prod(axis=1) for some in (of_masks, boxes))
        return shared / (extents + box_areas - shared if must_fill else extents)
