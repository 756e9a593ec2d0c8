"""Which images to look at, and what happened in one."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Iterable, Sequence

import numpy as np

from ..plots.gallery import Crop, plot_gallery
from ..plots.lettering import printable
from ..plots.picture import ImageView, LabelledBoxes, looks_normalised
from ..plots.style import ORANGE, RED
from ..protocol import whole_number
from ..readers.pictures import picture_source, require_real_ids
from ..records import Records
from ..scoring.cut import Cut
from ..scoring.lane import Lane
from ..scoring.origin import origin_of
from ..table import Table
from .errors import KINDS, error_kinds
from .questions import checked_threshold, detection_places, diagnostic, kept_by, missed_objects, setting
from .thresholds import best_point

MOST_CROPS = 120


def worst_images(
    lane: Lane, threshold: float, limit: int | None = 20, places: Sequence[int] | None = None
) -> Table:
    """The images with the most false positives and misses together; ties keep the images' order."""
    records, threshold = lane.card.records, checked_threshold(threshold)
    kept = kept_by(lane, threshold)
    missed, about = missed_objects(lane, kept), ""
    if places is not None:
        kept, missed = (
            kept & np.isin(detection_places(lane), places),
            missed & np.isin(lane.card.object_places, places),
        )
        about = f" for {Cut(class_ids=()).in_words(0, tuple(lane.card.keys[place] for place in places))}"
    false, misses, hits = (
        np.bincount(images, minlength=records.num_images)  # (I,)
        for images in (
            records.detections.images[lane.false_positives & kept],
            records.objects.images[missed],
            records.detections.images[lane.true_positives & kept],
        )
    )
    faulty = np.count_nonzero(false + misses)
    worst = np.argsort(-(false + misses), kind="stable")[:faulty][: _checked_limit(limit)]
    return Table(
        ["image id", "false positives", "misses", "hits"],
        zip(*(column[worst].tolist() for column in (records.image_ids, false, misses, hits))),
        f"Worst images{about} at score >= {threshold:g}, {setting(lane)}",
        [f"Images with a mistake: {faulty:,} of {records.num_images:,}", *_ids_note(records)],
    )


def false_positives(lane: Lane, place: int, limit: int | None = 20) -> Table:
    """One class's false positives, most confident first; with diagnostics, also their kinds and boxes."""
    records, rows = lane.card.records, lane.counted_rows(place)
    detections = records.detections
    false = rows[lane.false_positives[rows]]
    shown = false[: _checked_limit(limit)]
    columns = {"image id": records.image_ids[detections.images[shown]], "score": detections.scores[shown]}
    if detections.boxes is not None:
        columns["error"] = np.array(KINDS)[error_kinds(lane)[shown]]
        columns.update(zip(("x1", "y1", "x2", "y2"), detections.boxes[shown].T))
    return Table(
        list(columns),
        zip(*(column.tolist() for column in columns.values())),
        f"Most confident false positives of class {lane.card.keys[place]}, at {setting(lane)}",
        [f"False positives at any score: {len(false):,}", *_ids_note(records)],
    )


def misses(lane: Lane, place: int, limit: int | None = 20) -> Table:
    """One class's objects that were never found, by image; with diagnostics, largest first and with boxes."""
    records = lane.card.records
    objects = records.objects
    missed = np.flatnonzero(lane.counted_objects & (lane.found_by < 0) & (lane.card.object_places == place))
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
        f"Objects of class {lane.card.keys[place]} that were never found, at {setting(lane)}",
        [f"Never found: {len(missed):,} of {lane.object_counts[place]:,}", *_ids_note(records)],
    )


def gallery(lane: Lane, place: int, images: Any, kind: str, limit: int, size: Any) -> Any:
    """The first rows of `false_positives` or of `misses`, cut out of their pictures."""
    if kind not in ("false_positives", "misses"):
        raise ValueError(f"kind must be 'false_positives' or 'misses', got {kind!r}")
    if whole_number(limit, "limit", least=1) > MOST_CROPS:
        raise ValueError(f"limit must be at most {MOST_CROPS}, got {limit}")
    records = lane.card.records
    truth = diagnostic(records.objects.boxes, "gallery()")
    picture_of, origin = picture_source(images), origin_of(records)
    require_real_ids(picture_of, origin.ids_are_positions)
    table = misses(lane, place, limit) if kind == "misses" else false_positives(lane, place, limit)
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
    title = f"{heading} of {printable(lane.card.keys[place], 32)}, at {setting(lane)}"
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


def image_view(lane: Lane, image_id: Any, threshold: float | None = None) -> ImageView:
    """Sort one image's boxes by outcome. None stands for the threshold of the best pooled F1."""
    card, records = lane.card, lane.card.records
    detection_boxes = diagnostic(records.detections.boxes, "draw()")
    object_boxes = diagnostic(records.objects.boxes, "draw()")
    image = _position_of(records, image_id)
    threshold = _best_threshold(lane) if threshold is None else checked_threshold(threshold)
    kept, scores, places = kept_by(lane, threshold), records.detections.scores, detection_places(lane)
    found = np.flatnonzero(kept & (records.detections.images == image))
    found = found[np.argsort(-scores[found], kind="stable")]
    truth = np.flatnonzero(records.objects.images == image)

    def boxes(detections: np.ndarray, objects: np.ndarray) -> LabelledBoxes:
        return LabelledBoxes(
            np.concatenate([detection_boxes[detections], object_boxes[objects]]),
            tuple(card.keys[place] for place in (*places[detections], *card.object_places[objects])),
            np.concatenate([scores[detections], np.full(len(objects), np.nan)]),
        )

    true, false, none = lane.true_positives[found], lane.false_positives[found], found[:0]
    return ImageView(
        records.image_ids.item(image),
        threshold,
        hits=boxes(found[true], none),
        false_positives=boxes(found[false], none),
        misses=boxes(none, truth[missed_objects(lane, kept)[truth]]),
        ignored=boxes(found[~true & ~false], truth[~lane.counted_objects[truth]]),
        gt_boxes=object_boxes[truth],
        from_files=origin_of(records).from_files,
    )


def _best_threshold(lane: Lane) -> float:
    best = best_point(lane)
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
