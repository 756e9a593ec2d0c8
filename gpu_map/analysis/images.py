"""Which images to look at, and what happened in one."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Iterable, Sequence

import numpy as np

from ..arguments import whole_number
from ..plots.gallery import Crop, plot_gallery
from ..plots.picture import ImageView, LabelledBoxes, looks_normalised
from ..plots.style import ORANGE, RED
from ..plots.text import printable
from ..readers.pictures import picture_source, require_real_ids
from ..records import Records
from ..scoring.cut import Cut
from ..scoring.scorecard import origin_of
from ..scoring.setting import Setting
from ..table import Table
from .errors import KINDS, error_kinds
from .questions import (
    checked_threshold,
    det_class_indices,
    diagnostic,
    kept_by,
    missed_objects,
    setting_in_words,
)
from .thresholds import best_point

MOST_CROPS = 120


def worst_images(
    setting: Setting, threshold: float, limit: int | None = 20, places: Sequence[int] | None = None
) -> Table:
    """The images with the most false positives and misses together; ties keep the images' order."""
    records, threshold = setting.card.records, checked_threshold(threshold)
    kept = kept_by(setting, threshold)
    missed, about = missed_objects(setting, kept), ""
    if places is not None:
        kept, missed = (
            kept & np.isin(det_class_indices(setting), places),
            missed & np.isin(setting.card.gt_class_indices, places),
        )
        about = f" for {Cut(class_ids=()).in_words(0, tuple(setting.card.keys[place] for place in places))}"
    false, misses, hits = (
        np.bincount(images, minlength=records.num_images)  # (I,)
        for images in (
            records.detections.images[setting.false_positives & kept],
            records.objects.images[missed],
            records.detections.images[setting.true_positives & kept],
        )
    )
    faulty = np.count_nonzero(false + misses)
    worst = np.argsort(-(false + misses), kind="stable")[:faulty][: _checked_limit(limit)]
    return Table(
        ["image id", "false positives", "misses", "hits"],
        zip(*(column[worst].tolist() for column in (records.image_ids, false, misses, hits))),
        f"Worst images{about} at score >= {threshold:g}, {setting_in_words(setting)}",
        [f"Images with a mistake: {faulty:,} of {records.num_images:,}", *_ids_note(records)],
    )


def false_positives(setting: Setting, place: int, limit: int | None = 20) -> Table:
    """One class's false positives, most confident first; with diagnostics, also their kinds and boxes."""
    records, rows = setting.card.records, setting.counted_rows(place)
    detections = records.detections
    false = rows[setting.false_positives[rows]]
    shown = false[: _checked_limit(limit)]
    columns = {"image id": records.image_ids[detections.images[shown]], "score": detections.scores[shown]}
    if detections.boxes is not None:
        columns["error"] = np.array(KINDS)[error_kinds(setting)[shown]]
        columns.update(zip(("x1", "y1", "x2", "y2"), detections.boxes[shown].T))
    return Table(
        list(columns),
        zip(*(column.tolist() for column in columns.values())),
        f"Most confident false positives of class {setting.card.keys[place]}, at {setting_in_words(setting)}",
        [f"False positives at any score: {len(false):,}", *_ids_note(records)],
    )


def misses(setting: Setting, place: int, limit: int | None = 20) -> Table:
    """One class's objects that were never found, by image; with diagnostics, largest first and with boxes."""
    records = setting.card.records
    objects = records.objects
    missed = np.flatnonzero(
        setting.counted_gts & (setting.matched_det < 0) & (setting.card.gt_class_indices == place)
    )
    if objects.boxes is not None:
        missed = missed[
            np.argsort(-(objects.boxes[missed, 2:] - objects.boxes[missed, :2]).prod(1), kind="stable")
        ]
    shown = missed[: _checked_limit(limit)]
    images = objects.images[shown]
    # Padding is not counted, so this is the row in the image's labels only where it has none.
    columns = {
        "image id": records.image_ids[images],
        "object": shown - np.searchsorted(objects.images, images),
    }
    if objects.boxes is not None:
        columns.update(zip(("x1", "y1", "x2", "y2"), objects.boxes[shown].T))
    return Table(
        list(columns),
        zip(*(column.tolist() for column in columns.values())),
        f"Objects of class {setting.card.keys[place]} that were never found, at {setting_in_words(setting)}",
        [f"Never found: {len(missed):,} of {setting.gt_counts[place]:,}", *_ids_note(records)],
    )


def gallery(setting: Setting, place: int, images: Any, kind: str, limit: int, size: Any) -> Any:
    """The first rows of `false_positives` or of `misses`, cut out of their pictures."""
    if kind not in ("false_positives", "misses"):
        raise ValueError(f"kind must be 'false_positives' or 'misses', got {kind!r}")
    if whole_number(limit, "limit", least=1) > MOST_CROPS:
        raise ValueError(f"limit must be at most {MOST_CROPS}, got {limit}")
    records = setting.card.records
    truth = diagnostic(records.objects.boxes, "gallery()")
    picture_of, origin = picture_source(images), origin_of(records)
    require_real_ids(picture_of, origin.ids_are_positions)
    table = misses(setting, place, limit) if kind == "misses" else false_positives(setting, place, limit)
    crops = [
        Crop(
            row.image_id,
            np.array(row[-4:]),
            f"object {row.object}" if kind == "misses" else f"{row.score:.3g}, {row.error}",
            truth[records.objects.images == np.searchsorted(records.image_ids, row.image_id)],
        )
        for row in table
        if np.isfinite(row[-4:]).all()
    ]
    normalised = looks_normalised(truth if len(truth) else np.array([crop.box for crop in crops]))
    heading = "Largest misses" if kind == "misses" else "Most confident false positives"
    title = f"{heading} of {printable(setting.card.keys[place], 32)}, at {setting_in_words(setting)}"
    colour = ORANGE if kind == "misses" else RED
    return plot_gallery(crops, picture_of, size, normalised, origin.from_files, title, colour)


def image_mask(records: Records, image_ids: Any) -> np.ndarray:
    """(I,) the images with these ids."""
    several = isinstance(image_ids, Iterable) and not isinstance(image_ids, str)
    positions = {id_: position for position, id_ in enumerate(records.image_ids.tolist())}
    mask = np.zeros(records.num_images, bool)
    for id_ in image_ids if several else [image_ids]:
        if isinstance(id_, bool) or not isinstance(id_, (str, Integral)) or id_ not in positions:
            example = f"its first is {records.image_ids.item(0)!r}" if positions else "it has no images"
            raise ValueError(f"images must be ids of this result, and {id_!r} is not; {example}")
        mask[positions[id_]] = True
    return mask


def image_view(setting: Setting, image_id: Any, threshold: float | None = None) -> ImageView:
    """Sort one image's boxes by outcome. None stands for the threshold of the best pooled F1."""
    card, records = setting.card, setting.card.records
    detection_boxes = diagnostic(records.detections.boxes, "draw()")
    object_boxes = diagnostic(records.objects.boxes, "draw()")
    image = _position_of(records, image_id)
    threshold = _best_threshold(setting) if threshold is None else checked_threshold(threshold)
    kept, scores, places = kept_by(setting, threshold), records.detections.scores, det_class_indices(setting)
    found = np.flatnonzero(kept & (records.detections.images == image))
    found = found[np.argsort(-scores[found], kind="stable")]
    truth = np.flatnonzero(records.objects.images == image)

    def boxes(detections: np.ndarray, objects: np.ndarray) -> LabelledBoxes:
        return LabelledBoxes(
            np.concatenate([detection_boxes[detections], object_boxes[objects]]),
            tuple(card.keys[place] for place in (*places[detections], *card.gt_class_indices[objects])),
            np.concatenate([scores[detections], np.full(len(objects), np.nan)]),
        )

    true, false, none = setting.true_positives[found], setting.false_positives[found], found[:0]
    return ImageView(
        records.image_ids.item(image),
        threshold,
        hits=boxes(found[true], none),
        false_positives=boxes(found[false], none),
        misses=boxes(none, truth[missed_objects(setting, kept)[truth]]),
        ignored=boxes(found[~true & ~false], truth[~setting.counted_gts[truth]]),
        gt_boxes=object_boxes[truth],
        from_files=origin_of(records).from_files,
    )


def _best_threshold(setting: Setting) -> float:
    best = best_point(setting)
    return best.threshold if best else -np.inf


def _position_of(records: Records, image_id: Any) -> int:
    ids = records.image_ids.tolist()
    if isinstance(image_id, (str, Integral)) and not isinstance(image_id, bool) and image_id in ids:
        return ids.index(image_id)
    known = f"the ids run from {ids[0]!r} to {ids[-1]!r}" if ids else "it has no images"
    raise ValueError(f"image_id {image_id!r} is not in this result; {known}")


def _checked_limit(limit: int | None) -> int | None:
    return None if limit is None else whole_number(limit, "limit", least=0)


def _ids_note(records: Records) -> list[str]:
    if origin_of(records).ids_are_positions:
        return ["No image_ids were given, so images are numbered from 0 by arrival."]
    return []
