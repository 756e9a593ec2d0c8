"""Input checks on a whole data set, where the corrected input can be scored too."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, Callable, Iterator, NamedTuple

import numpy as np

from ..arguments import MAX_CLASS_ID, MAX_COORDINATE
from ..checks.hypotheses import Hypothesis, unchanged
from ..evidence import Boxes, Evidence
from ..scoring.scorecard import Scorecard
from ..structures.dataset import Dataset, SomeTable
from ..structures.rules import Rules
from .engine import det_boxes, diagnose_dataset, gt_boxes, score_and_check

Scorer = Callable[[Dataset, Rules], Scorecard]


class ScoredDiagnosis(NamedTuple):
    message: str
    corrected_map: float | None  # None where no correction is known


def quiet_scorer(ctx: Any, memory_mb: float) -> Scorer:
    """A scorer without warnings, for boxes that have been scored once and have had theirs."""

    def scorer(dataset: Dataset, rules: Rules) -> Scorecard:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return score_and_check(dataset, rules, ctx, False, memory_mb)[0]

    return scorer


def scored_diagnoses(
    dataset: Dataset, card: Scorecard, evidence: Evidence, scorer: Scorer
) -> Iterator[ScoredDiagnosis]:
    """What looks misread in a data set that gave ``card``, each with the mAP once it is corrected."""
    for diagnosis in diagnose_dataset(dataset, card.rules, evidence):
        hypothesis = diagnosis.hypothesis
        # A mask does not fit another image, so only its class can be corrected.
        can_correct = not card.rules.kind.is_tied_to_image or hypothesis.options.keys() == {"class_map"}
        if hypothesis.correct_dets is None or not can_correct:
            yield ScoredDiagnosis(diagnosis.in_words(of_files=True), None)
            continue
        corrected_map = scorer(_corrected(dataset, hypothesis), card.rules).mean_ap
        gain = f"Corrected, the detections score {corrected_map:.4f}, not {card.mean_ap:.4f}."
        yield ScoredDiagnosis(diagnosis.in_words(gain, of_files=True), corrected_map)


def _corrected(dataset: Dataset, hypothesis: Hypothesis) -> Dataset:
    old_gts = gt_boxes(dataset)
    old_dets = det_boxes(dataset)
    with np.errstate(all="ignore"):
        gts = hypothesis.correct_gts(old_gts)
        dets = (hypothesis.correct_dets or unchanged)(old_dets)
        gt_table = _with_boxes(dataset.gts, old_gts, gts)
        det_table = _with_boxes(dataset.dets, old_dets, dets)
    # An area that was not stored follows its box.
    stored_areas = dataset.gts.stored_areas
    follows = (stored_areas == dataset.gts.box_areas) | (stored_areas < 0)
    gt_table = replace(gt_table, stored_areas=np.where(follows, gt_table.box_areas, stored_areas))
    det_table = replace(det_table, scores=np.asarray(dets.scores))

    def usable(table: SomeTable) -> SomeTable:
        has_image = (table.images >= 0) & (table.images < len(dataset.image_ids))
        return table.take(has_image & (table.classes <= MAX_CLASS_ID))

    return dataset._replace(gts=usable(gt_table), dets=usable(det_table))


def _with_boxes(table: SomeTable, old: Boxes, new: Boxes) -> SomeTable:
    boxes = new.corners.clip(-MAX_COORDINATE, MAX_COORDINATE)
    areas = table.box_areas if new.corners is old.corners else (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return replace(table, images=new.images, classes=new.classes, boxes=boxes, box_areas=areas)
