"""COCO's AP for masks."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ..device.intake.geometry_inputs import mask_batch
from ..device.ops.mxnet_runtime import metrics
from ..structures.rules import make_rules
from .detailed import DetailedMetric, shards


@metrics.register
class COCOMaskMetric(DetailedMetric):
    """COCO's AP for masks. The options are those of `COCOMApMetric`, but for Module's.

    Examples
    --------
    >>> import numpy as np
    >>> truth, found = np.zeros((2, 1, 100, 100))
    >>> truth[0, :50], found[0, :36] = 1, 0.8
    >>> metric = COCOMaskMetric()
    >>> metric.update(np.array([[0]]), np.array([[0, 0.9]]), truth, found)
    >>> metric.get()
    ('mAP', 0.5)
    """

    def __init__(
        self,
        class_names: Sequence[str] | None = None,
        *,
        iou_thresholds: Sequence[float] | None = None,
        max_dets: Sequence[int] | int | None = None,
        area_ranges: Mapping[str, tuple[float, float]] | None = None,
        **options: Any,
    ) -> None:
        rules: dict[str, Any] = {
            "iou_thresholds": iou_thresholds,
            "max_dets": max_dets,
            "area_ranges": area_ranges,
        }
        super().__init__(
            make_rules("coco", {**rules, "iou_type": "segm"}),
            {"class_names": class_names, **rules},
            **options,
        )

    def update(
        self, labels: Any, preds: Any, label_masks: Any, pred_masks: Any, image_ids: Any = None
    ) -> None:
        """Add a batch. This waits for the masks, and keeps only their runs of pixels until they are matched.

        Each argument is an array, or a list with one for each device.

        Parameters
        ----------
        labels : (B, M, 1 to 3), or (B, M, 5 or more)
            Rows of id, then optionally crowd and area; or those of `COCOMApMetric`. A negative id is padding.
        preds : (B, N, 2), or (B, N, 6 or more)
            Rows of id and score. If a box follows, it decides the detection's size, as in pycocotools.
        label_masks, pred_masks : (B, M, H, W) and (B, N, H, W)
            A pixel is set if it is above 0.5.
        """
        sides = shards(preds=preds, pred_masks=pred_masks, labels=labels, label_masks=label_masks)
        engine = self._evaluator
        engine.add([mask_batch(arrays, engine.budget, engine.ctx) for arrays in sides], image_ids)
