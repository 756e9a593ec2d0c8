"""Mix-ups in boxes that are all at hand, so that the other reading can be scored too."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, Callable, Iterator

import numpy as np

from ..arguments import MAX_CLASS_ID, MAX_COORDINATE
from ..findings import Boxes, Findings
from ..input_checks.diagnosis import Diagnosis
from ..input_checks.readings import Reading, unchanged
from ..scoring.scorecard import Scorecard
from ..structures.dataset import Dataset, Table
from ..structures.rules import Rules
from .engine import det_boxes, diagnose_dataset, gt_boxes, score_and_check

Scorer = Callable[[Dataset, Rules], Scorecard]


def quiet_scorer(ctx: Any, memory_mb: float) -> Scorer:
    """For boxes that have been scored once, and have had their warnings."""

    def scorer(dataset: Dataset, rules: Rules) -> Scorecard:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return score_and_check(dataset, rules, ctx, False, memory_mb)[0]

    return scorer


def mixups(
    dataset: Dataset, card: Scorecard, findings: Findings, scorer: Scorer
) -> Iterator[tuple[Diagnosis, float | None]]:
    """Each with the mAP under its reading, where there is one."""
    for diagnosis in diagnose_dataset(dataset, card.rules, findings):
        reading = diagnosis.reading
        if card.rules.kind.is_tied_to_image and diagnosis.reading.options.keys() != {"class_map"}:
            reading = reading._replace(found=None)  # Masks do not fit other images.
        yield (
            diagnosis,
            None if reading.found is None else scorer(_reread(dataset, reading), card.rules).mean_ap,
        )


def in_words(diagnosis: Diagnosis, figure: float | None, as_read: float) -> str:
    figures = "" if figure is None else f"Corrected, the detections score {figure:.4f}, not {as_read:.4f}."
    return diagnosis.in_words(figures, of_files=True)


def _reread(dataset: Dataset, reading: Reading) -> Dataset:
    with np.errstate(all="ignore"):
        old_gts, old_dets = gt_boxes(dataset), det_boxes(dataset)
        gts, dets = reading.truth(old_gts), (reading.found or unchanged)(old_dets)
        gt_table = _with_boxes(dataset.gts, old_gts, gts)
        det_table = _with_boxes(dataset.dets, old_dets, dets)
    # An area that was not stored follows its box.
    stored_areas = dataset.gts.stored_areas
    follows = (stored_areas == dataset.gts.box_areas) | (stored_areas < 0)
    gt_table = replace(gt_table, stored_areas=np.where(follows, gt_table.box_areas, stored_areas))
    det_table = replace(det_table, scores=np.asarray(dets.scores))

    def usable(table: Table) -> Table:
        has_image = (table.images >= 0) & (table.images < len(dataset.image_ids))
        return table.take(has_image & (table.classes <= MAX_CLASS_ID))

    return dataset._replace(gts=usable(gt_table), dets=usable(det_table))


def _with_boxes(table: Table, old: Boxes, new: Boxes) -> Table:
    boxes = new.corners.clip(-MAX_COORDINATE, MAX_COORDINATE)
    areas = table.box_areas if new.corners is old.corners else (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return replace(table, images=new.images, classes=new.classes, boxes=boxes, box_areas=areas)
