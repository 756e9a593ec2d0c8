"""GluonCV's COCO metric for Mask R-CNN."""

from __future__ import annotations

import os
import warnings
import weakref
from typing import Any

import numpy as np

from ..datasets import score
from ..device.evaluator import Evaluator
from ..device.inputs import checked_arrays
from ..device.runtime import NDArray, mx
from ..device.transfer import to_host
from ..feeding import batches_for, feed
from ..metric import COCOMApMetric
from ..metric.detailed import DetailedMetric
from ..metric.outputs import Output
from ..protocol import Rules, coco_rules, real_number, whole_number
from ..readers import masks
from ..result import Result
from ..scoring.merging import merge_scorecards
from ..scoring.scorecard import Scorecard
from ..scoring.summary import pycocotools_text
from .instance_results import InstanceResults
from .registry import registered
from .truth import Truth

_ARGUMENTS = "pred_bboxes", "pred_labels", "pred_scores", "pred_masks"
# Each upload costs more than its bytes, so images gather on the host first.
_IMAGES_A_BATCH = 32


@registered
class COCOInstanceMetric(DetailedMetric):
    """COCO's AP for boxes and for masks, against a data set's own annotations. Needs the extra ``masks``.

    Parameters
    ----------
    dataset
        GluonCV's ``COCOInstance``. Images must come in the order of their ids.
    save_prefix, use_time, cleanup
        Unless ``cleanup``, `get` writes the results file ``<save_prefix>[_<time>].json``.
    use_ext
        Keep boxes and masks in separate results. NVIDIA's pycocotools is not needed for it.
    starting_id
        The position of this worker's first image.
    score_thresh
        Detections that score less are dropped.

    The other options are those of `gpu_map.COCOMaskMetric`. The history and the plots are those of the masks.
    """

    def __init__(
        self,
        dataset: Any,
        save_prefix: str,
        use_time: bool = True,
        cleanup: bool = False,
        use_ext: bool = False,
        starting_id: int = 0,
        score_thresh: float = 1e-3,
        **options: Any,
    ) -> None:
        own = {"dataset": dataset, "save_prefix": save_prefix, "use_time": use_time, "cleanup": cleanup}
        own.update(
            use_ext=use_ext,
            starting_id=whole_number(starting_id, "starting_id", least=0),
            score_thresh=real_number(score_thresh, "score_thresh"),
        )
        if options.get("box_format", "xyxy") != "xyxy" or options.get("num_images") is not None:
            raise ValueError("COCOInstanceMetric takes corners for every image: no box_format or num_images")
        self.dataset = dataset
        self._results = InstanceResults(None if cleanup else save_prefix, use_time, use_ext)
        super().__init__(coco_rules(iou_type="segm"), own, **{"name": "COCOInstance", **options})

    def reset(self) -> None:
        """Forget everything."""
        super().reset()
        self._results.clear()
        settings = {name: self._kwargs[name] for name in ("ctx", "diagnostics", "memory_mb")}
        self._boxes = COCOMApMetric(self._evaluator.class_names, **settings)
        self._completed: dict[Rules, tuple[tuple[Scorecard, int], Scorecard]] = {}

    def reset_local(self) -> None:
        """Does nothing, as in GluonCV: the figures are always those of the whole pass."""

    def update(
        self, pred_bboxes: Any, pred_labels: Any, pred_scores: Any, pred_masks: Any, *args: Any, **kwargs: Any
    ) -> None:
        """Add the next image's boxes (N, 4), labels and scores (N,) or (N, 1), and masks (N, H, W)."""
        truth, arguments = self._truth, (pred_bboxes, pred_labels, pred_scores, pred_masks)
        with self._evaluator.lock:
            place = self._kwargs["starting_id"] + self._results.num_images
            if place >= len(truth.places):
                raise ValueError(
                    f"the dataset has only {len(truth.places)} images. Call reset() between passes."
                )
            categories, scores, boxes, pixels = self._kept(arguments, place)
            encoded = [
                {**masks.from_edges(edges, *pixels.shape[1:]), "edges": edges}
                for edges in masks.edges_of(pixels)
            ]
            self._results.add(truth.dataset.image_ids.item(place), categories, scores, boxes, encoded)
            if self._results.num_images - self._evaluator.arrivals >= _IMAGES_A_BATCH:
                self._send()

    def get_result_buffer(self) -> Any:
        """COCO's results so far. `get` also scores those that other workers' buffers add to it."""
        return self._results.buffer

    def result(self, iou_type: str = "segm") -> Result:
        """The `Result` for the masks, or with ``"bbox"`` for the boxes."""
        if iou_type not in ("bbox", "segm"):
            raise ValueError(f"iou_type must be 'bbox' or 'segm', got {iou_type!r}")
        return super().result() if iou_type == "segm" else Result(self._whole(self._boxes._evaluator))

    def _send(self) -> None:
        """Give each engine the images that it lacks."""
        truth, first = self._truth, self._kwargs["starting_id"]
        places = np.arange(len(truth.places)) - first
        with self._evaluator.lock:
            for engine in (self._evaluator, self._boxes._evaluator):
                new = (places >= engine.arrivals) & (places < self._results.num_images)
                found = self._results.own(truth, engine.rules, truth.dataset.image_ids[new].tolist())
                some = truth.dataset._replace(detections=found).of_images(new)
                for batch in batches_for(engine, some):
                    feed(engine, some, batch, self._evaluator.ctx or mx.context.current_context())
            self._results.forget_edges()

    def _kept(
        self, arguments: tuple[Any, ...], place: int
    ) -> tuple[list[Any], np.ndarray, np.ndarray, np.ndarray]:
        """The categories, scores, boxes and masks that count, rounded as in GluonCV's results file."""
        arrays = checked_arrays(arguments, _ARGUMENTS)
        boxes, labels, scores, pixels = (to_host(one) if isinstance(one, NDArray) else one for one in arrays)
        count, sizes = len(boxes), self._truth.dataset.sizes
        size = (
            pixels.shape[1:] if sizes is None or np.isnan(sizes[place, 0]) else sizes[place, ::-1].astype(int)
        )
        expected = (count, 4), (count,), (count,), (count, *size)
        for name, array, shape in zip(_ARGUMENTS, (boxes, labels, scores, pixels), expected):
            if array.shape not in (shape, (count, 1) if len(shape) == 1 else shape) and (count or array.size):
                image = self._truth.dataset.image_ids.item(place)
                raise ValueError(
                    f"{name} must have shape {shape} for image {image!r}, got shape {array.shape}"
                )
        labels, scores, known = labels.ravel(), scores.ravel(), self.dataset.contiguous_id_to_json
        if (labels != np.floor(labels)).any():
            raise ValueError("pred_labels must be whole numbers. Are the arguments in the right order?")
        # Not `scores >= threshold`: a NaN score stays, and ranks last.
        kept = np.flatnonzero(np.isin(labels, list(known)) & ~(scores < self._kwargs["score_thresh"]))
        boxes = boxes.reshape(-1, 4)[kept].astype(np.float32)
        boxes[:, 2:] -= boxes[:, :2]
        pixels = (pixels if len(kept) == count else pixels[kept]) if count else np.empty((0, 1, 1))
        return (
            [known[label] for label in labels[kept].astype(int).tolist()],
            scores[kept].astype(np.float32).round(3).astype(np.float64),
            boxes.round(2).astype(np.float64),
            pixels.astype(np.uint8, copy=False),
        )

    def _names_and_values(self, window: bool) -> tuple[list[str], list[str]]:
        """GluonCV's strings: for boxes and then for masks, the summary and the AP in percent."""
        self._values(window)
        names, values = [], []
        for iou_type, card in (("bbox", self.result("bbox")._card), ("segm", self._scorecard())):
            names += [f"~~~~ Summary {iou_type} metrics ~~~~\n", f"~~~~ Mean AP for {iou_type} ~~~~\n"]
            values += [pycocotools_text(card).strip(), f"{100 * card.mean_ap:.1f}"]
        return names, values

    def _scorecard(self, window: bool = False) -> Scorecard:
        return self._whole(self._evaluator)

    def _whole(self, engine: Evaluator) -> Scorecard:
        """With the images that did not come here: other workers' results, or else misses."""
        self._send()
        card, truth = engine.scorecard(), self._truth
        state = card, self._results.num_foreign
        if self._completed.get(card.rules, (None,))[0] != state:
            unseen = ~np.isin(truth.dataset.image_ids, card.records.image_ids)
            whole = card
            if unseen.any():
                if not self._results.num_foreign and engine is self._evaluator:
                    seen = f"{card.records.num_images} out of {len(unseen)}"
                    warnings.warn(f"Recorded {seen} validation images, incomplete results", stacklevel=5)
                rest = truth.dataset._replace(detections=self._results.foreign(truth, card.rules)).of_images(
                    unseen
                )
                options = self._kwargs["diagnostics"], self._kwargs["memory_mb"]
                whole = merge_scorecards([card, score(rest, card.rules, mx.cpu(), *options)])
            self._completed[card.rules] = state, whole
        return self._completed[card.rules][1]

    def _shard(self) -> Scorecard:
        self._send()
        return super()._shard()

    def _outputs(self) -> dict[str, Output]:
        results = {"the results file": lambda step, result: self._results.write()}
        return {**super()._outputs(), **(results if self._results.paths else {})}

    def _new_evaluator(self, rules: Rules, class_names: Any, labels: Any = None) -> Evaluator:
        self._truth = Truth(self.dataset, rules)
        _metrics.add(self)
        return super()._new_evaluator(rules, self._truth.dataset.class_names)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_truth": None, "_completed": {}}


_metrics: weakref.WeakSet[COCOInstanceMetric] = weakref.WeakSet()


def _leave_nothing_on_a_gpu() -> None:
    """GluonCV's training script calls `get` in a forked process, which can use no GPU."""
    for metric in list(_metrics):
        if "_boxes" in vars(metric):
            metric._send()
            metric._evaluator.settle()
            metric._boxes._evaluator.settle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_leave_nothing_on_a_gpu)
