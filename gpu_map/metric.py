"""Metrics that take labels and predictions as padded rows, as mxnet-ssd's do."""

from __future__ import annotations

from os import PathLike
from typing import Any, Mapping, Sequence

import numpy as np

from .base import DetectionMetric, VOCMetric, arguments, warning_on_failure
from .device.budget import DEFAULT_MEMORY_MB
from .device.evaluator import Evaluator
from .device.inputs import row_batch
from .device.runtime import Context, metrics
from .protocol import Rules, checked_class_names, coco_rules, voc_rules, whole_number
from .report.roc import RocWriter
from .report.tensorboard import TensorBoardLog
from .scoring.matching import Matching
from .scoring.scorecard import Scorecard


class RowMetric(DetectionMetric):
    """The input and the outputs that `MApMetric` and `COCOMApMetric` share."""

    def __init__(self, rules: Rules, options: dict[str, Any]) -> None:
        """``options`` are all the arguments of the public constructor."""
        self.class_names = options["class_names"]
        self.pred_idx = whole_number(options["pred_idx"], "pred_idx", least=None)
        limit = options["num_images"]
        evaluator = Evaluator(
            rules,
            checked_class_names(self.class_names),
            options["ctx"],
            options["diagnostics"],
            options["memory_mb"],
            num_images=None if limit is None else whole_number(limit, "num_images", least=1),
        )
        self.roc_output_path, self.tensorboard_path = options["roc_output_path"], options["tensorboard_path"]
        if self.roc_output_path is not None:
            RocWriter(self.roc_output_path)  # Fails now, not after an epoch.
        self._log = None if self.tensorboard_path is None else TensorBoardLog(self.tensorboard_path)
        self._step, self._logged = 0, False
        self._drawing: Scorecard | None = None
        super().__init__(evaluator, options, options["name"], options["output_names"], options["label_names"])

    def update(self, labels: Any, preds: Any, image_ids: Any = None) -> None:
        """Add a batch. This queues a copy on the predictions' device, and does not wait for it.

        Parameters
        ----------
        labels : (B, M, 5 or more), or a list of one
            Rows of id, x1, y1, x2, y2, then difficult for VOC, or crowd and area for COCO.
            A negative id marks padding. A longer list holds one array for each device.
        preds : (B, N, 6 or more), or a list that ``pred_idx`` indexes
            Rows of id, score, x1, y1, x2, y2. With several labels, one array or tuple for each.
        image_ids : B integers or B strings, optional
            They order equal scores, and make a repeated image count once.
        """
        rules, ctx = self._evaluator.rules, self._evaluator.ctx
        batches = [row_batch(truth, found, rules, ctx) for truth, found in self._shards(labels, preds)]
        self._evaluator.add(batches, image_ids)

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """Add the first label and the output at ``pred_idx``, as Module passes them."""
        labels = _select(label, self.label_names, "label_names")
        self.update(labels[:1], _select(pred, self.output_names, "output_names"))

    def reset(self) -> None:
        """Forget everything. TensorBoard's step advances if anything was logged."""
        super().reset()
        self._step, self._logged = self._step + self._logged, False

    def save_roc_graph(
        self, recall: Any = None, prec: Any = None, classkey: int = 1, path: Any = None, ap: Any = None
    ) -> None:
        """Write ``roc_<class>.png`` into ``path`` for the class with id ``classkey``."""
        names = self._evaluator.class_names or ()
        key = names[classkey] if 0 <= classkey < len(names) else int(classkey)
        keys = (*names, key) if self._drawing is None else (*self._drawing.keys, key)
        writer = RocWriter(self.roc_output_path if path is None else path, "path")
        writer.write(tuple(dict.fromkeys(keys)), key, recall, prec, np.nan if ap is None else ap)

    def _shards(self, labels: Any, preds: Any) -> list[tuple[Any, Any]]:
        labels = labels if _is_list(labels) else [labels]
        if len(labels) == 1:
            is_one_shard = _is_list(preds) and len(preds) == 1 and _is_list(preds[0])
            preds = preds if is_one_shard else [preds]
        elif not labels or not _is_list(preds) or len(preds) != len(labels):
            came = f"{len(preds)} preds" if _is_list(preds) else "one array of preds"
            raise ValueError(
                "labels must hold one array, or one for each device with as many preds; "
                f"got {len(labels)} labels and {came}"
            )
        return [(truth, self._detections(outputs)) for truth, outputs in zip(labels, preds)]

    def _detections(self, outputs: Any) -> Any:
        if not _is_list(outputs):
            return outputs
        if not -len(outputs) <= self.pred_idx < len(outputs):
            raise ValueError(f"pred_idx is {self.pred_idx}, but preds holds {len(outputs)} outputs")
        return outputs[self.pred_idx]

    def _publish(self, card: Scorecard, aps: np.ndarray, mean: float) -> None:
        matching = Matching.select(card)
        if self.roc_output_path is not None:
            with warning_on_failure(f"the curves to {self.roc_output_path}"):
                self._draw_curves(matching, self._legend_aps(matching, aps))
        if self._log is not None:
            with warning_on_failure(f"the log to {self.tensorboard_path}"):
                self._log.write(self._step, mean, dict(zip(card.keys, aps.tolist())), matching)
                self._logged = True

    def _legend_aps(self, matching: Matching, aps: np.ndarray) -> np.ndarray:
        return aps

    def _draw_curves(self, matching: Matching, aps: np.ndarray) -> None:
        # Through `save_roc_graph`, which subclasses override.
        self._drawing = matching.card
        try:
            for place, class_id in enumerate(matching.card.class_ids.tolist()):
                curve, path = matching.curve(place), self.roc_output_path
                self.save_roc_graph(
                    recall=curve.recall, prec=curve.precision, classkey=class_id, path=path, ap=aps[place]
                )
        finally:
            self._drawing = None


@metrics.register
class MApMetric(RowMetric, VOCMetric):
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
    ctx
        Where NumPy predictions are uploaded; by default the current context.
    diagnostics
        Whether to keep boxes and overlaps across classes, for `Result.errors` and its kin.
    memory_mb
        The working memory allowed on each context.

    Examples
    --------
    >>> labels = np.array([[0, 10, 10, 50, 50], [0, 60, 60, 90, 90]])
    >>> preds = np.array([[0, 0.9, 11, 10, 51, 50]])
    >>> metric = MApMetric()
    >>> metric.update(labels, preds)
    >>> metric.get()
    ('mAP', 0.5)
    """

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
    ) -> None:
        options = arguments(locals())
        rules = voc_rules(
            ovp_thresh,
            convention,
            pixel_offset,
            use_difficult,
            self._eleven_point,
            threshold_name="ovp_thresh",
        )
        self.ovp_thresh, self.use_difficult = ovp_thresh, use_difficult
        super().__init__(rules, options)


@metrics.register
class VOC07MApMetric(MApMetric):
    """`MApMetric` with the 11-point AP of VOC2007."""

    _eleven_point = True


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
    ) -> None:
        options = arguments(locals())
        super().__init__(coco_rules(iou_thresholds, max_dets, area_ranges), options)

    def _legend_aps(self, matching: Matching, aps: np.ndarray) -> np.ndarray:
        """The AP of the curve that is drawn, not the mean over thresholds."""
        return matching.ap


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple))


def _select(arrays: Mapping[str, Any], names: Sequence[str] | None, argument: str) -> list[Any]:
    missing = [name for name in names or () if name not in arrays]
    if missing:
        raise ValueError(f"{argument} holds {missing[0]!r}, but only {list(arrays)} came")
    return [arrays[name] for name in (arrays if names is None else names)]
