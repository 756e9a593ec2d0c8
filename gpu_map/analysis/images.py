"""Which images to look at, and what happened in one."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..protocol import whole_number
from ..records import Records
from ..scoring.matching import Matching
from ..scoring.scorecard import ClassKey
from ..table import Table
from .errors import KINDS, error_kinds
from .questions import checked_threshold, detection_places, diagnostic, kept_by, missed_objects, setting
from .thresholds import sweep


class Boxes(NamedTuple):
    """Some of an image's boxes: detections best first, then ground truth."""

    boxes: np.ndarray  # (n, 4) corners; NaN where a detection's were not finite
    keys: tuple[ClassKey, ...]
    scores: np.ndarray  # (n,) float64; NaN for ground truth


class ImageView(NamedTuple):
    """One image at one score threshold."""

    image_id: int | str
    threshold: float
    hits: Boxes
    false_positives: Boxes
    misses: Boxes
    ignored: Boxes  # detections and ground truth that do not count


def worst_images(matching: Matching, threshold: float, limit: int | None = 20) -> Table:
    """The images with the most false positives and misses together; ties keep the images' order."""
    records, threshold = matching.card.records, checked_threshold(threshold)
    kept = kept_by(matching, threshold)
    false, misses, hits = (
        np.bincount(images, minlength=records.num_images)  # (I,)
        for images in (
            records.detections.images[matching.false_positives & kept],
            records.objects.images[missed_objects(matching, kept)],
            records.detections.images[matching.true_positives & kept],
        )
    )
    faulty = np.count_nonzero(false + misses)
    worst = np.argsort(-(false + misses), kind="stable")[:faulty][: _checked_limit(limit)]
    return Table(
        ["image id", "false positives", "misses", "hits"],
        zip(*(column[worst].tolist() for column in (records.image_ids, false, misses, hits))),
        f"Worst images at score >= {threshold:g}, {setting(matching)}",
        [f"Images with a mistake: {faulty:,} of {records.num_images:,}", *_ids_note(records)],
    )


def false_positives(matching: Matching, place: int, limit: int | None = 20) -> Table:
    """One class's false positives, most confident first; with diagnostics, also their kinds and boxes."""
    records, rows = matching.card.records, matching.counted_rows(place)
    detections = records.detections
    false = rows[matching.false_positives[rows]]
    shown = false[: _checked_limit(limit)]
    columns = {"image id": records.image_ids[detections.images[shown]], "score": detections.scores[shown]}
    if detections.boxes is not None:
        columns["error"] = np.array(KINDS)[error_kinds(matching)[shown]]
        columns.update(zip(("x1", "y1", "x2", "y2"), detections.boxes[shown].T))
    return Table(
        list(columns),
        zip(*(column.tolist() for column in columns.values())),
        f"Most confident false positives of class {matching.card.keys[place]}, at {setting(matching)}",
        [f"False positives at any score: {len(false):,}", *_ids_note(records)],
    )


def image_view(matching: Matching, image_id: Any, threshold: float | None = None) -> ImageView:
    """Sort one image's boxes by outcome. None stands for the threshold of the best pooled F1."""
    card, records = matching.card, matching.card.records
    detection_boxes = diagnostic(records.detections.boxes, "draw()")
    object_boxes = diagnostic(records.objects.boxes, "draw()")
    image = _position_of(records, image_id)
    threshold = _best_threshold(matching) if threshold is None else checked_threshold(threshold)
    kept, scores, places = kept_by(matching, threshold), records.detections.scores, detection_places(matching)
    found = np.flatnonzero(kept & (records.detections.images == image))
    found = found[np.argsort(-scores[found], kind="stable")]
    truth = np.flatnonzero(records.objects.images == image)

    def boxes(detections: np.ndarray, objects: np.ndarray) -> Boxes:
        return Boxes(
            np.concatenate([detection_boxes[detections], object_boxes[objects]]),
            tuple(card.keys[place] for place in (*places[detections], *card.object_places[objects])),
            np.concatenate([scores[detections], np.full(len(objects), np.nan)]),
        )

    true, false, none = matching.true_positives[found], matching.false_positives[found], found[:0]
    return ImageView(
        records.image_ids.item(image),
        threshold,
        hits=boxes(found[true], none),
        false_positives=boxes(found[false], none),
        misses=boxes(none, truth[missed_objects(matching, kept)[truth]]),
        ignored=boxes(found[~true & ~false], truth[~matching.counted_objects[truth]]),
    )


def _best_threshold(matching: Matching) -> float:
    pooled = sweep(matching)
    return float(pooled.thresholds[pooled.f1.argmax()]) if pooled.hits.any() else -np.inf


def _position_of(records: Records, image_id: Any) -> int:
    ids = records.image_ids.tolist()
    if isinstance(image_id, (str, Integral)) and not isinstance(image_id, bool) and image_id in ids:
        return ids.index(image_id)
    known = f"the ids run from {ids[0]!r} to {ids[-1]!r}" if ids else "it has no images"
    raise ValueError(f"image_id {image_id!r} is not in this result; {known}")


def _checked_limit(limit: int | None) -> int | None:
    return None if limit is None else whole_number(limit, "limit", least=0)


def _ids_note(records: Records) -> list[str]:
    return [] if records.has_ids else ["No image_ids were given, so images are numbered from 0 by arrival."]
