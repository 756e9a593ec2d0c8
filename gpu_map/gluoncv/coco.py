"""GluonCV's COCO metric for boxes."""

from __future__ import annotations

from os import PathLike
from typing import Any, Callable

import numpy as np

from ..arguments import real_number
from ..device.budget import DEFAULT_MEMORY_MB
from ..device.evaluator import Evaluator
from ..device.intake.image_ids import checked_ids
from ..device.intake.inputs import column_batches, empty_batch
from ..device.ops.mxnet_runtime import Context, mx
from ..exceptions import InputWarning, warn
from ..history import History
from ..metric.base import DetectionMetric
from ..metric.outputs.publisher import Output
from ..protocol.coco import coco_rules
from ..scoring.merging import merge_scorecards
from ..scoring.scorecard import Scorecard
from ..scoring.summary import pycocotools_text
from ..structures.boxes import BoxFormat
from ..structures.rules import Rules
from .arguments import require_only_ground_truth
from .dataset import DatasetGroundTruth, DatasetLabels
from .registry import registered
from .results_file import ResultsFile, checked_path


@registered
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
        roc_output_path: str | PathLike | None = None,
        tensorboard_path: str | PathLike | None = None,
        history: History | str | PathLike | None = None,
        step: int | None = None,
        box_format: BoxFormat = "xyxy",
    ) -> None:
        options = {
            "dataset": dataset,
            "save_prefix": save_prefix,
            "use_time": use_time,
            "cleanup": cleanup,
            "score_thresh": score_thresh,
            "data_shape": data_shape,
            "post_affine": post_affine,
            "ctx": ctx,
            "diagnostics": diagnostics,
            "memory_mb": memory_mb,
            "name": name,
            "roc_output_path": roc_output_path,
            "tensorboard_path": tensorboard_path,
            "history": history,
            "step": step,
            "box_format": box_format,
        }
        self.dataset = dataset
        self._results_file = None if cleanup else checked_path(save_prefix, use_time)
        self._result_rows: dict[Any, np.ndarray] = {}
        super().__init__(coco_rules(), list(dataset.classes), options, name)

    def reset(self) -> None:
        """Forget everything."""
        super().reset()
        self._result_rows.clear()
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
        require_only_ground_truth(args, kwargs, "image_ids=")
        batches = column_batches((pred_labels, pred_bboxes, pred_scores), None, self._evaluator.ctx)
        count, seen = sum(batch.layout.num_images for batch in batches), self._evaluator.arrivals
        if not count:
            return
        by_position = image_ids is None
        if self._by_position not in (None, by_position):
            raise ValueError("image_ids must be given on every call or on none")
        if by_position:
            every_id = self._labels.annotations.image_ids
            ids = every_id[seen : seen + count]
            if len(ids) < count:
                raise ValueError(
                    f"the dataset has {len(every_id)} images, and this batch would make "
                    f"{seen + count}. Call reset() between passes."
                )
        else:
            ids = checked_ids(image_ids, count)
            self._labels.annotations.places(ids)  # Refuses an unknown id now, not when its chunk is matched.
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
        card, every_id = self._evaluator.scorecard(), self._labels.annotations.image_ids
        unseen = every_id[card.records.num_images :]
        if self._by_position is False or not len(unseen):
            return card
        if self._completed is None or self._completed[0] is not card:
            seen = f"{card.records.num_images} out of {len(every_id)}"
            warn(f"Recorded {seen} validation images, incomplete results", InputWarning)
            misses = super()._new_evaluator(card.rules, card.class_names, self._labels)
            ctx = self._evaluator.ctx or mx.context.current_context()
            misses.add([empty_batch(len(unseen), ctx)], unseen)
            self._completed = card, merge_scorecards([card, misses.scorecard()])
        return self._completed[1]

    def _seen_so_far(self, card: Scorecard) -> Scorecard:
        return self._evaluator.scorecard()

    def _shard(self) -> Scorecard:
        if self._by_position:
            raise ValueError("gather needs image_ids in update, to tell which images each worker had")
        return self._evaluator.scorecard()

    def _outputs(self) -> dict[str, Output]:
        outputs, results = super()._outputs(), self._labels.results
        return (
            outputs
            if results is None
            else {**outputs, "the results file": lambda step, result: results.write()}
        )

    def _new_evaluator(
        self, rules: Rules, class_names: tuple[str, ...] | None, labels: Any = None
    ) -> Evaluator:
        options, results = self._kwargs, None
        if self._results_file is not None:
            results = ResultsFile(self._results_file, self.dataset.contiguous_id_to_json, self._result_rows)
        annotations = DatasetGroundTruth.of(
            self.dataset, _transform(options["data_shape"], options["post_affine"])
        )
        self._labels = DatasetLabels(
            annotations, real_number(options["score_thresh"], "score_thresh"), results
        )
        return super()._new_evaluator(rules, class_names, self._labels)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {**state, "_labels": None, "_completed": None, "_result_rows": dict(self._result_rows)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {**state, "_completed": None}
        if "_truth" in state:  # format 1
            state["_result_rows"] = state.pop("_truth")._results or {}
        super().__setstate__(state)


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
