"""A COCO data set's ground truth, sent to the device by the chunk, and GluonCV's view of predictions."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import numpy as np

from ..device.ops.graph import Task, graph, host_int
from ..device.ops.mxnet_runtime import Context
from ..device.ops.segments import flatnonzero
from ..device.ops.tensor import Tensor, concatenate
from ..device.ops.transfer import fetch, padded, upload
from ..device.tables import ChunkSide, Rows, take_or_pad
from ..records import id_array
from .results_file import ResultsFile


class DatasetGroundTruth(NamedTuple):
    """A data set's ground truth, by ascending image id."""

    image_ids: np.ndarray  # (I,)
    starts: np.ndarray  # (I + 1,) where each image's rows begin
    rows: np.ndarray  # (G, 8) class id, x1, y1, x2, y2, crowd, stored area, w * h
    transforms: np.ndarray | None  # (I, 6) the (2, 3) matrix from the network's coordinates to the image's

    @classmethod
    def of(cls, dataset: Any, transform: Callable[[dict], Any] | None) -> DatasetGroundTruth:
        """From GluonCV's ``COCODetection``. ``transform`` gives the matrix for an image's COCO entry."""
        content = dataset.coco.dataset
        entries = {entry["id"]: entry for entry in content["images"]}
        places = {id_: place for place, id_ in enumerate(sorted(entries))}
        classes = {category: class_id for class_id, category in dataset.contiguous_id_to_json.items()}
        notes = content.get("annotations", ())
        known = [note for note in notes if note["image_id"] in places and note["category_id"] in classes]
        known.sort(key=lambda note: note["image_id"])
        starts = np.searchsorted([places[note["image_id"]] for note in known], np.arange(len(places) + 1))
        rows = np.array([_row(note, classes) for note in known], np.float64).reshape(-1, 8)
        transforms = None
        if transform is not None:
            transforms = np.array([transform(entries[id_]) for id_ in places], np.float64).reshape(
                len(places), 6
            )
        return cls(id_array(list(places)), starts, rows, transforms)

    def places(self, ids: np.ndarray) -> np.ndarray:
        """Where the ids stand among the data set's; raises for one that is not there."""
        comparable = ids.dtype == self.image_ids.dtype and len(self.image_ids)
        places = np.searchsorted(self.image_ids, ids) if comparable else np.zeros(len(ids), int)
        unknown = ids[self.image_ids.take(places, mode="clip") != ids] if comparable else ids
        if len(unknown):
            raise ValueError(f"image_ids must be ids of the dataset's images, got {unknown.item(0)!r}")
        return places


class DatasetLabels:
    """The engine's `LabelSource` for a data set. Detections that score below the floor are dropped."""

    def __init__(
        self, annotations: DatasetGroundTruth, score_floor: float, results: ResultsFile | None
    ) -> None:
        self.annotations, self.score_floor, self.results = annotations, score_floor, results

    def counts(self, ids: np.ndarray) -> np.ndarray:
        return np.diff(self.annotations.starts)[self.annotations.places(ids)]

    def pair(
        self, preds: ChunkSide | None, ids: np.ndarray, ctx: Context
    ) -> Task[tuple[ChunkSide | None, ChunkSide | None]]:
        return None if preds is None else (yield from self._detections(preds, ids)), self._labels(ids, ctx)

    def _detections(self, preds: ChunkSide, ids: np.ndarray) -> Task[ChunkSide | None]:
        transforms = self.annotations.transforms
        if transforms is not None:
            transforms = padded(transforms[self.annotations.places(ids)])
        rows, entries, count = yield from _as_written(
            preds.rows, transforms, self.score_floor, self.results is not None
        )
        if self.results is not None and entries is not None:
            self.results.add(ids, fetch(rows.images, count), fetch(entries, count))
        return ChunkSide(rows, count, preds.most) if count else None

    def _labels(self, ids: np.ndarray, ctx: Context) -> ChunkSide | None:
        counts = self.counts(ids)
        if not counts.any():
            return None
        images = np.repeat(np.arange(len(ids), dtype=np.int32), counts)  # (G,)
        shifts = self.annotations.starts[self.annotations.places(ids)] - (np.cumsum(counts) - counts)
        table = self.annotations.rows[np.arange(len(images)) + shifts[images]]  # (G, 8)
        columns = images, table[:, 0], table[:, [1, 2, 3, 4, 7]], table[:, 5], table[:, 6]
        image, class_id, geometry, crowds, areas = (upload(padded(column), ctx) for column in columns)
        return ChunkSide(Rows(image, class_id, geometry, None, crowds, areas), len(images), int(counts.max()))


@graph
def _as_written(
    preds: Rows, transforms: Tensor | None, score_floor: float, with_entries: bool
) -> tuple[Rows, Tensor | None, int]:
    """The predictions as GluonCV would write them and pycocotools read them, and the file's rows."""
    assert preds.scores is not None
    # Not `scores >= floor`: a NaN score stays, and ranks last.
    kept, count = flatnonzero((preds.images >= 0) > (preds.scores < score_floor))
    scores, preds = preds.scores.take(kept), take_or_pad(preds, kept)
    corners = preds.geometry.T.astype(np.float64)  # (4, D)
    low, high = corners[0:2], corners[2:4]
    if transforms is not None:
        matrices = transforms.take(preds.images).reshape(-1, 2, 3).T  # (3, 2, D)
        low, high = (matrices[0] * xy[0:1] + matrices[1] * xy[1:2] + matrices[2] for xy in (low, high))
    size = high - (low - 1)  # (2, D)
    sides = size.maximum(0)
    geometry = concatenate([low, low + size, sides[0:1] * sides[1:2]]).T  # (D, 5)
    heads = [column.astype(np.float64).reshape(1, -1) for column in (preds.classes, scores)]
    entries = concatenate([*heads, low, size]).T if with_entries else None  # (D, 6)
    return preds._replace(geometry=geometry), entries, host_int(count)


def _row(note: dict[str, Any], classes: dict[Any, int]) -> list[float]:
    x, y, width, height = note["bbox"]
    area = max(width, 0) * max(height, 0)
    corners = x, y, x + width, y + height
    return [classes[note["category_id"]], *corners, note.get("iscrowd", 0), note.get("area", area), area]
