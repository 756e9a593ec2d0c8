"""What GluonCV's three COCO metrics share: a data set's ground truth, whole passes, and a results file."""

from __future__ import annotations

from typing import Any, ClassVar, Mapping, Sequence

import numpy as np

from ..device.evaluator import Evaluator
from ..device.intake.image_ids import checked_ids
from ..device.ops.mxnet_runtime import mx
from ..device.stage_matching import LabelSource
from ..exceptions import InputWarning, warn
from ..metric.base import BaseMetric
from ..metric.outputs.publisher import Output
from ..offline.engine import score, score_and_check
from ..result import Result
from ..scoring.merging import merge_scorecards
from ..scoring.scorecard import Scorecard
from ..structures.dataset import DetectionTable
from ..structures.rules import Rules
from .ground_truth import DatasetGroundTruth
from .results_file import results_paths, write_results

# The scripts make one call for VOC's metric and COCO's, so COCO's gets these although it has a data set.
_GROUND_TRUTH = ("gt_bboxes", "gt_labels", "gt_difficults")


class DatasetMetric(BaseMetric):
    """A metric whose ground truth comes from ``dataset.coco``, and not through `update`."""

    # Whether the network's class ids go to the engine as they are, without being looked up on the host.
    _keeps_class_ids: ClassVar[bool] = False

    def __init__(self, rules: Rules, suffixes: Sequence[str] = ("",)) -> None:
        """``suffixes`` has one for the name of each results file."""
        options = self._kwargs
        self.dataset = options["dataset"]
        self._results_paths = (
            [] if options["cleanup"] else results_paths(options["save_prefix"], options["use_time"], suffixes)
        )
        super().__init__(rules, None)

    def reset(self) -> None:
        """Forget all images. The step advances if anything was written at it."""
        super().reset()
        self._by_position: bool | None = None  # whether images come without ids; None until the first
        self._completed: dict[Rules, tuple[Scorecard, int, Scorecard]] = {}

    def reset_local(self) -> None:
        """Does nothing, as in GluonCV: the values are always those of the whole pass."""

    def _results(self) -> list[list[dict[str, Any]]]:
        """The entries of each results file."""
        raise NotImplementedError

    def _label_source(self) -> LabelSource | None:
        """Where the engine looks the ground truth up, if batches bring none."""
        return None

    def _image_indices(self, image_ids: Any, count: int, num_seen: int) -> np.ndarray:
        """Where an update's images stand in the data set. Without ids, they follow those that were seen."""
        if self._by_position not in (None, image_ids is None):
            raise ValueError("image_ids must be given on every call or on none")
        if image_ids is not None:
            return self._gts.image_indices_of(checked_ids(image_ids, count).tolist())
        if num_seen + count > len(self._gts):
            raise ValueError(
                f"the dataset has only {len(self._gts)} images, and this call would make {num_seen + count}. "
                "Call reset() between passes."
            )
        return np.arange(num_seen, num_seen + count)

    def _whole(self, card: Scorecard, num_foreign: int = 0) -> Scorecard:
        """With the images that did not come here: other workers' detections, or else misses.

        With image ids, and nothing from other workers, those images do not count.
        """
        if self._by_position is False and not num_foreign:
            return card
        known = self._completed.get(card.rules)
        if known is None or known[0] is not card or known[1] != num_foreign:
            known = self._completed[card.rules] = card, num_foreign, self._with_unseen(card, num_foreign > 0)
        return known[2]

    def _with_unseen(self, card: Scorecard, has_foreign: bool) -> Scorecard:
        dataset = self._gts.dataset
        seen = set(card.records.image_ids.tolist())
        is_unseen = np.array([image_id not in seen for image_id in dataset.image_ids.tolist()], bool)
        if not is_unseen.any():
            return card
        # On the CPU, since GluonCV's script calls `get` in a forked process.
        how = card.rules, mx.cpu(), self._kwargs["diagnostics"], self._kwargs["memory_mb"]
        if has_foreign:
            rest = score(dataset._replace(dets=self._foreign_dets(card.rules)).of_images(is_unseen), *how)
        else:
            if card.rules == self._evaluator.rules:
                warn(
                    f"Recorded {len(seen)} out of {len(is_unseen)} validation images, incomplete results",
                    InputWarning,
                )
            rest = score_and_check(dataset.of_images(is_unseen), *how)[0]
        return merge_scorecards([card, rest])

    def _foreign_dets(self, rules: Rules) -> DetectionTable:
        """Those that other workers have added."""
        raise NotImplementedError

    def _outputs(self) -> dict[str, Output]:
        outputs = super()._outputs()
        if self._results_paths:
            outputs["the results file"] = self._write_results
        return outputs

    def _write_results(self, step: int, result: Result) -> None:
        for path, entries in zip(self._results_paths, self._results()):
            write_results(path, entries)

    def _new_evaluator(self, rules: Rules, class_names: Any, gts: LabelSource | None = None) -> Evaluator:
        self._gts = DatasetGroundTruth(self.dataset, rules, self._keeps_class_ids)
        return super()._new_evaluator(rules, self._gts.dataset.class_names, self._label_source())

    def _not_pickled(self) -> tuple[str, ...]:
        return (*super()._not_pickled(), "_gts", "_completed")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._completed = {}


def refuse_options(metric: str, options: Mapping[str, Any], reason: str) -> None:
    """For the common options that mean nothing where `update` takes no labels and no padded batch."""
    if options["box_format"] != "xyxy" or options["num_images"] is not None:
        raise ValueError(f"{metric} {reason}: no box_format or num_images")


def require_only_ground_truth(args: Sequence[Any], kwargs: Mapping[str, Any], ids_keyword: str) -> None:
    """Anything else would be dropped."""
    for name in kwargs:
        if name not in _GROUND_TRUTH:
            raise TypeError(
                f"update() got an unexpected keyword argument {name!r}. Image ids go in {ids_keyword}."
            )
    lacks_labels = len(args) == 1 and "gt_labels" not in kwargs
    if lacks_labels or len(args) > len(_GROUND_TRUTH):
        raise TypeError(
            f"only {', '.join(_GROUND_TRUTH)} may follow the arguments of update(), but it got {len(args)} "
            f"more. Image ids go in {ids_keyword}."
        )
