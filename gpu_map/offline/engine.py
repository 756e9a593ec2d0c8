"""A data set on the host, scored by the engine and checked."""

from __future__ import annotations

import re
import sys
from typing import Any

from ..checks.diagnosis import Diagnosis, diagnose
from ..checks.rotation import RowShapes
from ..checks.sample import first_images, joined, new_sample
from ..device.evaluator import Evaluator
from ..device.ops.runtime import HOST, Context, mxnet
from ..evidence import Boxes, Evidence
from ..exceptions import InputWarning, warn
from ..progress import progress
from ..records import ClassLists
from ..scoring.scorecard import Scorecard
from ..structures.dataset import Dataset
from ..structures.rules import Rules
from .batching import batches_for, feed

_SAMPLED_OBJECTS = 8192


def score(dataset: Dataset, rules: Rules, ctx: Any, diagnostics: bool, memory_mb: float) -> Scorecard:
    """With a warning for each thing that the checks find, as a metric gives."""
    card, evidence = score_and_check(dataset, rules, ctx, diagnostics, memory_mb)
    for diagnosis in diagnose_dataset(dataset, rules, evidence):
        warn(diagnosis.in_words(), InputWarning)
    return card


def score_and_check(
    dataset: Dataset, rules: Rules, ctx: Any, diagnostics: bool, memory_mb: float
) -> tuple[Scorecard, Evidence]:
    """For callers that report the evidence themselves, with more to say than `score` has."""
    evaluator = Evaluator(rules, dataset.class_names, ctx, diagnostics, memory_mb, checks_input=False)
    for batch in progress(batches_for(evaluator, dataset), "Matching"):
        feed(evaluator, dataset, batch)
    return evaluator.scorecard(), evaluator.flush().evidence


def with_class_lists(dataset: Dataset, rules: Rules) -> Dataset:
    """With empty lists, and a warning, if the rules ask for lists of classes and the data set has none."""
    if not rules.needs_class_lists or len(dataset.class_lists) == len(dataset.image_ids):
        return dataset
    warn(rules.warning_without_class_lists, InputWarning)
    return dataset._replace(class_lists=[ClassLists()] * len(dataset.image_ids))


def diagnose_dataset(dataset: Dataset, rules: Rules, evidence: Evidence) -> list[Diagnosis]:
    gts, dets = gt_boxes(dataset), det_boxes(dataset)
    sample = None
    if len(gts.images):
        stop = first_images(gts.images, len(dataset.image_ids), _SAMPLED_OBJECTS)
        dets = dets.take(dets.images < stop)
        sample = new_sample(joined([gts]), dets, dataset.box_formats, dataset.sizes, dataset.other_images)
    shapes = None if dataset.box_formats is None else RowShapes(dataset.row_widths, dataset.box_formats)
    diagnoses = diagnose(evidence, rules, sample, shapes)
    if rules.kind.overlap_uses_area or (rules.kind.is_box and not dataset.gts.box_areas.any()):
        # Reading has warned of these, and leaving the areas out would not help.
        return [diagnosis for diagnosis in diagnoses if diagnosis.kind != "areas"]
    return diagnoses


def gt_boxes(dataset: Dataset) -> Boxes:
    return Boxes(dataset.gts.images, dataset.gts.classes, dataset.gts.boxes)


def det_boxes(dataset: Dataset) -> Boxes:
    return Boxes(dataset.dets.images, dataset.dets.classes, dataset.dets.boxes, dataset.dets.scores)


def working_context(ctx: Any) -> Context:
    """Where to match a data set: on the context that ``ctx`` names, once it is known to exist.

    For None, that is MXNet's current context if it is a GPU, and otherwise `HOST`, which needs no MXNet.
    """
    if ctx is None and sys.modules.get("mxnet") is not None:
        current = mxnet().current_context()
        return current if current.device_type == "gpu" else HOST
    if ctx is None or ctx is HOST:
        return HOST
    if isinstance(ctx, str):
        named = re.fullmatch(r"(cpu|gpu)(?::(\d{1,4})|\((\d{1,4})\))?", ctx.strip().lower())
        if not named:
            raise ValueError(f"ctx must be like 'cpu' or 'gpu:0', got {ctx!r}")
        ctx = mxnet().Context(named[1], int(named[2] or named[3] or 0))
    if not isinstance(ctx, mxnet().Context):
        raise TypeError(f"ctx must be an MXNet Context or a string such as 'gpu:0', got {ctx!r}")
    if ctx.device_type == "gpu":
        num_gpus = mxnet().mx.context.num_gpus()
        if ctx.device_id >= num_gpus:
            raise ValueError(f"ctx is {ctx}, but this MXNet sees {num_gpus} GPUs")
    return ctx
