"""Upright boxes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Sequence

from ..device.evaluator import Evaluator
from ..device.intake.inputs import Batch, row_batch
from ..device.similarity.base import Similarity
from ..device.similarity.boxes import BoxIoU
from ..structures.dataset import Dataset, PaddedRows
from ..structures.kind import Kind, Words
from ..structures.rules import Rules


@dataclass(frozen=True)
class Boxes(Kind):
    name = "bbox"
    words = Words(overlap="IoU", noun="box", plural="boxes", empty="a box with no area")
    is_box = True

    def similarity(self, rules: Rules) -> Similarity:
        return BoxIoU(rules)

    def batch(self, labels: Any, preds: Any, geometry: Sequence[Any], evaluator: Evaluator) -> Batch:
        return row_batch(labels, preds, evaluator.rules, evaluator.ctx)

    def batch_of_dataset(self, dataset: Dataset, rows: PaddedRows, evaluator: Evaluator) -> Batch:
        needs_areas = evaluator.has_diagnostics or bool(evaluator.rules.area_ranges)
        labels, preds = dataset.gts.padded(rows.gts), dataset.dets.padded(rows.dets)
        return row_batch(labels, preds, evaluator.rules, evaluator.ctx, carried_areas=needs_areas)
