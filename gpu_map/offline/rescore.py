"""Boxes on the host, scored by the engine: those of files, and those that a result has kept."""

from __future__ import annotations

import re
import warnings
from dataclasses import replace
from typing import Any, Mapping

import numpy as np

from ..analysis.questions import diagnostic
from ..arguments import checked_class_names
from ..findings import Boxes, Findings
from ..input_checks.diagnosis import Diagnosis, diagnose
from ..input_checks.sample import first_images, joined, new_sample
from ..progress import progress
from ..protocol import rules_from_options, voc_rules
from ..scoring.scorecard import Scorecard
from ..structures.dataset import BoxTable, Dataset
from ..structures.rules import Rules

_SAMPLED_OBJECTS = 8192


def score(dataset: Dataset, rules: Rules, ctx: Any, diagnostics: bool, memory_mb: float) -> Scorecard:
    """With a warning for each thing that the checks find, as a metric gives."""
    card, findings = score_and_check(dataset, rules, ctx, diagnostics, memory_mb)
    for diagnosis in diagnose_dataset(dataset, rules, findings):
        warnings.warn(diagnosis.in_words(), stacklevel=4)
    return card


def score_and_check(
    dataset: Dataset, rules: Rules, ctx: Any, diagnostics: bool, memory_mb: float
) -> tuple[Scorecard, Findings]:
    """For callers that report the findings themselves, with more to say than `score` has."""
    # Imported here, so that importing gpu_map does not import MXNet.
    from ..device.evaluator import Evaluator
    from .batching import batches_for, feed

    evaluator = Evaluator(rules, dataset.class_names, ctx, diagnostics, memory_mb, checks_input=False)
    for batch in progress(batches_for(evaluator, dataset), "Matching"):
        feed(evaluator, dataset, batch, ctx)
    return evaluator.scorecard(), evaluator.flush().findings


def diagnose_dataset(dataset: Dataset, rules: Rules, findings: Findings) -> list[Diagnosis]:
    gts, dets = gt_boxes(dataset), det_boxes(dataset)
    sample = None
    if len(gts.images):
        stop = first_images(gts.images, len(dataset.image_ids), _SAMPLED_OBJECTS)
        dets = dets.take(dets.images < stop)
        sample = new_sample(joined([gts]), dets, dataset.box_formats, dataset.sizes, dataset.other_images)
    return diagnose(findings, rules, sample)


def gt_boxes(dataset: Dataset) -> Boxes:
    values = dataset.objects.values
    return Boxes(dataset.objects.images, values[:, 0].astype(np.int64), values[:, 1:5])


def det_boxes(dataset: Dataset) -> Boxes:
    values = dataset.detections.values
    return Boxes(dataset.detections.images, values[:, 0].astype(np.int64), values[:, 2:6], values[:, 1])


def working_context(ctx: Any) -> Any:
    """The Context that ``ctx`` names, once it is known to exist."""
    from ..device.ops.mxnet_runtime import Context, mx

    if ctx is None:
        return mx.context.current_context()
    if isinstance(ctx, str):
        named = re.fullmatch(r"(cpu|gpu)(?::(\d{1,4})|\((\d{1,4})\))?", ctx.strip().lower())
        if not named:
            raise ValueError(f"ctx must be like 'cpu' or 'gpu:0', got {ctx!r}")
        ctx = Context(named[1], int(named[2] or named[3] or 0))
    if not isinstance(ctx, Context):
        raise TypeError(f"ctx must be an MXNet Context or a string such as 'gpu:0', got {ctx!r}")
    if ctx.device_type == "gpu" and ctx.device_id >= mx.context.num_gpus():
        raise ValueError(f"ctx is {ctx}, but this MXNet sees {mx.context.num_gpus()} GPUs")
    return ctx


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
    defaults = {name: getattr(old, name) for name in options if hasattr(old, name)}
    defaults["area_ranges"] = {name: ends for name, *ends in old.area_ranges}
    if not old.area_ranges:  # VOC's one threshold is no default for COCO's ten
        defaults.update(iou_thresholds=None, max_dets=None, area_ranges=None)
    if (
        "convention" in defaults
        and old.pixel_offset == voc_rules(convention=defaults["convention"]).pixel_offset
    ):
        del defaults["pixel_offset"]  # It followed from the convention, and follows a new one.
    return rules_from_options(old.protocol if protocol is None else protocol, options, defaults)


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
    return int(ranks.max(initial=-1)) + 1 == card.rules.cap


def _require_enough_detections(card: Scorecard, rules: Rules) -> None:
    old = card.rules
    if reached_its_cap(card) and (rules.cap is None or rules.cap > old.max_dets[-1]):
        needed = "every detection" if rules.cap is None else f"up to {rules.cap} detections"
        raise ValueError(
            f"these rules need {needed}, but this result kept only {old.cap} for each image and class, "
            "and some image reached that. Evaluate again with a higher max_dets."
        )


def kept_boxes(card: Scorecard, rules: Rules, question: str) -> Dataset:
    """A result's boxes, to be scored under ``rules``."""
    found, truth, old = card.records.detections, card.records.objects, card.rules
    boxes, object_boxes = diagnostic(found.boxes, question), diagnostic(truth.boxes, question)
    flagged, areas, object_areas = truth.flagged, found.areas, truth.areas
    if flagged is None or areas is None or object_areas is None:
        if old.area_ranges or rules.area_ranges or not old.ignores_flagged:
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
        BoxTable(truth.images, np.column_stack([truth.classes, object_boxes, flagged, object_areas])),
        BoxTable(found.images, np.column_stack([found.classes, found.scores, boxes, areas])),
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
    for table in (dataset.objects, dataset.detections):
        table.values[:, 0] = by_place[np.searchsorted(card.class_ids, table.values[:, 0])]
    return dataset._replace(class_names=names)
