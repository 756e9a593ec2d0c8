"""GluonCV's COCO metric for Mask R-CNN."""

from __future__ import annotations

import os
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arguments import real_number, whole_number
from ..device.evaluator import Evaluator
from ..device.intake.inputs import checked_arrays
from ..device.ops.mxnet_runtime import NDArray
from ..device.ops.transfer import to_host
from ..exceptions import InputWarning, warn
from ..metric import COCOMApMetric
from ..metric.options import CommonOptions, public_metric, rules_of
from ..offline.batching import batches_for, feed
from ..result import Result
from ..scoring.scorecard import Scorecard
from ..scoring.summary import pycocotools_text
from ..structures import rle
from ..structures.dataset import DetectionTable
from ..structures.rules import Rules
from .coco_base import DatasetMetric, refuse_options, require_only_ground_truth
from .instance_buffer import InstanceBuffer, Instances
from .registry import registered

if TYPE_CHECKING:
    from typing_extensions import Unpack


_ARGUMENTS = "pred_bboxes", "pred_labels", "pred_scores", "pred_masks"
# Each upload costs more than its bytes, so images gather on the host first.
_IMAGES_A_BATCH = 32


@registered
@public_metric(without=["image_ids"], name="COCOInstance")
class COCOInstanceMetric(DatasetMetric):
    """COCO's AP for boxes and for masks, against a data set's own annotations. Needs the extra ``masks``.

    The outputs get the masks' result. ``box_format`` and ``num_images`` must keep their defaults.

    Parameters
    ----------
    dataset
        GluonCV's ``COCOInstance``. Without ``image_ids``, images must come in the order of their ids.
    save_prefix, use_time, cleanup
        Unless ``cleanup``, `get` writes the results file ``<save_prefix>[_<time>].json``.
    use_ext
        Keep boxes and masks in separate results. NVIDIA's pycocotools is not needed for it.
    starting_id
        The position of this worker's first image, for calls without ``image_ids``.
    score_thresh
        Detections that score less are dropped.

    Examples
    --------
    ::

        metric = COCOInstanceMetric(val_dataset, "mask_rcnn_eval", cleanup=True)
        for boxes, ids, scores, masks in detections_by_image:
            metric.update(boxes, ids, scores, masks)
        print(metric.result().mean_ap, metric.result("bbox").mean_ap)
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
        **options: Unpack[CommonOptions],
    ) -> None:
        whole_number(starting_id, "starting_id", least=0)
        real_number(score_thresh, "score_thresh")
        refuse_options("COCOInstanceMetric", options, "takes corners for every image")
        super().__init__(rules_of("coco", "segm", {}), ("_bbox", "_segm") if use_ext else ("",))
        _metrics.add(self)

    def reset(self) -> None:
        """Forget all images. The step advances if anything was written at it."""
        super().reset()
        options = {name: self._kwargs[name] for name in ("ctx", "diagnostics", "memory_mb")}
        self._boxes = COCOMApMetric(self._evaluator.class_names, **options)
        self._buffer = InstanceBuffer.empty(is_split=self._kwargs["use_ext"])
        self._sent: tuple[set[Any], ...] = (set(), set())  # the image ids that each evaluator has
        self._has_fitted_masks = False

    def update(
        self,
        pred_bboxes: Any,
        pred_labels: Any,
        pred_scores: Any,
        pred_masks: Any,
        *args: Any,
        image_ids: Any = None,
        **kwargs: Any,
    ) -> None:
        """Add one image.

        Parameters
        ----------
        pred_bboxes : (N, 4)
            Corners, in the image's pixels.
        pred_labels, pred_scores : (N,) or (N, 1)
            A label that the data set lacks marks padding.
        pred_masks : (N, H, W)
            At the image's size.
        args, kwargs
            The ground truth that GluonCV's scripts pass, which is not read.
        image_ids : optional
            The image's id, alone or in a list. Without it, this is the data set's next image.
        """
        require_only_ground_truth(args, kwargs, "image_ids=")
        with self._evaluator.lock:
            num_seen = self._kwargs["starting_id"] + len(self._buffer.own_entries)
            image = self._image_indices(image_ids, 1, num_seen).item()
            instances = self._instances((pred_bboxes, pred_labels, pred_scores, pred_masks), image)
            self._by_position = image_ids is None
            self._add(self._gts.dataset.image_ids.item(image), instances)

    def get_result_buffer(self) -> Any:
        """COCO's results so far. `get` also scores those that other workers' buffers add to it."""
        return self._buffer.lists if self._buffer.is_split else self._buffer.lists[0]

    def result(self, iou_type: str = "segm") -> Result:
        """Everything since `reset`, as a `Result`.

        Parameters
        ----------
        iou_type
            ``"segm"`` for the masks, or ``"bbox"`` for the boxes.
        """
        if iou_type not in ("bbox", "segm"):
            raise ValueError(f"iou_type must be 'bbox' or 'segm', got {iou_type!r}")
        return super().result() if iou_type == "segm" else Result(self._scorecard_of(self._boxes._evaluator))

    def _add(self, image_id: Any, instances: Instances) -> None:
        if image_id in self._buffer.own_entries:
            # The buffer keeps the first copy, and the evaluators choose among all by content.
            repeat = InstanceBuffer.empty(self._buffer.is_split)
            repeat.add(image_id, instances)
            self._send()
            for evaluator in self._evaluators():
                self._feed(evaluator, repeat, set())
            return
        self._buffer.add(image_id, instances)
        if len(self._buffer.own_entries) - len(self._sent[0]) >= _IMAGES_A_BATCH:
            self._send()

    def _evaluators(self) -> tuple[Evaluator, Evaluator]:
        return self._evaluator, self._boxes._evaluator

    def _send(self) -> None:
        """Give each evaluator the images that it lacks."""
        with self._evaluator.lock:
            for evaluator, sent in zip(self._evaluators(), self._sent):
                self._feed(evaluator, self._buffer, sent)
            self._buffer.forget_runs()

    def _feed(self, evaluator: Evaluator, buffer: InstanceBuffer, sent: set[Any]) -> None:
        """Feed the images whose ids are not in ``sent``, and add them to it."""
        new_ids = sorted(buffer.own_entries.keys() - sent)
        is_new = np.zeros(len(self._gts), bool)
        is_new[self._gts.image_indices_of(new_ids)] = True
        dets = buffer.own_dets(self._gts, evaluator.rules, new_ids)
        dataset = self._gts.dataset._replace(dets=dets).of_images(is_new)
        for batch in batches_for(evaluator, dataset):
            feed(evaluator, dataset, batch)
            sent.update(dataset.image_ids[batch.images].tolist())

    def _instances(self, arguments: tuple[Any, ...], image: int) -> Instances:
        """The detections that count, rounded as in GluonCV's results file."""
        arrays = checked_arrays(arguments, _ARGUMENTS)
        boxes, labels, scores, masks = (to_host(one) if isinstance(one, NDArray) else one for one in arrays)
        count, sizes = len(boxes), self._gts.dataset.sizes
        size = masks.shape[1:]
        if sizes is not None and not np.isnan(sizes[image, 0]):
            size = sizes[image, ::-1].astype(int).tolist()
            masks = self._fitted(masks, *size)
        expected = (count, 4), (count,), (count,), (count, *size)
        for name, array, shape in zip(_ARGUMENTS, (boxes, labels, scores, masks), expected):
            is_column = len(shape) == 1 and array.shape == (count, 1)
            if array.shape != shape and not is_column and (count or array.size):
                image_id = self._gts.dataset.image_ids.item(image)
                raise ValueError(
                    f"{name} must have shape {shape} for image {image_id!r}, got shape {array.shape}"
                )
        labels, scores = labels.ravel(), scores.ravel()
        if (labels != np.floor(labels)).any():
            raise ValueError("pred_labels must be whole numbers. Are the arguments in the right order?")

        categories = self.dataset.contiguous_id_to_json
        # Not `scores >= threshold`: a NaN score stays, and ranks last.
        kept = np.flatnonzero(np.isin(labels, list(categories)) & ~(scores < self._kwargs["score_thresh"]))
        boxes = boxes.reshape(-1, 4)[kept].astype(np.float32)
        boxes[:, 2:] -= boxes[:, :2]
        return Instances(
            [categories[label] for label in labels[kept].astype(int).tolist()],
            scores[kept].astype(np.float32).round(3).astype(np.float64),
            boxes.round(2).astype(np.float64),
            _encoded(masks if len(kept) == count else masks[kept]) if len(kept) else [],
        )

    def _fitted(self, masks: np.ndarray, height: int, width: int) -> np.ndarray:
        """Masks that are nearly of their image's size, cropped or padded to it. Others stay as they are.

        GluonCV's scripts rebuild an image's width from the rounded scale of its height. They paste each mask
        at its box, so only the canvas is off, and by more for a long image.
        """
        if masks.ndim != 3 or not len(masks) or masks.shape[1:] == (height, width):
            return masks
        _, mask_height, mask_width = masks.shape
        if abs(mask_height - height) > 2 or abs(mask_width - width) > max(2, width / 100):
            return masks
        if not self._has_fitted_masks:
            warn(
                f"Masks of {mask_width} x {mask_height} came for an image of {width} x {height}, as happens "
                "where a script rebuilds the size from a rounded scale. Such masks are cropped or padded at "
                "the right and the bottom, and scored.",
                InputWarning,
            )
            self._has_fitted_masks = True
        fitted = np.zeros((len(masks), height, width), masks.dtype)
        fitted[:, :mask_height, :mask_width] = masks[:, :height, :width]
        return fitted

    def _names_and_values(self, window: bool) -> tuple[list[str], list[str]]:
        """GluonCV's strings: for boxes and then for masks, the summary and the AP in percent."""
        self._values(window)
        names, values = [], []
        for iou_type, card in (("bbox", self.result("bbox")._card), ("segm", self._scorecard())):
            names += [f"~~~~ Summary {iou_type} metrics ~~~~\n", f"~~~~ Mean AP for {iou_type} ~~~~\n"]
            values += [pycocotools_text(card).strip(), f"{100 * card.mean_ap:.1f}"]
        return names, values

    def _scorecard(self, window: bool = False) -> Scorecard:
        return self._scorecard_of(self._evaluator)

    def _scorecard_of(self, evaluator: Evaluator) -> Scorecard:
        self._send()
        return self._whole(evaluator.scorecard(), self._buffer.num_foreign)

    def _foreign_dets(self, rules: Rules) -> DetectionTable:
        return self._buffer.foreign_dets(self._gts, rules)

    def _seen_so_far(self, card: Scorecard) -> Scorecard:
        return card if self._buffer.num_foreign else self._evaluator.scorecard()

    def _shard(self) -> Scorecard:
        self._send()
        return super()._shard()

    def _results(self) -> list[list[dict[str, Any]]]:
        return self._buffer.without_repeats()

    def __getstate__(self) -> dict[str, Any]:
        buffer = {"lists": self._buffer.lists, "own_entries": self._buffer.own_entries}
        return {**super().__getstate__(), "_buffer": buffer, "_sent": tuple(map(set, self._sent))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._buffer = InstanceBuffer(**vars(self)["_buffer"])
        _metrics.add(self)


def _encoded(masks: np.ndarray) -> list[rle.RLE]:
    """Each keeps its runs, so that it need not be decoded again."""
    _, height, width = masks.shape
    by_mask = rle.run_bounds_of(masks.astype(np.uint8, copy=False))
    return [{**rle.from_run_bounds(bounds, height, width), "run_bounds": bounds} for bounds in by_mask]


_metrics: weakref.WeakSet[COCOInstanceMetric] = weakref.WeakSet()


def _leave_nothing_on_a_gpu() -> None:
    """GluonCV's training script calls `get` in a forked process, which can use no GPU."""
    for metric in list(_metrics):
        metric._send()
        for evaluator in metric._evaluators():
            evaluator.flush()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_leave_nothing_on_a_gpu)
