"""COCO's AP from padded rows."""

from __future__ import annotations

from os import PathLike
from typing import Mapping, Sequence

from ..device.budget import DEFAULT_MEMORY_MB
from ..device.ops.mxnet_runtime import Context, metrics
from ..history import History
from ..protocol.coco import coco_rules
from ..structures.boxes import BoxFormat
from .rows import RowMetric


@metrics.register
class COCOMApMetric(RowMetric):
    """COCO's AP for boxes, averaged over the IoU thresholds. ``result().stats`` has the whole summary.

    Parameters
    ----------
    iou_thresholds
        By default 0.50, 0.55, ..., 0.95.
    max_dets
        Caps on the detections of each image and class; by default 1, 10 and 100. AP uses the largest.
    area_ranges
        Names with their (low, high) areas; by default COCO's small, medium and large.
        ``"all"`` is always evaluated.

    The others are as for `MApMetric`. The curves that are drawn and logged are those at IoU 0.5.

    Examples
    --------
    >>> import numpy as np
    >>> metric = COCOMApMetric(["cat"])
    >>> metric.update(np.array([[0, 0, 0, 100, 100]]), np.array([[0, 0.9, 0, 0, 100, 72]]))
    >>> metric.get()
    (['cat', 'mAP'], [0.5, 0.5])
    """

    def __init__(
        self,
        class_names: Sequence[str] | None = None,
        pred_idx: int = 0,
        *,
        iou_thresholds: Sequence[float] | None = None,
        max_dets: Sequence[int] | None = None,
        area_ranges: Mapping[str, tuple[float, float]] | None = None,
        roc_output_path: str | PathLike | None = None,
        tensorboard_path: str | PathLike | None = None,
        num_images: int | None = None,
        ctx: Context | None = None,
        diagnostics: bool = False,
        memory_mb: float = DEFAULT_MEMORY_MB,
        name: str = "mAP",
        output_names: Sequence[str] | None = None,
        label_names: Sequence[str] | None = None,
        history: History | str | PathLike | None = None,
        step: int | None = None,
        box_format: BoxFormat = "xyxy",
        image_ids: Sequence[int] | Sequence[str] | None = None,
    ) -> None:
        options = {
            "class_names": class_names,
            "pred_idx": pred_idx,
            "iou_thresholds": iou_thresholds,
            "max_dets": max_dets,
            "area_ranges": area_ranges,
            "roc_output_path": roc_output_path,
            "tensorboard_path": tensorboard_path,
            "num_images": num_images,
            "ctx": ctx,
            "diagnostics": diagnostics,
            "memory_mb": memory_mb,
            "name": name,
            "output_names": output_names,
            "label_names": label_names,
            "history": history,
            "step": step,
            "box_format": box_format,
            "image_ids": image_ids,
        }
        super().__init__(coco_rules(iou_thresholds, max_dets, area_ranges), options)
