"""A COCO data set's ground truth, kept on the device, and GluonCV's treatment of predictions."""

from __future__ import annotations

from typing import Any, Callable, Iterator

import numpy as np

from .runtime import Context, NDArray, nd
from .scene import Rows
from .segments import owners, positions, where_true
from .transfer import constant, to_host, upload


class DatasetTruth:
    """Pairs a chunk's predictions with the annotations of its images.

    Parameters
    ----------
    dataset
        GluonCV's ``COCODetection``, or anything with its ``coco`` and ``contiguous_id_to_json``.
    score_floor
        Detections that score less are dropped.
    transform
        Gives the (2, 3) matrix from the network's coordinates to those of an image, for its COCO entry.
    keep_results
        Whether to copy the boxes to the host for `results`.
    """

    def __init__(
        self, dataset: Any, score_floor: float, transform: Callable[[dict], Any] | None, keep_results: bool
    ) -> None:
        content = dataset.coco.dataset
        entries = {entry["id"]: entry for entry in content["images"]}
        self.image_ids = np.array(sorted(entries))
        self._categories = dict(dataset.contiguous_id_to_json)
        self._score_floor = float(score_floor)
        self._transforms = None  # (I, 6)
        if transform is not None:
            matrices = [transform(entries[id_]) for id_ in self.image_ids.tolist()]
            self._transforms = np.array(matrices, np.float64).reshape(len(matrices), 6)

        classes = {category: class_id for class_id, category in self._categories.items()}
        known = [
            note
            for note in content.get("annotations", ())
            if note["image_id"] in entries and note["category_id"] in classes
        ]
        known.sort(key=lambda note: note["image_id"])
        self._annotations = np.array([_row(note, classes) for note in known], np.float64)  # (G, 8)
        images = self.places(np.array([note["image_id"] for note in known], self.image_ids.dtype))
        self._starts = np.searchsorted(images, np.arange(len(entries) + 1))  # (I + 1,)
        self._uploaded: dict[tuple[Context, str], NDArray] = {}
        self._results: dict[Any, np.ndarray] | None = {} if keep_results else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_uploaded": {}}

    def places(self, ids: np.ndarray) -> np.ndarray:
        """Where the ids stand among the data set's; raises for one that is not there."""
        comparable = (ids.dtype.kind == "U") == (self.image_ids.dtype.kind == "U") and len(self.image_ids)
        places = np.searchsorted(self.image_ids, ids) if comparable else np.zeros(len(ids), int)
        unknown = ids[self.image_ids.take(places, mode="clip") != ids] if comparable else ids
        if len(unknown):
            raise ValueError(f"image_ids must be ids of the dataset's images, got {unknown[0].item()!r}")
        return places

    def count(self, ids: np.ndarray) -> int:
        """How many annotations these images have."""
        return int(np.diff(self._starts)[self.places(ids)].sum())

    def pair(self, preds: Rows | None, ids: np.ndarray, ctx: Context) -> tuple[Rows | None, Rows | None]:
        """The predictions as GluonCV would write them, and the labels, for a chunk of these images."""
        places = self.places(ids)
        return None if preds is None else self._detections(preds, ids, places), self._labels(places, ctx)

    def results(self) -> Iterator[dict[str, Any]]:
        """The entries of COCO's results file, by image id."""
        for id_, rows in sorted((self._results or {}).items()):
            for class_id, score, *box in rows.tolist():
                if class_id in self._categories:
                    yield {
                        "image_id": id_,
                        "category_id": self._categories[class_id],
                        "bbox": box,
                        "score": score,
                    }

    def forget_results(self) -> None:
        if self._results:
            self._results = {}

    def _labels(self, places: np.ndarray, ctx: Context) -> Rows | None:
        counts = np.diff(self._starts)[places]
        filled, total = np.flatnonzero(counts), int(counts.sum())
        if not total:
            return None
        starts = (np.cumsum(counts) - counts)[filled]
        table = upload(
            np.stack([filled, starts, self._starts[places[filled]] - starts]).astype(np.float64), ctx
        )
        owner = owners(table[1], total)  # (G,)
        rows = self._on(ctx, "_annotations").take(positions(total, ctx) + table[2].take(owner))
        columns = nd.transpose(rows)  # (8, G)
        return Rows(
            table[0].take(owner),
            columns[0],
            columns[1:5],
            flags=columns[5],
            areas=columns[6],
            box_areas=columns[7],
        )

    def _detections(self, preds: Rows, ids: np.ndarray, places: np.ndarray) -> Rows | None:
        ctx = preds.classes.context
        # Not `scores >= floor`: a NaN score stays, and ranks last.
        kept = where_true(nd.logical_not(preds.scores < constant((self._score_floor,), ctx)))
        if not len(kept):
            return None
        preds = preds.take(kept)
        low, high = preds.corners[0:2], preds.corners[2:4]  # (2, D) each
        if self._transforms is not None:
            matrices = self._on(ctx, "_transforms").take(upload(places.astype(np.float64), ctx))  # (I, 6)
            matrices = nd.transpose(matrices.take(preds.images).reshape((-1, 2, 3)))  # (3, 2, D)
            low, high = (matrices[0] * xy[0:1] + matrices[1] * xy[1:2] + matrices[2] for xy in (low, high))
        size = high - (low - 1)  # (2, D)
        if self._results is not None:
            self._keep(preds, low, size, ids, self._results)
        sides = nd.relu(size)
        return preds._replace(corners=nd.concat(low, low + size, dim=0), box_areas=sides[0] * sides[1])

    @staticmethod
    def _keep(
        preds: Rows, low: NDArray, size: NDArray, ids: np.ndarray, results: dict[Any, np.ndarray]
    ) -> None:
        columns = nd.concat(nd.stack(preds.classes, preds.scores), low, size, dim=0)
        cuts = np.searchsorted(to_host(preds.images, "int32"), np.arange(1, len(ids)))
        for id_, rows in zip(ids.tolist(), np.split(to_host(columns).T, cuts)):
            results.setdefault(id_, rows)

    def _on(self, ctx: Context, table: str) -> NDArray:
        if (ctx, table) not in self._uploaded:
            self._uploaded[ctx, table] = upload(getattr(self, table), ctx)
        return self._uploaded[ctx, table]


def _row(note: dict[str, Any], classes: dict[Any, int]) -> list[float]:
    x, y, width, height = note["bbox"]
    area = max(width, 0) * max(height, 0)
    return [
        classes[note["category_id"]],
        x,
        y,
        x + width,
        y + height,
        note.get("iscrowd", 0),
        note.get("area", area),
        area,
    ]
