"""Instance masks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Sequence

import numpy as np

from ..arguments import MAX_CLASS_ID, shown
from ..device.evaluator import Evaluator
from ..device.intake.geometry_inputs import geometry_batch
from ..device.intake.inputs import Batch
from ..device.intake.mask_inputs import MASK_ARGUMENTS, mask_batch
from ..device.ops.runtime import mxnet
from ..device.similarity.base import Similarity
from ..device.similarity.masks import MaskIoU
from ..protocol.coco import COCORules
from ..readers.annotations import Annotations
from ..readers.formats.coco_entries import Entries
from ..readers.joining.images import Images
from ..readers.shapes import checked_masks
from ..structures import rle
from ..structures.dataset import BoxTable, Dataset, PaddedRows
from ..structures.kind import Kind, Words
from ..structures.rle_reading import DamagedMask
from ..structures.rules import Rules
from .mask_checks import checked_against_boxes


@dataclass(frozen=True)
class Masks(Kind):
    """The engine holds masks in RLE: a row of `MaskStats` each, and their runs as the ragged arrays."""

    name = "segm"
    words = Words(overlap="mask IoU", noun="mask", plural="masks", empty="an empty mask")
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
        return mask_batch(
            labels, preds, label_masks, pred_masks, evaluator.budget, evaluator.ctx, evaluator.wants_samples
        )

    def batch_of_dataset(self, dataset: Dataset, rows: PaddedRows, evaluator: Evaluator) -> Batch:
        """A mask that can meet no other gets no pixels, which spares the engine its runs."""
        gts, dets = dataset.gts, dataset.dets
        gt_rows, det_rows = rows.gts[rows.gts >= 0], rows.dets[rows.dets >= 0]
        if not evaluator.has_diagnostics:  # Those look across classes.
            gt_keys, det_keys = _image_and_class(gts, gt_rows), _image_and_class(dets, det_rows)
            gt_rows, det_rows = gt_rows[np.isin(gt_keys, det_keys)], det_rows[np.isin(det_keys, gt_keys)]
        gt_stats, gt_runs = _stats_and_runs(dataset, gts, rows.gts, gt_rows)
        det_stats, det_runs = _stats_and_runs(dataset, dets, rows.dets, det_rows)
        arrays = dets.padded(rows.dets), det_stats, gts.padded(rows.gts), gt_stats
        ctx = evaluator.ctx or mxnet().current_context()
        return geometry_batch(arrays, MASK_ARGUMENTS, ctx, carried_areas=True, ragged=(det_runs, gt_runs))

    def read_coco(self, entries: Entries, is_ground_truth: bool) -> list[Any]:
        return entries.column("segmentation", f", which iou_type {self.name!r} needs")

    def completed(
        self, gts: Annotations, dets: Annotations, images: Images
    ) -> tuple[Annotations, Annotations]:
        sizes = [image.size for image in images.details]
        return _as_rle(gts, images.of_objects, sizes), _as_rle(dets, images.of_detections, sizes)


def _as_rle(annotations: Annotations, images: np.ndarray, sizes: list[Any]) -> Annotations:
    """An image of unknown size takes that of its first mask, in ``sizes``."""
    listed = checked_masks(
        annotations.geometry, images.tolist(), sizes, lambda row, cause: annotations.fail(row, "mask", cause)
    )
    corners, pixels = rle.corners_and_pixels(listed)  # (n, 4), (n,)
    annotations = checked_against_boxes(annotations, listed, corners, pixels)
    masks = np.empty(len(listed), object)
    masks[:] = listed
    annotations = replace(annotations, geometry=masks)
    if annotations.areas is not None:
        annotations = replace(
            annotations, areas=np.where(np.isnan(annotations.areas), pixels, annotations.areas)
        )
    if annotations.has_boxes:
        return annotations
    boxes = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    return replace(annotations, boxes=boxes, own_sizes=pixels)


def _image_and_class(table: BoxTable, rows: np.ndarray) -> np.ndarray:
    return table.images[rows] * (MAX_CLASS_ID + 1) + table.classes[rows]


def _stats_and_runs(
    dataset: Dataset, table: BoxTable, rows: np.ndarray, wanted_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(B, n, 7) and (R, 2), as `device.similarity.rle` gives them. Other rows get no pixels."""
    stats = np.zeros((*rows.shape, rle.STATS_WIDTH))
    stats[rows >= 0, :4] = table.boxes[rows[rows >= 0]]
    masks = np.asarray(table.geometry)[wanted_rows].tolist()
    if table is dataset.dets:  # A metric holds these for the whole epoch, and needs their runs only now.
        masks = [mask if "run_bounds" in mask else dict(mask) for mask in masks]
    try:
        rle.add_run_bounds(masks)
    except DamagedMask as damaged:
        source = dataset.sources[0 if table is dataset.gts else 1]
        image_id = shown(dataset.image_ids.item(table.images[wanted_rows[damaged.index]]))
        raise ValueError(
            f"{source}: a mask of image {image_id} is damaged: its run lengths do not fit its size"
        ) from None
    stats[np.isin(rows, wanted_rows)], runs = rle.stats_and_runs(
        [(mask["run_bounds"], mask["size"][0]) for mask in masks]
    )
    return stats, runs
