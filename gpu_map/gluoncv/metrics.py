"""Drop-in replacements for GluonCV 0.10's detection metrics. GluonCV itself is not needed."""

from __future__ import annotations

import copy
import warnings
from typing import Any, Callable, Sequence

import numpy as np

from ..base import DetectionMetric, VOCMetric, arguments, warning_on_failure
from ..device.budget import DEFAULT_MEMORY_MB
from ..device.evaluator import Evaluator
from ..device.image_ids import checked_ids
from ..device.inputs import column_batches, empty_batch
from ..device.runtime import Context, metrics, mx
from ..protocol import checked_class_names, coco_rules, real_number, voc_rules
from ..scoring.merging import merge_scorecards
from ..scoring.scorecard import Scorecard
from ..scoring.summary import pycocotools_text
from .dataset import Annotations, DatasetLabels
from .results_file import ResultsFile, checked_path

__all__ = ["COCODetectionMetric", "VOC07MApMetric", "VOCMApMetric"]


def _registered(metric: Any) -> Any:
    """Register under a prefix: gpu_map.VOC07MApMetric has the plain name."""
    metric._registered_name = f"gluoncv_{metric.__name__}"
    return metrics.register(metric, metric._registered_name)


@_registered
class VOCMApMetric(VOCMetric):
    """All-point PASCAL VOC mAP under the devkit's convention.

    The keyword-only arguments, which GluonCV's class lacks, are as for `gpu_map.MApMetric`.
    """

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
    ) -> None:
        options = arguments(locals())
        rules = voc_rules(
            iou_thresh, "voc", pixel_offset, False, self._eleven_point, threshold_name="iou_thresh"
        )
        self.iou_thresh, self.class_names = iou_thresh, class_names
        evaluator = Evaluator(rules, checked_class_names(class_names), ctx, diagnostics, memory_mb)
        super().__init__(evaluator, options, name or ("VOCMeanAP" if class_names is None else "mAP"))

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


@_registered
class VOC07MApMetric(VOCMApMetric):
    """`VOCMApMetric` with the 11-point AP of VOC2007."""

    _eleven_point = True


@_registered
class COCODetectionMetric(DetectionMetric):
    """COCO's AP for boxes, against a data set's own annotations.

    Parameters
    ----------
    dataset
        GluonCV's ``COCODetection``. Without ``image_ids``, images must come in the order of their ids.
    save_prefix, use_time
        `get` writes the results file ``<save_prefix>[_<time>].json``.
    cleanup
        Write no file, and keep the boxes on the device.
    score_thresh
        Detections that score less are dropped.
    data_shape
        The network's (height, width), from which boxes are scaled to each image's size.
    post_affine
        ``post_affine(width, height, network width, network height)`` gives a (2, 3) matrix to use instead.

    The keyword-only arguments, which GluonCV's class lacks, are as for `gpu_map.MApMetric`.
    """

    def __init__(
        self,
        dataset: Any,
        save_prefix: str,
        use_time: bool = True,
        cleanup: bool = False,
        score_thresh: float = 0.05,
        data_shape: tuple[int, int] | None = None,
        post_affine: Callable[[int, int, int, int], Any] | None = None,
        *,
        ctx: Context | None = None,
        diagnostics: bool = False,
        memory_mb: float = DEFAULT_MEMORY_MB,
        name: str = "COCOMeanAP",
    ) -> None:
        options = arguments(locals())
        self.dataset = dataset
        floor, transform = real_number(score_thresh, "score_thresh"), _transform(data_shape, post_affine)
        self._truth = Annotations.of(dataset, transform)
        self._results_file = None
        if not cleanup:
            self._results_file = ResultsFile(
                checked_path(save_prefix, use_time), dataset.contiguous_id_to_json
            )
        labels = DatasetLabels(self._truth, floor, self._results_file)
        names = checked_class_names(list(dataset.classes))
        evaluator = Evaluator(coco_rules(), names, ctx, diagnostics, memory_mb, dataset=labels)
        super().__init__(evaluator, options, name)

    def reset(self) -> None:
        """Forget everything."""
        super().reset()
        if self._results_file is not None:
            self._results_file.rows = {}
        self._by_position: bool | None = None  # None until the first update
        self._completed: tuple[Scorecard, Scorecard] | None = None

    def reset_local(self) -> None:
        """Does nothing, as in GluonCV: the figures are always those of the whole pass."""

    def update(
        self,
        pred_bboxes: Any,
        pred_labels: Any,
        pred_scores: Any,
        *args: Any,
        image_ids: Any = None,
        **kwargs: Any,
    ) -> None:
        """Add predictions, shaped as for `VOCMApMetric.update`. Any ground truth that follows is ignored."""
        batches = column_batches((pred_labels, pred_bboxes, pred_scores), None, self._evaluator.ctx)
        count, seen = sum(batch.layout.num_images for batch in batches), self._evaluator.arrivals
        if not count:
            return
        by_position = image_ids is None
        if self._by_position not in (None, by_position):
            raise ValueError("image_ids must be given on every call or on none")
        if by_position:
            ids = self._truth.image_ids[seen : seen + count]
            if len(ids) < count:
                raise ValueError(
                    f"the dataset has {len(self._truth.image_ids)} images, and this batch would make "
                    f"{seen + count}. Call reset() between passes."
                )
        else:
            ids = checked_ids(image_ids, count)
            self._truth.places(ids)  # Refuses an unknown id now, not when its chunk is matched.
        self._by_position = by_position
        self._evaluator.add(batches, ids)

    def _names_and_values(self, window: bool) -> tuple[list[str], list[str]]:
        """GluonCV's strings: the summary, then each class's AP and the mean, in percent."""
        card = self._scorecard()
        names = [
            "~~~~ Summary metrics ~~~~\n",
            *(card.class_names or ()),
            "~~~~ MeanAP @ IoU=[0.50,0.95] ~~~~\n",
        ]
        return names, [pycocotools_text(card).strip(), *(f"{100 * ap:.1f}" for ap in self._values(window))]

    def _scorecard(self, window: bool = False) -> Scorecard:
        """Without image ids, the images that have not come yet count as misses."""
        card, every_id = self._evaluator.scorecard(), self._truth.image_ids
        unseen = every_id[card.records.num_images :]
        if self._by_position is False or not len(unseen):
            return card
        if self._completed is None or self._completed[0] is not card:
            seen = f"{card.records.num_images} out of {len(every_id)}"
            warnings.warn(f"Recorded {seen} validation images, incomplete results", stacklevel=3)
            misses = copy.copy(self._evaluator)
            misses.reset()
            ctx = self._evaluator.ctx or mx.context.current_context()
            misses.add([empty_batch(len(unseen), ctx)], unseen)
            self._completed = card, merge_scorecards([card, misses.scorecard()])
        return self._completed[1]

    def _shard(self) -> Scorecard:
        if self._by_position:
            raise ValueError("gather needs image_ids in update, to tell which images each worker had")
        return self._evaluator.scorecard()

    def _publish(self, card: Scorecard, aps: np.ndarray, mean: float) -> None:
        if self._results_file is not None:
            with warning_on_failure(f"the results to {self._results_file.path}"):
                self._results_file.write()


def _transform(data_shape: Any, post_affine: Any) -> Callable[[dict], Any] | None:
    if not isinstance(data_shape, (tuple, list)) and not data_shape:
        if post_affine is not None:
            raise ValueError("post_affine needs data_shape, the network's (height, width)")
        return None
    if not isinstance(data_shape, (tuple, list)) or len(data_shape) != 2 or min(data_shape) <= 0:
        raise ValueError(f"data_shape must be None or a positive (height, width), got {data_shape!r}")
    height, width = data_shape
    return lambda image: (post_affine or _scaling)(image["width"], image["height"], width, height)


def _scaling(width: float, height: float, network_width: float, network_height: float) -> Any:
    return [[width / network_width, 0, 0], [0, height / network_height, 0]]
