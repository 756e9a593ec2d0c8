"""LVIS's AP, for boxes or masks."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from ..arguments import MAX_CLASS_ID
from ..device.intake.geometry_inputs import mask_batch
from ..device.intake.inputs import row_batch
from ..device.ops.mxnet_runtime import NDArray, metrics
from ..device.ops.transfer import to_host
from ..records import ClassLists
from ..structures.rules import make_rules
from .detailed import DetailedMetric, shards


@metrics.register
class LVISMetric(DetailedMetric):
    """LVIS's AP. The other options are those of `COCOMApMetric`, but for Module's.

    Parameters
    ----------
    frequencies
        ``"r"``, ``"c"`` or ``"f"`` for each class. Without them, APr, APc and APf are NaN.
    iou_type
        ``"bbox"`` or ``"segm"``.
    max_dets
        The cap for each image, across classes; by default 300.
    """

    def __init__(
        self,
        class_names: Sequence[str] | None = None,
        *,
        frequencies: Sequence[str] | None = None,
        iou_type: str = "bbox",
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
        rules.update(frequencies=frequencies, iou_type=iou_type)
        if class_names is not None and frequencies is not None and len(class_names) != len(frequencies):
            raise ValueError(
                f"frequencies must suit the {len(class_names):,} class_names, got {len(frequencies):,}"
            )
        super().__init__(make_rules("lvis", rules), {"class_names": class_names, **rules}, **options)

    def update(
        self,
        labels: Any,
        preds: Any,
        label_masks: Any = None,
        pred_masks: Any = None,
        image_ids: Any = None,
        *,
        negative: Any,
        not_exhaustive: Any,
    ) -> None:
        """Add a batch, as for `COCOMApMetric` or `COCOMaskMetric`. A flagged label is ignored, but no crowd.

        Parameters
        ----------
        image_ids
            For boxes, give them by keyword.
        negative, not_exhaustive
            For each image, a list of class ids: those known to be absent, and those of which not every
            object is labelled. Padding with -1 is allowed. Keep them on the host, like ``image_ids``.
        """
        engine = self._evaluator
        if engine.rules.iou_type != "segm" and label_masks is not None and pred_masks is None:
            raise ValueError(
                "the third argument is label_masks, which must be given for iou_type 'segm' and only then. "
                "Pass image ids by keyword: image_ids=..."
            )
        if (engine.rules.iou_type == "segm") != (pred_masks is not None):
            raise ValueError(
                f"masks must be given for iou_type 'segm' and only then; it is {engine.rules.iou_type!r}"
            )
        if pred_masks is None:
            batches = [
                row_batch(truth, found, engine.rules, engine.ctx)
                for truth, found in shards(labels=labels, preds=preds)
            ]
        else:
            sides = shards(preds=preds, pred_masks=pred_masks, labels=labels, label_masks=label_masks)
            batches = [mask_batch(arrays, engine.budget, engine.ctx) for arrays in sides]
        stops = np.cumsum([0, *(batch.layout.num_images for batch in batches)]).tolist()
        by_kind = (
            _class_ids(negative, "negative", stops[-1]),
            _class_ids(not_exhaustive, "not_exhaustive", stops[-1]),
        )
        lists = list(map(ClassLists, *by_kind))
        engine.add(
            [batch._replace(lists=lists[a:b]) for batch, a, b in zip(batches, stops, stops[1:])], image_ids
        )


def _class_ids(given: Any, argument: str, num_images: int) -> list[np.ndarray]:
    def on_host(value: Any) -> Any:
        return (
            to_host(value) if isinstance(value, NDArray) else list(value) if isinstance(value, set) else value
        )

    try:
        lists = [np.array(on_host(ids), np.float64) for ids in on_host(given)]
    except (TypeError, ValueError):
        lists = []
    if len(lists) != num_images or any(ids.ndim != 1 for ids in lists):
        raise ValueError(f"{argument} must hold a list of class ids for each of the {num_images} images")
    every = np.concatenate([[], *lists])
    odd = every[(every != np.floor(every)) | (every > MAX_CLASS_ID)]
    if len(odd):
        raise ValueError(f"{argument} must hold whole class ids up to {MAX_CLASS_ID:,}, got {odd[0]:g}")
    return [ids[ids >= 0].astype(np.int64) for ids in lists]
