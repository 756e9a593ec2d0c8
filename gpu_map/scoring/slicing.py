"""Parts of a result, as a fresh evaluation of just those would give them.

Nothing is matched again: images and classes are matched apart, and no detection's match depends on one
that ranks below it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

import numpy as np

from ..records import Matches, Records, ranks_in_groups, take_rows
from ..structures.rules import BACKGROUND_IOU, Rules
from .cut import Cut
from .scorecard import Scorecard, origin_of, with_origin


def select(
    card: Scorecard,
    images: np.ndarray | None = None,
    places: Sequence[int] | None = None,
    min_score: float | None = None,
    max_dets: int | None = None,
) -> Scorecard:
    """``images`` is an (I,) mask."""
    records, rules, cut = card.records, card.rules, card.cut
    detections, objects = records.detections, records.objects
    found, truth = np.ones(len(detections.images), bool), np.ones(len(objects.images), bool)
    if images is not None:
        found, truth = images[detections.images], images[objects.images]
        cut = cut._replace(of_images=cut.of_images or records.num_images)
    if places is not None:
        ids = np.sort(card.class_ids[list(places)])
        found, truth = found & np.isin(detections.classes, ids), truth & np.isin(objects.classes, ids)
        cut = cut._replace(class_ids=tuple(ids.tolist()))
    if min_score is not None:
        found &= detections.scores.astype(np.float64) >= min_score
        cut = cut._replace(min_score=min_score if cut.min_score is None else max(min_score, cut.min_score))
    if max_dets is not None:
        rules, cut = _capped(rules, cut, max_dets)
        ranks = (
            ranks_in_groups(detections.classes, detections.images)
            if rules.det_limit is None
            else detections.ranks
        )
        found &= ranks < max_dets  # type: ignore[operator]

    part = _rearranged(records, np.flatnonzero(found), np.flatnonzero(truth), rules)
    if images is not None:
        numbers = (np.cumsum(images) - 1).astype(np.int32)
        part = replace(
            part,
            image_ids=records.image_ids[images],
            detections=part.detections._replace(images=numbers[part.detections.images]),
            objects=part.objects._replace(images=numbers[part.objects.images]),
            has_ids=True,  # Numbers of arrival become ids, so that they still name the same images.
            num_repeated=0,
        )
    return with_origin(Scorecard(rules, card.class_names, part, cut), origin_of(records))


def with_names_in_order(card: Scorecard, names: tuple[str, ...]) -> Scorecard:
    """The same result, with its class names, and so its class ids, in another order."""
    records, ids = card.records, np.arange(2**16, dtype=np.uint16)
    new_ids = {name: class_id for class_id, name in enumerate(names)}
    ids[: len(names)] = [new_ids[name] for name in card.class_names or ()]
    detections = records.detections._replace(classes=ids[records.detections.classes])
    objects = records.objects._replace(classes=ids[records.objects.classes])
    order = np.argsort(detections.classes, kind="stable")
    records = replace(records, detections=detections, objects=objects)
    kept = card.cut.class_ids and tuple(sorted(ids[list(card.cut.class_ids)].tolist()))
    records = _rearranged(records, order, np.arange(len(objects.classes)), card.rules)
    return Scorecard(card.rules, names, records, card.cut._replace(class_ids=kept))


def _capped(rules: Rules, cut: Cut, max_dets: int) -> tuple[Rules, Cut]:
    kept = cut.max_dets or rules.det_limit
    if kept is not None and max_dets > kept:
        raise ValueError(f"max_dets is {max_dets}, but this result kept only {kept} for each image and class")
    if rules.det_limit is not None and not rules.limits_dets_per_image:
        caps = (*(cap for cap in rules.max_dets if cap < max_dets), max_dets)
        rules = replace(rules, max_dets=caps)  # type: ignore[call-arg]
    return rules, cut._replace(max_dets=max_dets)


def _rearranged(records: Records, found: np.ndarray, truth: np.ndarray, rules: Rules) -> Records:
    """These rows of the detections and of the objects, with all references to them renewed."""
    # With one more place at the end, where -1 finds -1.
    new_detection, new_object = (
        np.full(len(table.images) + 1, -1) for table in (records.detections, records.objects)
    )
    new_detection[found], new_object[truth] = np.arange(len(found)), np.arange(len(truth))
    old = records.matches
    matches = Matches(new_detection[old.detections], new_object[old.objects], old.outcomes)
    order = np.argsort(matches.detections, kind="stable")
    part = replace(
        records,
        detections=take_rows(records.detections, found),
        objects=take_rows(records.objects, truth),
        matches=take_rows(matches, order[matches.detections[order] >= 0]),
    )
    if part.detections.nearest is None or part.detections.overlaps is None:
        return part
    nearest, overlaps = new_object[part.detections.nearest].astype(np.int32), part.detections.overlaps.copy()
    bereft = np.flatnonzero((nearest[:, 1] < 0) & (part.detections.nearest[:, 1] >= 0))
    nearest[bereft, 1], overlaps[bereft, 1] = _nearest_of_other_classes(part, bereft, rules)
    return replace(part, detections=part.detections._replace(nearest=nearest, overlaps=overlaps))


def _nearest_of_other_classes(
    records: Records, rows: np.ndarray, rules: Rules
) -> tuple[np.ndarray, np.ndarray]:
    """The diagnostics of detections whose nearest object was of a class that is gone."""
    detections, objects = records.detections, records.objects
    assert detections.boxes is not None and objects.boxes is not None
    nearest, overlaps = np.full(len(rows), -1), np.zeros(len(rows))
    if not rules.kind.is_box:  # Masks and points are not kept.
        return nearest, overlaps
    starts, stops = (np.searchsorted(objects.images, detections.images[rows] + past) for past in (0, 1))
    owners = np.repeat(np.arange(len(rows)), stops - starts)  # (P,) for each pair in an image
    truth = np.arange(len(owners)) + (stops - np.cumsum(stops - starts))[owners]
    ours, theirs = detections.boxes[rows[owners]], objects.boxes[truth]

    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.maximum(high - low + rules.pixel_offset, 0).prod(axis=1)

    shared = area(np.maximum(ours[:, :2], theirs[:, :2]), np.minimum(ours[:, 2:], theirs[:, 2:]))
    with np.errstate(all="ignore"):
        ious = shared / (area(ours[:, :2], ours[:, 2:]) + area(theirs[:, :2], theirs[:, 2:]) - shared)
    ignored = (
        ~objects.counted[:, 0]
        if objects.flagged is None
        else objects.flagged & rules.ignores_crowd_or_difficult
    )
    other = ~ignored[truth] & (objects.classes[truth] != detections.classes[rows[owners]])
    edges = np.flatnonzero(other & (ious >= min(BACKGROUND_IOU, *rules.iou_thresholds)))
    edges = edges[np.lexsort((-ious[edges], owners[edges]))]
    best = edges[np.unique(owners[edges], return_index=True)[1]]
    nearest[owners[best]], overlaps[owners[best]] = truth[best], ious[best]
    return nearest, overlaps
