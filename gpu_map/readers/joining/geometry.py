"""The masks and keypoints of both sides, checked against their images."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...structures import rle
from ..annotations import Annotations
from .images import Images


def with_masks(truth: Annotations, found: Annotations, images: Images) -> tuple[Annotations, Annotations]:
    """An image of unknown size takes that of its first mask."""
    sizes, coco, sides = [image.size for image in images.details], rle.pycocotools(), []
    for side, places in ((truth, images.of_objects), (found, images.of_detections)):
        encoded = np.empty(len(places), object)
        for row, (place, segmentation) in enumerate(zip(places.tolist(), side.details)):
            try:
                encoded[row] = rle.encoded(segmentation, sizes[place])
            except ValueError as error:
                side.fail(row, "mask", str(error))
            sizes[place] = tuple(encoded[row]["size"][::-1])
        side = replace(side, details=encoded)
        if side.areas is not None:
            lacking = np.flatnonzero(np.isnan(side.areas))
            side.areas[lacking] = [coco.area(mask) for mask in encoded[lacking]]
        if not side.has_boxes:
            boxes = np.array([coco.toBbox(mask) for mask in encoded]).reshape(-1, 4)
            side = replace(
                side, boxes=boxes, own_sizes=np.array([coco.area(mask) for mask in encoded], float)
            )
        sides.append(side)
    return sides[0], sides[1]


def with_points(truth: Annotations, found: Annotations, images: Images) -> tuple[Annotations, Annotations]:
    """Detections without boxes get those round their points."""
    if not found.has_boxes:
        low, high = found.details[:, :, :2].min(axis=1), found.details[:, :, :2].max(axis=1)  # (D, 2)
        with np.errstate(all="ignore"):
            found = replace(found, boxes=np.column_stack([low, high - low]))
    return truth, found


DETAILS = {"segm": with_masks, "keypoints": with_points}
