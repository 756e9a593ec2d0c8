"""Ground truth and detections as the readers deliver them, and their way into padded batches."""

from __future__ import annotations

import itertools
from typing import NamedTuple, Sequence

import numpy as np

from ..findings import OtherImages
from ..records import ClassLists
from ..scoring.origin import Origin

_USUAL_MASK_BYTES = 2048


class BoxTable(NamedTuple):
    """The boxes of all images, in the order of their files."""

    images: np.ndarray  # (n,) int64, positions in the image ids
    values: np.ndarray  # (n, columns) float64
    details: np.ndarray | None = None  # (n,) encoded masks, or (n, K, 3) keypoints

    def of_images(self, kept: np.ndarray) -> BoxTable:
        """The rows of the images in an (I,) mask, which are numbered anew."""
        some = self.take(kept[self.images])
        return some._replace(images=(np.cumsum(kept) - 1)[some.images])

    def take(self, rows: np.ndarray | slice) -> BoxTable:
        return BoxTable(
            self.images[rows], self.values[rows], None if self.details is None else self.details[rows]
        )


class Dataset(NamedTuple):
    """The last columns of the rows matter to COCO's rules only."""

    class_names: tuple[str, ...] | None
    image_ids: np.ndarray  # (I,) int64 or str, distinct and ascending
    objects: BoxTable  # id, x1, y1, x2, y2, difficult or crowd, stored area, w * h
    detections: BoxTable  # id, score, x1, y1, x2, y2, w * h
    # What only files know.
    box_formats: tuple[str, str] | None = None  # in which the two sides were read
    sizes: np.ndarray | None = None  # (I, 2) each image's width and height, or NaN
    other_images: OtherImages | None = None
    class_lists: Sequence[ClassLists] = ()  # LVIS's, by image
    sources: tuple[str, str] = ("truth", "detections")
    origin: Origin = Origin()

    def of_images(self, kept: np.ndarray) -> Dataset:
        """The images in an (I,) mask."""
        other = self.other_images
        if other is not None:
            numbers = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
            other = other._replace(positions=numbers[other.positions[kept]])
        return self._replace(
            image_ids=self.image_ids[kept],
            objects=self.objects.of_images(kept),
            detections=self.detections.of_images(kept),
            sizes=None if self.sizes is None else self.sizes[kept],
            other_images=other,
            class_lists=list(itertools.compress(self.class_lists, kept)),
        )


class PaddedRows(NamedTuple):
    """Some images, with the numbers of their rows, padded with -1."""

    images: slice
    objects: np.ndarray  # (B, M)
    detections: np.ndarray  # (B, N)


class Batches(Sequence):
    """Runs of images, each made when it is asked for.

    Padded, a batch takes at most ``max_bytes``, or holds one image, so a crowded image pads few others.
    """

    def __init__(self, dataset: Dataset, max_bytes: int) -> None:
        self._tables = [
            _ByImage(rows, len(dataset.image_ids)) for rows in (dataset.objects, dataset.detections)
        ]
        label_bytes, pred_bytes = (table.bytes_by_image for table in self._tables)
        self._runs = _runs(label_bytes, pred_bytes, max_bytes)

    def __len__(self) -> int:
        return len(self._runs)

    def __getitem__(self, index: int) -> PaddedRows:  # type: ignore[override]
        start, stop = self._runs[index]
        return PaddedRows(slice(start, stop), *(table.padded(start, stop) for table in self._tables))


def padded_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(B, N, ...) with -1 for the padding."""
    batch = np.full((*rows.shape, *values.shape[1:]), -1.0)
    batch[rows >= 0] = values[rows[rows >= 0]]
    return batch


class _ByImage:
    def __init__(self, rows: BoxTable, num_images: int) -> None:
        self._order = np.argsort(rows.images, kind="stable")  # stable, since ties rank by row
        self._counts = np.bincount(rows.images, minlength=num_images)  # (I,)
        self._starts = np.append(0, np.cumsum(self._counts))  # (I + 1,)
        details = 0 if rows.details is None else max(rows.details[:1].nbytes, _USUAL_MASK_BYTES)
        self.bytes_by_image = (np.maximum(self._counts, 1) * (rows.values.shape[1] * 8 + details)).tolist()

    def padded(self, start: int, stop: int) -> np.ndarray:
        counts = self._counts[start:stop]  # (B,)
        rows = np.full((len(counts), max(counts.max(), 1)), -1)
        rows[np.arange(rows.shape[1]) < counts[:, None]] = self._order[
            self._starts[start] : self._starts[stop]
        ]
        return rows


def _runs(label_bytes: list[int], pred_bytes: list[int], max_bytes: int) -> list[tuple[int, int]]:
    """The longest runs of images that fit when padded to their widest."""
    starts: list[int] = []
    widest_labels = widest_preds = 0
    for image, (labels, preds) in enumerate(zip(label_bytes, pred_bytes)):
        widest_labels, widest_preds = max(widest_labels, labels), max(widest_preds, preds)
        if not starts or (image + 1 - starts[-1]) * (widest_labels + widest_preds) > max_bytes:
            starts.append(image)
            widest_labels, widest_preds = labels, preds
    return list(zip(starts, [*starts[1:], len(label_bytes)]))
