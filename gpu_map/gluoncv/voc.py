"""GluonCV's PASCAL VOC metrics."""

from __future__ import annotations

from os import PathLike
from typing import Any, Sequence

import numpy as np

from ..arguments import checked_iou
from ..device.budget import DEFAULT_MEMORY_MB
from ..device.intake.inputs import column_batches
from ..device.ops.mxnet_runtime import Context
from ..history import History
from ..metric.ssd_hooks import CurveHooks
from ..structures.boxes import BoxFormat
from ..structures.rules import make_rules
from .registry import registered


@registered
class VOCMApMetric(CurveHooks):
    """All-point PASCAL VOC mAP under the devkit's convention.

    The keyword-only arguments, which GluonCV's class lacks, are as for `gpu_map.MApMetric`.
    """

    _eleven_point = False

    def __init__(
        self,
        iou_thresh: float = 0.5,
        class_names: Sequence[str] | None = None,
        *,
        pixel_offset: int | None = None,
        ctx: Context | None = None,
        diagnostics: bool = False,
        memory_mb: float = DEFAULT_MEMORY_MB,
        name: str | None = None,
        roc_output_path: str | PathLike | None = None,
        tensorboard_path: str | PathLike | None = None,
        history: History | str | PathLike | None = None,
        step: int | None = None,
        box_format: BoxFormat = "xyxy",
        image_ids: Sequence[int] | Sequence[str] | None = None,
    ) -> None:
        options = {
            "iou_thresh": iou_thresh,
            "class_names": class_names,
            "pixel_offset": pixel_offset,
            "ctx": ctx,
            "diagnostics": diagnostics,
            "memory_mb": memory_mb,
            "name": name,
            "roc_output_path": roc_output_path,
            "tensorboard_path": tensorboard_path,
            "history": history,
            "step": step,
            "box_format": box_format,
            "image_ids": image_ids,
        }
        rules = make_rules(
            "voc07" if self._eleven_point else "voc",
            {"iou_threshold": checked_iou(iou_thresh, "iou_thresh"), "pixel_offset": pixel_offset},
        )
        self.iou_thresh, self.class_names = iou_thresh, class_names
        super().__init__(rules, class_names, options, name or ("VOCMeanAP" if class_names is None else "mAP"))

    def update(
        self,
        pred_bboxes: Any,
        pred_labels: Any,
        pred_scores: Any,
        gt_bboxes: Any,
        gt_labels: Any,
        gt_difficults: Any = None,
        *,
        image_ids: Any = None,
    ) -> None:
        """Add a batch. Each argument is an array, or a list with one for each device.

        Parameters
        ----------
        pred_bboxes : (B, N, 4)
        pred_labels, pred_scores : (B, N) or (B, N, 1)
        gt_bboxes : (B, M, 4)
        gt_labels, gt_difficults : (B, M) or (B, M, 1)
            A negative label marks padding.
        image_ids : B integers or B strings, optional
        """
        preds, labels = (pred_labels, pred_bboxes, pred_scores), (gt_labels, gt_bboxes, gt_difficults)
        self._evaluator.add(column_batches(preds, labels, self._evaluator.ctx), image_ids)

    def _values(self, window: bool) -> list[Any]:
        """NumPy floats, as GluonCV gives."""
        return [np.float64(value) for value in super()._values(window)]


@registered
class VOC07MApMetric(VOCMApMetric):
    """`VOCMApMetric` with the 11-point AP of VOC2007."""

    _eleven_point = True
