"""Instance masks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Sequence

import numpy as np

from ..arguments import MAX_CLASS_ID, shown
from ..device.evaluator import Evaluator
from ..device.intake.geometry_inputs import mask_batch, outline_batch
from ..device.intake.inputs import Batch
from ..device.similarity.base import Similarity
from ..device.similarity.masks import MaskIoU
from ..protocol.coco import COCORules
from ..readers.annotations import Annotations
from ..readers.formats.coco_entries import Entries
from ..readers.joining.images import Images
from ..structures import rle
from ..structures.dataset import BoxTable, Dataset, PaddedRows
from ..structures.kind import Kind, Words
from ..structures.rules import Rules


@dataclass(frozen=True)
class Masks(Kind):
    name = "segm"
    words = Words(overlap="mask IoU", noun="mask", plural="masks")
    geometry_arguments = ("label_masks", "pred_masks")
    default_protocol = "coco"
    is_tied_to_image = True
    gts_need_boxes = False

    def applied_to(self, rules: Rules) -> Rules:
        if not isinstance(rules, COCORules):
            raise ValueError(
                f"protocol {rules.protocol!r} does not take iou_type 'segm'; 'coco' and 'lvis' do"
            )
        return super().applied_to(rules)

    def similarity(self, rules: Rules) -> Similarity:
        return MaskIoU(rules)

    def batch(self, labels: Any, preds: Any, geometry: Sequence[Any], evaluator: Evaluator) -> Batch:
        label_masks, pred_masks = geometry
        return mask_batch((preds, pred_masks, labels, label_masks), evaluator.budget, evaluator.ctx)

    def batch_of_dataset(self, dataset: Dataset, rows: PaddedRows, evaluator: Evaluator) -> Batch:
        """Decoding is slow, so a mask that can meet no other gets no pixels."""
        gts, dets = dataset.gts, dataset.dets
        gt_rows, det_rows = rows.gts[rows.gts >= 0], rows.dets[rows.dets >= 0]
        if not evaluator.has_diagnostics:  # Those look across classes.
            gt_keys, det_keys = _image_and_class(gts, gt_rows), _image_and_class(dets, det_rows)
            gt_rows, det_rows = gt_rows[np.isin(gt_keys, det_keys)], det_rows[np.isin(det_keys, gt_keys)]
        gt_stats, gt_runs = _stats_and_runs(dataset, gts, rows.gts, gt_rows)
        det_stats, det_runs = _stats_and_runs(dataset, dets, rows.dets, det_rows)
        arrays = dets.padded(rows.dets), det_stats, gts.padded(rows.gts), gt_stats
        return outline_batch(arrays, (det_runs, gt_runs), evaluator.ctx, carried_areas=True)

    def read_coco(self, entries: Entries, is_ground_truth: bool) -> list[Any]:
        return entries.column("segmentation", f", which iou_type {self.name!r} needs")

    def completed(
        self, gts: Annotations, dets: Annotations, images: Images
    ) -> tuple[Annotations, Annotations]:
        sizes = [image.size for image in images.details]
        return _as_rle(gts, images.of_objects, sizes), _as_rle(dets, images.of_detections, sizes)


def _as_rle(annotations: Annotations, images: np.ndarray, sizes: list[Any]) -> Annotations:
    """An image of unknown size takes that of its first mask, in ``sizes``."""
    coco, masks = rle.pycocotools(), np.empty(len(images), object)
    for row, (image, segmentation) in enumerate(zip(images.tolist(), annotations.geometry)):
        try:
            masks[row] = rle.encoded(segmentation, sizes[image])
        except ValueError as error:
            annotations.fail(row, "mask", str(error))
        sizes[image] = tuple(masks[row]["size"][::-1])
    annotations = replace(annotations, geometry=masks)
    if annotations.areas is not None:
        lacking = np.flatnonzero(np.isnan(annotations.areas))
        annotations.areas[lacking] = [coco.area(mask) for mask in masks[lacking]]
    if annotations.has_boxes:
        return annotations
    boxes = np.array([coco.toBbox(mask) for mask in masks]).reshape(-1, 4)
    return replace(annotations, boxes=boxes, own_sizes=np.array([coco.area(mask) for mask in masks], float))


def _image_and_class(table: BoxTable, rows: np.ndarray) -> np.ndarray:
    return table.images[rows] * (MAX_CLASS_ID + 1) + table.classes[rows]


def _stats_and_runs(
    dataset: Dataset, table: BoxTable, rows: np.ndarray, wanted_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(B, n, 7) and (R, 2), as `device.similarity.rle` gives them. Other rows get no pixels."""
    stats = np.zeros((*rows.shape, 7))
    stats[rows >= 0, :4] = table.boxes[rows[rows >= 0]]
    masks = [_decoded(dataset, table, row) for row in wanted_rows.tolist()]
    stats[np.isin(rows, wanted_rows)], runs = rle.stats_and_runs(masks)
    return stats, runs


def _decoded(dataset: Dataset, table: Any, row: int) -> tuple[np.ndarray, int]:
    """Where a mask's runs start and stop, and its height."""
    mask, is_ground_truth = table.geometry[row], table is dataset.gts
    try:
        edges = mask["edges"] if "edges" in mask else rle.decoded_edges(mask)
    except ValueError as error:
        source = dataset.sources[0 if is_ground_truth else 1]
        image_id = shown(dataset.image_ids.item(table.images[row]))
        raise ValueError(f"{source}: a mask of image {image_id} is damaged: {error}") from None
    if is_ground_truth:  # The next epoch needs it again.
        mask["edges"] = edges
    return edges, mask["size"][0]
