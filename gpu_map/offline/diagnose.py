"""Mix-ups in boxes that are all at hand, so that the other reading can be scored too."""

from __future__ import annotations

import warnings
from typing import Any, Callable, Iterator

import numpy as np

from ..arguments import MAX_CLASS_ID, MAX_COORDINATE
from ..findings import Boxes, Findings
from ..input_checks.diagnosis import Diagnosis
from ..input_checks.readings import Reading, unchanged
from ..scoring.scorecard import Scorecard
from ..structures.dataset import BoxTable, Dataset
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
        if card.rules.iou_type == "segm" and diagnosis.reading.options.keys() != {"class_map"}:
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
        gt_values = _with_boxes(dataset.objects.values, old_gts, gts, first_corner=1)
        det_values = _with_boxes(dataset.detections.values, old_dets, dets, first_corner=2)
    det_values[:, 1] = dets.scores
    # An area that was not stored follows its box.
    stored_areas, box_areas = dataset.objects.values[:, 6:8].T
    follows = (stored_areas == box_areas) | (stored_areas < 0)
    gt_values[follows, 6] = gt_values[follows, 7]

    def table(old: BoxTable, boxes: Boxes, values: np.ndarray) -> BoxTable:
        has_image = (boxes.images >= 0) & (boxes.images < len(dataset.image_ids))
        return BoxTable(boxes.images, values, old.details).take(has_image & (boxes.classes <= MAX_CLASS_ID))

    return dataset._replace(
        objects=table(dataset.objects, gts, gt_values),
        detections=table(dataset.detections, dets, det_values),
    )


def _with_boxes(values: np.ndarray, old: Boxes, new: Boxes, first_corner: int) -> np.ndarray:
    """A copy of a table's rows, which end in w * h."""
    values = values.copy()
    values[:, 0] = new.classes
    corners = new.corners.clip(-MAX_COORDINATE, MAX_COORDINATE)
    values[:, first_corner : first_corner + 4] = corners
    if new.corners is not old.corners:
        values[:, -1] = (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    return values
