"""What mistakes.js reads. A group is 0 for all classes together, else a class's index plus 1."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..analysis.errors import error_kinds, errors
from ..analysis.mistakes import Mistakes
from ..plots.picture import looks_normalised
from ..scoring.scorecard import origin_of
from ..scoring.setting import Setting
from .packing import packed
from .thumbnails import Thumbnails

WORST_IMAGES, WORST_IMAGES_OVERALL = 8, 20
_MOST_BOXES = 25  # of each outcome in a thumbnail


def mistakes_content(
    setting: Setting, rounded: Setting, thumbnails: Thumbnails, allowed: int
) -> dict[str, Any]:
    """``rounded`` is the same setting with the page's scores, so that its thresholds are the page's."""
    thumbnails.check(setting.card.records)
    overall = Mistakes.of(rounded, pooled=True)
    by_class = Mistakes.of(rounded, pooled=False)
    both = overall, by_class
    content = {
        "totals": packed(np.concatenate([part.totals() for part in both]), "i4"),
        "images": [
            *_images(setting, overall, WORST_IMAGES_OVERALL, 0, thumbnails, allowed),
            *_images(setting, by_class, WORST_IMAGES, 1, thumbnails, allowed),
        ],
        "hasIds": not origin_of(setting.card.records).ids_are_positions,
    }
    if not setting.card.records.has_diagnostics:
        return content
    kinds = error_kinds(setting)
    costs = errors(setting)
    return {
        **content,
        "errors": packed(np.concatenate([part.error_counts(kinds) for part in both]), "i4"),
        "apLost": packed(np.array([[*costs.ap_lost.values()], *(row[2:] for row in costs.by_class)]), "f8"),
        "confusions": [packed(part.confusions(), "i4") for part in both],
    }


def _images(
    setting: Setting, mistakes: Mistakes, limit: int, first_group: int, thumbnails: Thumbnails, allowed: int
) -> list[dict[str, Any]]:
    """Every class's worst image gets its picture before any class's second."""
    records = setting.card.records
    listed = []
    normalised = records.objects.boxes is not None and looks_normalised(records.objects.boxes)
    for _, group, image, *counts in mistakes.worst_images(limit).tolist():
        image_id = records.image_ids.item(image)
        listed.append({"group": first_group + group, "id": str(image_id), "counts": counts})
        picture = thumbnails.index_of(records, image, normalised, allowed)
        if picture is not None:
            listed[-1].update(picture=picture, boxes=_boxes(mistakes, group, image))
    return listed


def _boxes(mistakes: Mistakes, group: int, image: int) -> list[list[list[float]]]:
    """The corners of an image's false positives, misses and true positives: two each, or four if rotated."""
    detections, objects = mistakes.setting.card.records.detections, mistakes.setting.card.records.objects
    if detections.boxes is None or objects.boxes is None:
        return []
    det_rows = np.flatnonzero(detections.images == image)
    det_rows = det_rows[mistakes.det_groups[det_rows] == group]
    gt_rows = np.flatnonzero(objects.images == image)
    gt_rows = gt_rows[mistakes.gt_groups[gt_rows] == group]
    det_boxes = detections.boxes if detections.corners is None else detections.corners.reshape(-1, 8)
    gt_boxes = objects.boxes if objects.corners is None else objects.corners.reshape(-1, 8)
    by_outcome = (
        det_boxes[det_rows[mistakes.false_positives[det_rows]]],
        gt_boxes[gt_rows[mistakes.misses[gt_rows]]],
        det_boxes[det_rows[mistakes.true_positives[det_rows]]],
    )
    return [boxes[np.isfinite(boxes).all(axis=1)][:_MOST_BOXES].round(3).tolist() for boxes in by_outcome]
