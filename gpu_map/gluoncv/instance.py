"""GluonCV's COCO metric for Mask R-CNN."""

from __future__ import annotations

import os
import weakref
from typing import Any

import numpy as np

from ..arguments import real_number, whole_number
from ..device.evaluator import Evaluator
from ..device.intake.image_ids import checked_ids
from ..device.intake.inputs import checked_arrays
from ..device.ops.mxnet_runtime import NDArray, mx
from ..device.ops.transfer import to_host
from ..exceptions import InputWarning, warn
from ..metric import COCOMApMetric
from ..metric.detailed import DetailedMetric
from ..metric.outputs.publisher import Output
from ..offline.batching import batches_for, feed
from ..offline.engine import score
from ..result import Result
from ..scoring.merging import merge_scorecards
from ..scoring.scorecard import Scorecard
from ..scoring.summary import pycocotools_text
from ..structures import rle
from ..structures.rules import Rules, make_rules
from .arguments import require_only_ground_truth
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
        GluonCV's ``COCOInstance``. Without ``image_ids``, images must come in the order of their ids.
    save_prefix, use_time, cleanup
        Unless ``cleanup``, `get` writes the results file ``<save_prefix>[_<time>].json``.
    use_ext
        Keep boxes and masks in separate results. NVIDIA's pycocotools is not needed for it.
    starting_id
        The position of this worker's first image, for calls without ``image_ids``.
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
        if options.get("image_ids") is not None:
            raise ValueError("COCOInstanceMetric takes image_ids in update, or else from its dataset")
        self.dataset = dataset
        self._results = InstanceResults(None if cleanup else save_prefix, use_time, use_ext)
        super().__init__(make_rules("coco", {"iou_type": "segm"}), own, **{"name": "COCOInstance", **options})

    def reset(self) -> None:
        """Forget everything."""
        super().reset()
        self._results.clear()
        settings = {name: self._kwargs[name] for name in ("ctx", "diagnostics", "memory_mb")}
        self._boxes = COCOMApMetric(self._evaluator.class_names, **settings)
        self._completed: dict[Rules, tuple[tuple[Scorecard, int], Scorecard]] = {}
        self._sent: tuple[set[Any], ...] = (set(), set())  # the image ids that each engine has
        self._by_position: bool | None = None  # None until the first update
        self._has_fitted = False

    def reset_local(self) -> None:
        """Does nothing, as in GluonCV: the figures are always those of the whole pass."""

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
        """Add one image's boxes (N, 4), labels and scores (N,) or (N, 1), and masks (N, H, W).

        ``image_ids`` is its id, alone or in a list. Without it, this is the data set's next image.
        """
        require_only_ground_truth(args, kwargs, "image_ids=")
        with self._evaluator.lock:
            place = self._place_of(image_ids)
            image_id = self._truth.dataset.image_ids.item(place)
            categories, scores, boxes, pixels = self._kept(
                (pred_bboxes, pred_labels, pred_scores, pred_masks), place
            )
            encoded = [
                {**rle.from_edges(edges, *pixels.shape[1:]), "edges": edges} for edges in rle.edges_of(pixels)
            ]
            self._by_position = image_ids is None
            if image_id in self._results.image_ids:
                # The buffer keeps the first copy, and the engines choose among all by content.
                repeat = InstanceResults(None, use_time=False, apart=self._kwargs["use_ext"])
                repeat.add(image_id, categories, scores, boxes, encoded)
                self._send()
                for engine in self._engines():
                    self._feed(engine, repeat, set())
                return
            self._results.add(image_id, categories, scores, boxes, encoded)
            if self._results.num_images - len(self._sent[0]) >= _IMAGES_A_BATCH:
                self._send()

    def get_result_buffer(self) -> Any:
        """COCO's results so far. `get` also scores those that other workers' buffers add to it."""
        return self._results.buffer

    def result(self, iou_type: str = "segm") -> Result:
        """The `Result` for the masks, or with ``"bbox"`` for the boxes."""
        if iou_type not in ("bbox", "segm"):
            raise ValueError(f"iou_type must be 'bbox' or 'segm', got {iou_type!r}")
        return super().result() if iou_type == "segm" else Result(self._whole(self._boxes._evaluator))

    def _place_of(self, image_ids: Any) -> int:
        """Where the image of an `update` stands in the data set."""
        if self._by_position not in (None, image_ids is None):
            raise ValueError("image_ids must be given on every call or on none")
        if image_ids is not None:
            return self._truth.image_indices_of(checked_ids(image_ids, 1).tolist(), "image_ids").item()
        place = self._kwargs["starting_id"] + self._results.num_images
        if place >= len(self._truth.places):
            raise ValueError(
                f"the dataset has only {len(self._truth.places)} images. Call reset() between passes."
            )
        return place

    def _engines(self) -> tuple[Evaluator, Evaluator]:
        return self._evaluator, self._boxes._evaluator

    def _send(self) -> None:
        """Give each engine the images that it lacks."""
        with self._evaluator.lock:
            for engine, sent in zip(self._engines(), self._sent):
                self._feed(engine, self._results, sent)
            self._results.forget_edges()

    def _feed(self, engine: Evaluator, results: InstanceResults, sent: set[Any]) -> None:
        """Feed the images whose ids are not in ``sent``, and add them to it."""
        truth = self._truth
        new_ids = sorted(results.image_ids - sent)
        is_new = np.zeros(len(truth.places), bool)
        is_new[truth.image_indices_of(new_ids, "image_ids")] = True
        dets = results.own(truth, engine.rules, new_ids)
        dataset = truth.dataset._replace(dets=dets).of_images(is_new)
        for batch in batches_for(engine, dataset):
            feed(engine, dataset, batch)
            sent.update(dataset.image_ids[batch.images].tolist())

    def _fitted(self, pixels: np.ndarray, height: int, width: int) -> np.ndarray:
        """Masks that are nearly of their image's size, cropped or padded to it. Others stay as they are.

        GluonCV's scripts rebuild an image's width from the rounded scale of its height. They paste each mask
        at its box, so only the canvas is off, and by more for a long image.
        """
        if pixels.ndim != 3 or not len(pixels) or pixels.shape[1:] == (height, width):
            return pixels
        _, mask_height, mask_width = pixels.shape
        if abs(mask_height - height) > 2 or abs(mask_width - width) > max(2, width / 100):
            return pixels
        if not self._has_fitted:
            warn(
                f"Masks of {mask_width} x {mask_height} came for an image of {width} x {height}, as happens "
                "where a script rebuilds the size from a rounded scale. Such masks are cropped or padded at "
                "the right and the bottom, and scored.",
                InputWarning,
            )
            self._has_fitted = True
        fitted = np.zeros((len(pixels), height, width), pixels.dtype)
        fitted[:, :mask_height, :mask_width] = pixels[:, :height, :width]
        return fitted

    def _kept(
        self, arguments: tuple[Any, ...], place: int
    ) -> tuple[list[Any], np.ndarray, np.ndarray, np.ndarray]:
        """The categories, scores, boxes and masks that count, rounded as in GluonCV's results file."""
        arrays = checked_arrays(arguments, _ARGUMENTS)
        boxes, labels, scores, pixels = (to_host(one) if isinstance(one, NDArray) else one for one in arrays)
        count, sizes = len(boxes), self._truth.dataset.sizes
        size = pixels.shape[1:]
        if sizes is not None and not np.isnan(sizes[place, 0]):
            size = sizes[place, ::-1].astype(int).tolist()
            pixels = self._fitted(pixels, *size)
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
        """With the images that did not come here: other workers' results, or else misses.

        With image ids, and no results from other workers, those images do not count.
        """
        self._send()
        card, truth = engine.scorecard(), self._truth
        if self._by_position is False and not self._results.num_foreign:
            return card
        state = card, self._results.num_foreign
        if self._completed.get(card.rules, (None,))[0] != state:
            unseen = ~np.isin(truth.dataset.image_ids, card.records.image_ids)
            whole = card
            if unseen.any():
                if not self._results.num_foreign and engine is self._evaluator:
                    seen = f"{card.records.num_images} out of {len(unseen)}"
                    warn(f"Recorded {seen} validation images, incomplete results", InputWarning)
                rest = truth.dataset._replace(dets=self._results.foreign(truth, card.rules)).of_images(unseen)
                options = self._kwargs["diagnostics"], self._kwargs["memory_mb"]
                whole = merge_scorecards([card, score(rest, card.rules, mx.cpu(), *options)])
            self._completed[card.rules] = state, whole
        return self._completed[card.rules][1]

    def _seen_so_far(self, card: Scorecard) -> Scorecard:
        return card if self._results.num_foreign else self._evaluator.scorecard()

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
        sent = tuple(set(ids) for ids in self._sent)
        return {**super().__getstate__(), "_truth": None, "_completed": {}, "_sent": sent}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_sent" not in state:  # Release 2 took images by position alone.
            image_ids = list(self._results.image_ids)
            self._by_position = True if image_ids else None
            self._has_fitted = False
            self._sent = tuple(set(image_ids[: engine.arrivals]) for engine in self._engines())


_metrics: weakref.WeakSet[COCOInstanceMetric] = weakref.WeakSet()


def _leave_nothing_on_a_gpu() -> None:
    """GluonCV's training script calls `get` in a forked process, which can use no GPU."""
    for metric in list(_metrics):
        if "_sent" in vars(metric):
            metric._send()
            metric._evaluator.flush()
            metric._boxes._evaluator.flush()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_leave_nothing_on_a_gpu)
