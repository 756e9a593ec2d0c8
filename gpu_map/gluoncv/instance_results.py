"""Mask R-CNN's results in COCO's form: for the file, and for GluonCV's way of gathering them from workers."""

from __future__ import annotations

import json
from typing import Any, KeysView

import numpy as np

from ..storage.atomic import replacing
from ..structures import rle
from ..structures.dataset import DetectionTable
from ..structures.rules import Rules
from .results_file import checked_path
from .truth import Truth


class InstanceResults:
    """One list of entries; or if ``apart``, one for the boxes and one for the masks."""

    def __init__(self, save_prefix: str | None, use_time: bool, apart: bool) -> None:
        suffixes = ("_bbox", "_segm") if apart else ("",)
        self.paths = (
            [] if save_prefix is None else [checked_path(save_prefix, use_time, end) for end in suffixes]
        )
        self._apart = apart
        self.clear()

    def clear(self) -> None:
        self._lists: tuple[list[dict[str, Any]], ...] = ([], []) if self._apart else ([],)
        self._own: dict[Any, range] = {}  # each image's entries
        self._with_edges: dict[int, rle.Encoded] = {}  # by entry, so that they need no decoding

    @property
    def buffer(self) -> Any:
        return self._lists if self._apart else self._lists[0]

    @property
    def num_images(self) -> int:
        return len(self._own)

    @property
    def image_ids(self) -> KeysView[Any]:
        """This worker's, in their order of arrival."""
        return self._own.keys()

    @property
    def num_foreign(self) -> int:
        return len(self._lists[0]) - sum(map(len, self._own.values()))

    def add(
        self, image_id: Any, categories: list[Any], scores: np.ndarray, boxes: np.ndarray, encoded: list[Any]
    ) -> None:
        places = range(len(self._lists[0]), len(self._lists[0]) + len(encoded))
        self._with_edges.update(zip(places, encoded))
        for category, score, box, mask in zip(categories, scores.tolist(), boxes.tolist(), encoded):
            head = {"image_id": image_id, "category_id": category}
            segmentation = {"size": list(map(int, mask["size"])), "counts": mask["counts"].decode()}
            self._lists[0].append({**head, "bbox": box, "score": score})
            if self._apart:
                self._lists[1].append({**head, "score": score})
            self._lists[-1][-1]["segmentation"] = segmentation
        self._own[image_id] = places

    def own(self, truth: Truth, rules: Rules, image_ids: list[Any]) -> DetectionTable:
        """The detections of some of this worker's images."""
        return self._table([at for id_ in image_ids for at in self._own[id_]], truth, rules)

    def foreign(self, truth: Truth, rules: Rules) -> DetectionTable:
        """Those that were added to the buffer, for other images than this worker's."""
        places = [at for at, entry in enumerate(self._lists[0]) if entry["image_id"] not in self._own]
        return self._table(places, truth, rules)

    def forget_edges(self) -> None:
        self._with_edges = {}

    def write(self) -> None:
        """GluonCV's scripts add the first worker's own entries again. They are left out."""
        for path, entries in zip(self.paths, self._lists):
            once = [
                entry for at, entry in enumerate(entries) if at in self._own.get(entry["image_id"], (at,))
            ]
            with replacing(path) as file:
                file.write(json.dumps(once).encode())

    def _table(self, places: list[int], truth: Truth, rules: Rules) -> DetectionTable:
        entries, details, rows = [self._lists[0][at] for at in places], np.empty(len(places), object), []
        for row, (at, entry) in enumerate(zip(places, entries)):
            x, y, width, height = entry["bbox"]
            size = width * height
            if rules.iou_type == "segm":
                details[row] = self._with_edges.get(at) or rle.encoded(
                    self._lists[-1][at]["segmentation"], (np.nan, np.nan)
                )
                size = rle.pycocotools().area(details[row]) if self._apart else size
            rows.append(
                (truth.class_ids[entry["category_id"]], entry["score"], x, y, x + width, y + height, size)
            )
        images = truth.image_indices_of([entry["image_id"] for entry in entries], "the buffer")
        classes, scores, *corners, areas = np.array(rows, np.float64).reshape(-1, 7).T
        return DetectionTable(
            images, classes.astype(np.int64), np.column_stack(corners), areas, details, scores
        )
