"""One chunk, from its rows on the device to its records on the host."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import records
from ..findings import Findings
from ..protocol import COCORules, Rules
from ..records import Records
from . import coco, voc
from .boxes import Boxes
from .budget import Budget
from .checks import Survey, faults, survey
from .diagnostics import nearest_objects
from .ranking import best_first
from .runtime import NDArray, nd
from .scene import Detections, Objects, Rows, Scene
from .segments import inverse, positions
from .transfer import to_host


@dataclass(frozen=True)
class Matcher:
    """Matches chunks under fixed rules."""

    rules: Rules
    diagnostics: bool
    budget: Budget

    def match(
        self, preds: Rows | None, labels: Rows | None, image_ids: np.ndarray, has_ids: bool, score_dtype: str
    ) -> tuple[Records, Findings]:
        """None stands for no rows. A chunk with a fault gives no records."""
        empty = Records.empty(self.rules, self.diagnostics)
        of_preds, of_labels = survey(preds, labels)
        fault = min([*faults(labels, of_labels, "labels"), *faults(preds, of_preds, "preds")], default=None)
        findings = Findings(of_preds.tally, of_labels.tally, fault)
        if fault is not None:
            return empty, findings

        scene, found, truth = None, empty.detections, empty.objects
        if labels is not None:
            objects = self._objects(labels)
            truth = self._object_records(objects)
        if preds is not None:
            detections, rows = self._detections(preds, of_preds)
            found = self._detection_records(preds, detections, rows, score_dtype)
            if labels is not None:
                classes = max(of_preds.highest_class, of_labels.highest_class) + 1
                scene = Scene(detections, objects, len(image_ids), classes, self.budget)
            if self.diagnostics:
                nearest, overlaps = nearest_objects(scene, self.rules, len(found.scores))
                boxes = to_host(nd.transpose(preds.corners).take(rows))
                boxes[~np.isfinite(boxes).all(axis=1)] = np.nan
                found = found._replace(boxes=boxes, nearest=nearest, overlaps=overlaps)
        matches = empty.matches if scene is None else self._match_records(scene, empty.matches)
        return Records(image_ids, found, truth, matches, has_ids), findings

    def _objects(self, labels: Rows) -> Objects:
        rules = self.rules
        boxes = Boxes(labels.corners, rules.pixel_offset, labels.box_areas)
        if labels.flags is None or (not isinstance(rules, COCORules) and rules.use_difficult):
            excused = nd.zeros_like(labels.classes)
        else:
            excused = labels.flags > 0
        counted = (1 - excused).reshape((-1, 1))  # (G, 1)
        if isinstance(rules, COCORules):
            counted = counted * coco.within_ranges(
                boxes.area if labels.areas is None else labels.areas, rules
            )
        return Objects(labels.images, labels.classes, excused, counted, boxes)

    def _detections(self, preds: Rows, found: Survey) -> tuple[Detections, NDArray]:
        """The detections that take part, and their rows of ``preds`` by rank."""
        boxes = Boxes(preds.corners, self.rules.pixel_offset, preds.box_areas)
        if found.tally.bad_boxes:
            boxes = boxes.blanked(found.finite)
        rows = best_first(preds.classes, preds.scores)
        if isinstance(self.rules, COCORules):
            rows = coco.within_cap(preds, rows, self.rules.max_dets[-1])
        if len(rows) == found.tally.rows:
            return Detections(preds.images, preds.classes, boxes, rows, inverse(rows)), rows
        kept = (column.take(rows) for column in (preds.images, preds.classes, boxes))
        ranks = positions(len(rows), rows.context)
        return Detections._make((*kept, ranks, ranks)), rows

    def _object_records(self, objects: Objects) -> records.Objects:
        return records.Objects(
            to_host(objects.classes, "int32").astype(np.uint16),
            to_host(objects.images, "int32"),
            to_host(objects.counted, "uint8").view(bool),
            to_host(objects.boxes.rows) if self.diagnostics else None,
        )

    def _detection_records(
        self, preds: Rows, detections: Detections, rows: NDArray, score_dtype: str
    ) -> records.Detections:
        scores = to_host(nd.take(preds.scores, rows), score_dtype)
        groups = to_host(preds.image_and_class().take(rows), "int32")
        classes, images = groups.astype(np.uint16), groups >> 16
        if not isinstance(self.rules, COCORules):
            return records.Detections(classes, scores, images, np.ones((len(scores), 1), bool))
        in_range = coco.within_ranges(detections.boxes.area.take(detections.order), self.rules)
        return records.Detections(
            classes, scores, images, to_host(in_range, "uint8").view(bool), _ranks(groups)
        )

    def _match_records(self, scene: Scene, empty: records.Matches) -> records.Matches:
        rules = self.rules
        slabs = coco.match(scene, rules) if isinstance(rules, COCORules) else voc.match(scene, rules)
        parts = [
            records.Matches(
                to_host(detections, "int32"), to_host(objects, "int32"), to_host(outcomes, "uint8")
            )
            for detections, objects, outcomes in slabs
        ]
        matches = records.concatenate([empty, *parts])
        return records.take_rows(matches, np.lexsort((matches.objects, matches.detections)))


def _ranks(groups: np.ndarray) -> np.ndarray:
    """Number the sorted records within each image and class, which saves sending the numbers."""
    order = np.argsort((groups >> 16).astype(np.uint16), kind="stable")  # 16 bits get a radix sort.
    groups = groups.take(order)
    places = np.arange(len(order), dtype=np.int32)
    ranks = np.empty_like(places)
    ranks[order] = places - np.maximum.accumulate(places * (np.diff(groups, prepend=-1) != 0))
    return ranks
