"""What mistakes.js reads. A group is 0 for all classes together, else a class's place plus 1."""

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
    """``rounded`` is the same lane with the page's scores, so that its thresholds are the page's."""
    thumbnails.check(setting.card.records)
    overall, by_class = both = Mistakes.of(rounded, pooled=True), Mistakes.of(rounded, pooled=False)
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
    kinds, found = error_kinds(setting), errors(setting)
    return {
        **content,
        "errors": packed(np.concatenate([part.error_counts(kinds) for part in both]), "i4"),
        "apLost": packed(np.array([[*found.ap_lost.values()], *(row[2:] for row in found.by_class)]), "f8"),
        "mixUps": [packed(part.mix_ups(), "i4") for part in both],
    }


def _images(
    setting: Setting, mistakes: Mistakes, limit: int, first_group: int, thumbnails: Thumbnails, allowed: int
) -> list[dict[str, Any]]:
    """Every class's worst image gets its picture before any class's second."""
    records, listed = setting.card.records, []
    normalised = records.objects.boxes is not None and looks_normalised(records.objects.boxes)
    for _, group, image, *counts in mistakes.worst_images(limit).tolist():
        image_id = records.image_ids.item(image)
        listed.append({"group": first_group + group, "id": str(image_id), "counts": counts})
        picture = thumbnails.index_of(records, image, normalised, allowed)
        if picture is not None:
            listed[-1].update(picture=picture, boxes=_boxes(mistakes, group, image))
    return listed


def _boxes(mistakes: Mistakes, group: int, image: int) -> list[list[list[float]]]:
    """The corners of an image's false positives, misses and hits."""
    detections, objects = mistakes.setting.card.records.detections, mistakes.setting.card.records.objects
    if detections.boxes is None or objects.boxes is None:
        return []
    found, truth = (np.flatnonzero(table.images == image) for table in (detections, objects))
    found, truth = (
        found[mistakes.detection_groups[found] == group],
        truth[mistakes.object_groups[truth] == group],
    )
    by_outcome = (
        detections.boxes[found[mistakes.false_positives[found]]],
        objects.boxes[truth[mistakes.misses[truth]]],
        detections.boxes[found[mistakes.hits[found]]],
    )
    return [boxes[np.isfinite(boxes).all(axis=1)][:_MOST_BOXES].round(3).tolist() for boxes in by_outcome]
