"""GluonCV's COCO metric for poses."""

from __future__ import annotations

import json
from collections import OrderedDict
from typing import Any

import numpy as np

from ..arguments import real_number
from ..device.evaluator import Evaluator
from ..device.intake.geometry_inputs import keypoint_batch
from ..device.intake.image_ids import checked_ids
from ..metric.detailed import DetailedMetric
from ..metric.outputs.publisher import Output
from ..offline.batching import Batches
from ..scoring.scorecard import Scorecard
from ..scoring.summary import pycocotools_text, statistics
from ..storage.atomic import replacing
from ..structures.dataset import DetectionTable, padded_rows
from ..structures.rules import Rules, make_rules
from .arguments import require_only_ground_truth
from .people import People
from .registry import registered
from .results_file import checked_path
from .truth import Truth

_PERSON = 1  # COCO's category id
_NAMES = "AP", "Ap .5", "AP .75", "AP (M)", "AP (L)", "AR", "AR .5", "AR .75", "AR (M)", "AR (L)"


@registered
class COCOKeyPointsMetric(DetailedMetric):
    """COCO's AP for keypoints, against a data set's own annotations.

    Parameters
    ----------
    dataset
        GluonCV's ``COCOKeyPoints``.
    save_prefix, use_time, cleanup
        Unless ``cleanup``, `get` writes the results file ``<save_prefix>[_<time>].json``.
    in_vis_thresh
        A person's score is multiplied by the mean of those ``maxvals`` that exceed this.
    data_shape
        Unused, as in GluonCV.

    The other options are those of `gpu_map.COCOKeypointMetric`.
    """

    def __init__(
        self,
        dataset: Any,
        save_prefix: str,
        use_time: bool = True,
        cleanup: bool = False,
        in_vis_thresh: float = 0.2,
        data_shape: tuple[int, int] | None = None,
        *,
        sigmas: Any = None,
        **options: Any,
    ) -> None:
        own = {"dataset": dataset, "save_prefix": save_prefix, "use_time": use_time, "cleanup": cleanup}
        own.update(
            in_vis_thresh=real_number(in_vis_thresh, "in_vis_thresh"), data_shape=data_shape, sigmas=sigmas
        )
        if options.get("box_format", "xyxy") != "xyxy" or options.get("num_images") is not None:
            raise ValueError(
                "COCOKeyPointsMetric takes people, not boxes or images: no box_format or num_images"
            )
        if options.get("image_ids") is not None:
            raise ValueError("COCOKeyPointsMetric takes each person's image id in update, as imgid")
        self.dataset = dataset
        self._results_file = None if cleanup else checked_path(save_prefix, use_time)
        super().__init__(
            make_rules("coco", {"iou_type": "keypoints", "sigmas": sigmas}),
            own,
            **{"name": "COCOMeanAP", **options},
        )

    def reset(self) -> None:
        """Forget everything."""
        super().reset()
        self._people = People(len(self._evaluator.rules.sigmas or ()), self._kwargs["in_vis_thresh"])
        self._scored: int | None = None  # how many of them the evaluator has

    def reset_local(self) -> None:
        """Does nothing, as in GluonCV: the figures are always those of the whole pass."""

    def update(self, preds: Any, maxvals: Any, score: Any, imgid: Any, *args: Any, **kwargs: Any) -> None:
        """Add people in any order: points (B, K, 2), their peaks (B, K, 1), scores and image ids (B,)."""
        require_only_ground_truth(args, kwargs, "imgid")
        arrays = self._people.checked(preds, maxvals, score)
        places = self._truth.image_indices_of(checked_ids(imgid, len(arrays[0])).tolist(), "imgid")
        with self._evaluator.lock:
            self._people.add(arrays, places, self._evaluator.ctx)

    def _names_and_values(self, window: bool) -> tuple[Any, Any]:
        """As GluonCV: the summary is printed, and comes back with -1 for NaN, followed by the AP."""
        self._values(window)
        card = self._scorecard()
        print(pycocotools_text(card))
        figures = OrderedDict(zip(_NAMES, np.nan_to_num(list(statistics(card).values()), nan=-1)))
        return figures, figures["AP"]

    def _scorecard(self, window: bool = False) -> Scorecard:
        """Any image may get another person at any time, so all are matched when they are asked for."""
        with self._evaluator.lock:
            engine, people, truth = self._evaluator, self._people, self._truth.dataset
            if self._scored != len(people):
                self._scored = None
                engine.reset()
                places = people.places()
                unused = np.zeros(len(places))  # Only the people's images and size decide the batches.
                found = DetectionTable(
                    places, unused, unused, unused, np.empty((len(places), 3 * people.num_points)), unused
                )
                for images, rows, chosen in Batches(
                    truth._replace(dets=found), engine.budget.stage_bytes // 8
                ):
                    labels = truth.gts.padded(rows), padded_rows(np.asarray(truth.gts.geometry), rows)
                    arrays = (*people.taken(chosen, self._truth.class_ids[_PERSON]), *labels)
                    engine.add(
                        [keypoint_batch(arrays, people.num_points, engine.ctx)], truth.image_ids[images]
                    )
                self._scored = len(people)
            return engine.scorecard()

    def _shard(self) -> Scorecard:
        raise ValueError("an image's people may be on any worker; gather with gpu_map.COCOKeypointMetric")

    def _outputs(self) -> dict[str, Output]:
        return {**super()._outputs(), **({"the results file": self._write} if self._results_file else {})}

    def _write(self, step: int, result: Any) -> None:
        ids, rows = (
            self._truth.dataset.image_ids[self._people.places()].tolist(),
            self._people.on_host().tolist(),
        )
        entries = [
            {"image_id": id_, "category_id": _PERSON, "keypoints": row[1:], "score": row[0]}
            for id_, row in zip(ids, rows)
        ]
        with replacing(self._results_file) as file:  # type: ignore[arg-type]
            file.write(json.dumps(entries).encode())

    def _new_evaluator(self, rules: Rules, class_names: Any, labels: Any = None) -> Evaluator:
        self._truth = Truth(self.dataset, rules)
        if _PERSON not in self._truth.class_ids:
            raise ValueError(f"the dataset must have a category of id {_PERSON}, which its people are given")
        return super()._new_evaluator(rules, self._truth.dataset.class_names)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_truth": None}
