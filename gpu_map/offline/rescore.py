"""Boxes on the host, scored by the engine: those of files, and those that a result has kept."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping

import numpy as np

from ..analysis.questions import diagnostic
from ..arguments import checked_class_names
from ..scoring.scorecard import Scorecard
from ..structures.dataset import Dataset, DetectionTable, GroundTruthTable
from ..structures.rules import Rules, make_rules
from .engine import score, working_context


def rescore(
    card: Scorecard,
    protocol: str | None,
    merge_classes: Any,
    ctx: Any,
    memory_mb: float,
    options: dict[str, Any],
) -> Scorecard:
    """Match a result's kept boxes again. Options that are None stay as they were."""
    require_boxes(card.rules, "rescore()")
    records, rules = card.records, _changed_rules(card.rules, protocol, options)
    require_boxes(rules, "rescore()")
    _require_enough_detections(card, rules)
    dataset = kept_boxes(card, rules, "rescore()")
    cut = card.cut
    if merge_classes not in (None, False):
        dataset = _with_classes_merged(dataset, card, merge_classes)
        cut = cut._replace(class_ids=cut.class_ids and tuple(range(len(dataset.class_names or ()))))
    again = score(dataset, rules, working_context(ctx), True, memory_mb)
    kept = replace(again.records, has_ids=records.has_ids, num_repeated=records.num_repeated)
    return replace(again, records=kept, cut=cut)


def _changed_rules(old: Rules, protocol: str | None, options: dict[str, Any]) -> Rules:
    options = {"iou_type": old.iou_type, **old.kind.options(), **options}
    return make_rules(old.protocol if protocol is None else protocol, options, old.defaults_for_rescoring())


def require_boxes(rules: Rules, question: str) -> None:
    if not rules.can_rematch:
        raise ValueError(
            f"{question} is for boxes under VOC's or COCO's rules, not for {rules}. A result keeps neither "
            "masks, nor points, nor LVIS's lists of classes; evaluate again instead."
        )


def reached_its_cap(card: Scorecard) -> bool:
    """Whether the rules may have dropped detections."""
    ranks = card.records.detections.ranks
    if ranks is None or card.cut.max_dets is not None:
        return False
    return int(ranks.max(initial=-1)) + 1 == card.rules.det_limit


def _require_enough_detections(card: Scorecard, rules: Rules) -> None:
    old = card.rules
    if reached_its_cap(card) and (rules.det_limit is None or rules.det_limit > old.max_dets[-1]):
        needed = "every detection" if rules.det_limit is None else f"up to {rules.det_limit} detections"
        raise ValueError(
            f"these rules need {needed}, but this result kept only {old.det_limit} for each image and class, "
            "and some image reached that. Evaluate again with a higher max_dets."
        )


def kept_boxes(card: Scorecard, rules: Rules, question: str) -> Dataset:
    """A result's boxes, to be scored under ``rules``."""
    found, truth, old = card.records.detections, card.records.objects, card.rules
    boxes, object_boxes = diagnostic(found.boxes, question), diagnostic(truth.boxes, question)
    flagged, areas, object_areas = truth.flagged, found.areas, truth.areas
    if flagged is None or areas is None or object_areas is None:
        if old.area_ranges or rules.area_ranges or not old.ignores_crowd_or_difficult:
            raise ValueError(
                "this result comes from format 1, which kept neither crowd flags nor stored areas. It can be "
                "rescored only from and to VOC's rules, and if it ignored difficult boxes. Evaluate again."
            )
        flagged, areas, object_areas = (
            ~truth.counted[:, 0],
            np.zeros(len(boxes)),
            np.zeros((len(object_boxes), 2)),
        )
    return Dataset(
        card.class_names,
        card.records.image_ids,
        GroundTruthTable(
            images=truth.images,
            classes=truth.classes.astype(np.int64),
            boxes=object_boxes,
            box_areas=object_areas[:, 1],
            geometry=None,
            crowd_or_difficult=flagged,
            stored_areas=object_areas[:, 0],
        ),
        DetectionTable(
            found.images, found.classes.astype(np.int64), boxes, areas, None, found.scores.astype(np.float64)
        ),
    )


def _with_classes_merged(dataset: Dataset, card: Scorecard, groups: Any) -> Dataset:
    """The groups come first, and then the classes that are in none."""
    groups = {"object": None} if groups is True else groups
    if not isinstance(groups, Mapping):
        raise TypeError(f"merge_classes must be True, or map new names to lists of classes, got {groups!r}")
    new_ids: dict[int, int] = {}  # by place
    for new_id, members in enumerate(groups.values()):
        for place in card.class_indices_of(members):
            if new_ids.setdefault(place, new_id) != new_id:
                raise ValueError(f"merge_classes has class {card.keys[place]!r} in more than one group")
    others = [place for place in range(len(card.keys)) if place not in new_ids]
    new_ids.update(zip(others, range(len(groups), len(groups) + len(others))))
    names = checked_class_names([*groups, *(str(card.keys[place]) for place in others)])
    by_place = np.array([new_ids[place] for place in range(len(card.keys))], int)
    gts, dets = (
        replace(table, classes=by_place[np.searchsorted(card.class_ids, table.classes)])
        for table in (dataset.gts, dataset.dets)
    )
    return dataset._replace(class_names=names, gts=gts, dets=dets)  # type: ignore[arg-type]
