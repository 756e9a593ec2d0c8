"""COCO's AP for keypoints."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ..device.intake.geometry_inputs import keypoint_batch
from ..device.ops.mxnet_runtime import metrics
from ..structures.rules import make_rules
from .detailed import DetailedMetric, shards


@metrics.register
class COCOKeypointMetric(DetailedMetric):
    """COCO's AP for keypoints, by OKS. The other options are those of `COCOMApMetric`, but for Module's.

    Parameters
    ----------
    sigmas
        How far each point may stray, which also gives their number; by default COCO's 17.
    max_dets, area_ranges
        By default 20, and COCO's medium and large.
    """

    def __init__(
        self,
        class_names: Sequence[str] | None = None,
        *,
        sigmas: Sequence[float] | None = None,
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
        rules["sigmas"] = sigmas
        super().__init__(
            make_rules("coco", {**rules, "iou_type": "keypoints"}),
            {"class_names": class_names, **rules},
            **options,
        )

    def update(
        self, labels: Any, preds: Any, label_points: Any, pred_points: Any, image_ids: Any = None
    ) -> None:
        """Add a batch, without waiting for it. Each argument is an array, or a list with one for each device.

        Parameters
        ----------
        labels : (B, M, 5 or more)
            The rows of `COCOMApMetric`. The area, or else the box's, sets the scale of OKS.
        preds : (B, N, 2), or (B, N, 6 or more)
            Rows of id and score. If a box follows, it decides the detection's size, as in pycocotools.
        label_points : (B, M, K, 3)
            x, y, and a flag that is above 0 for a labelled point.
        pred_points : (B, N, K, 2 or 3)
        """
        sides = shards(preds=preds, pred_points=pred_points, labels=labels, label_points=label_points)
        engine = self._evaluator
        count = len(engine.rules.sigmas or ())
        engine.add([keypoint_batch(arrays, count, engine.ctx) for arrays in sides], image_ids)
