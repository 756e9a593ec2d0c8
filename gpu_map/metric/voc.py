"""PASCAL VOC's mAP from padded rows, with mxnet-ssd's arguments."""

from __future__ import annotations

from os import PathLike
from typing import Sequence

from ..arguments import checked_iou
from ..device.budget import DEFAULT_MEMORY_MB
from ..device.ops.mxnet_runtime import Context, metrics
from ..history import History
from ..structures.boxes import BoxFormat
from ..structures.rules import make_rules
from .rows import RowMetric
from .ssd_hooks import CurveHooks


@metrics.register
class MApMetric(RowMetric, CurveHooks):
    """PASCAL VOC mean average precision: the area under each class's precision envelope.

    Parameters
    ----------
    ovp_thresh
        The IoU that makes a match, in (0, 1].
    use_difficult
        Whether difficult boxes count like any other. Otherwise they are ignored.
    class_names
        With names, `get` gives each class's AP before the mean.
    pred_idx
        Which of the network's outputs holds the detections.
    roc_output_path
        A folder in which `get` draws each class's curve. Needs the extra ``plot``.
    tensorboard_path
        A folder in which `get` logs the APs and curves. Needs the extra ``tensorboard``.
    convention
        ``"ssd"`` for mxnet-ssd's rules, ``"voc"`` for those of the VOC devkit and GluonCV.
    pixel_offset
        What is added to a box's width and height: by default 0 for ``"ssd"`` and 1 for ``"voc"``.
    num_images
        The size of the validation set. Later images, such as Module's padding, are left out.
    image_ids
        The ids of the validation set, in the order in which its images come, for loops that pass none to
        `update`. Later images are left out, as with ``num_images``.
    ctx
        Where NumPy predictions are uploaded; by default the current context.
    diagnostics
        Whether to keep boxes and overlaps across classes, for `Result.errors` and its kin.
    memory_mb
        The working memory allowed on each context.
    history
        A folder, or a `History`, to which each evaluation is added.
    step
        The first step of the history and of TensorBoard; by default the one after their last.
    box_format
        ``"xyxy"``, ``"xywh"``, ``"cxcywh"`` or ``"yxyx"``; or a pair, for the labels and the predictions.

    Examples
    --------
    >>> import numpy as np
    >>> labels = np.array([[0, 10, 10, 50, 50], [0, 60, 60, 90, 90]])
    >>> preds = np.array([[0, 0.9, 11, 10, 51, 50]])
    >>> metric = MApMetric()
    >>> metric.update(labels, preds)
    >>> metric.get()
    ('mAP', 0.5)
    """

    _eleven_point = False

    def __init__(
        self,
        ovp_thresh: float = 0.5,
        use_difficult: bool = False,
        class_names: Sequence[str] | None = None,
        pred_idx: int = 0,
        roc_output_path: str | PathLike | None = None,
        tensorboard_path: str | PathLike | None = None,
        *,
        convention: str = "ssd",
        pixel_offset: int | None = None,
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
            "ovp_thresh": ovp_thresh,
            "use_difficult": use_difficult,
            "class_names": class_names,
            "pred_idx": pred_idx,
            "roc_output_path": roc_output_path,
            "tensorboard_path": tensorboard_path,
            "convention": convention,
            "pixel_offset": pixel_offset,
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
        rules = make_rules(
            "voc07" if self._eleven_point else "voc",
            {
                "iou_threshold": checked_iou(ovp_thresh, "ovp_thresh"),
                "convention": convention,
                "pixel_offset": pixel_offset,
                "use_difficult": use_difficult,
            },
        )
        self.ovp_thresh, self.use_difficult = ovp_thresh, use_difficult
        super().__init__(rules, options)


@metrics.register
class VOC07MApMetric(MApMetric):
    """`MApMetric` with the 11-point AP of VOC2007."""

    _eleven_point = True
