"""Ground truth and detections on the host, as the readers deliver them."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple, Sequence, TypeVar

import numpy as np

from ..evidence import OtherImages
from ..findings import Finding
from ..records import ClassLists, Origin

SomeTable = TypeVar("SomeTable", bound="BoxTable")


@dataclass(frozen=True, eq=False)
class BoxTable:
    """The rows of all images, in the order of their files."""

    images: np.ndarray  # (n,) int64, positions in the image ids
    classes: np.ndarray  # (n,) int64
    boxes: np.ndarray  # (n, 4) float64 corners
    box_areas: np.ndarray  # (n,) w * h as the file has them, which the corners may miss by a bit
    geometry: np.ndarray | None  # the kind's own: (n,) RLE masks, (n, K, 3) keypoints or (n, 4, 2) corners

    def __len__(self) -> int:
        return len(self.images)

    def take(self: SomeTable, rows: np.ndarray | slice) -> SomeTable:
        return replace(
            self, **{name: column[rows] for name, column in vars(self).items() if column is not None}
        )

    def of_images(self: SomeTable, kept: np.ndarray) -> SomeTable:
        """The rows of the images in an (I,) mask, which are numbered anew."""
        taken = self.take(kept[self.images])
        return replace(taken, images=(np.cumsum(kept) - 1)[taken.images])


@dataclass(frozen=True, eq=False)
class GroundTruthTable(BoxTable):
    crowd_or_difficult: np.ndarray  # (n,) above 0 for either
    stored_areas: np.ndarray  # (n,) which decide an object's area range

    def padded(self, rows: np.ndarray) -> np.ndarray:
        """(B, M, 8) a metric's labels, followed by w * h, for row numbers (B, M) with -1 for padding."""
        return _padded_columns(
            [self.classes, self.boxes, self.crowd_or_difficult, self.stored_areas, self.box_areas], rows
        )


@dataclass(frozen=True, eq=False)
class DetectionTable(BoxTable):
    scores: np.ndarray  # (n,) float64

    def padded(self, rows: np.ndarray) -> np.ndarray:
        """(B, N, 7) a metric's predictions, followed by w * h, for row numbers (B, N) with -1 for padding."""
        return _padded_columns([self.classes, self.scores, self.boxes, self.box_areas], rows)


class Dataset(NamedTuple):
    """Ground truth and detections on the same images and classes, as corners in the same unit."""

    class_names: tuple[str, ...] | None
    image_ids: np.ndarray  # (I,) int64 or str, distinct and ascending
    gts: GroundTruthTable
    dets: DetectionTable
    # What only files know.
    box_formats: tuple[str, str] | None = None  # in which the two sides were read
    sizes: np.ndarray | None = None  # (I, 2) each image's width and height, or NaN
    other_images: OtherImages | None = None
    class_lists: Sequence[ClassLists] = ()  # LVIS's, by image
    sources: tuple[str, str] = ("truth", "detections")
    origin: Origin = Origin()
    row_widths: tuple[int, int] = (0, 0)  # of the two sides' arrays
    stray_classes: tuple[int, ...] = ()  # those that only the detections name
    takes_score_column: bool = False
    # What the checks go by.
    findings: tuple[Finding, ...] = ()  # so far, refusals too
    given: frozenset[str] = frozenset()  # the arguments that the user gave
    checks_inputs: bool = True
    folders: tuple[str, ...] = ()  # above its files, which a result does not keep

    def of_images(self, kept: np.ndarray) -> Dataset:
        """The images in an (I,) mask."""
        other = self.other_images
        if other is not None:
            # (I + 1,) so that the position -1 stays -1.
            new_positions = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
            other = other._replace(positions=new_positions[other.positions[kept]])
        return self._replace(
            image_ids=self.image_ids[kept],
            gts=self.gts.of_images(kept),
            dets=self.dets.of_images(kept),
            sizes=None if self.sizes is None else self.sizes[kept],
            other_images=other,
            class_lists=list(itertools.compress(self.class_lists, kept)),
        )


class PaddedRows(NamedTuple):
    """Some images, with the numbers of their rows, padded with -1."""

    images: slice
    gts: np.ndarray  # (B, M)
    dets: np.ndarray  # (B, N)


def padded_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(B, N, ...) the values at row numbers (B, N), with -1 for the padding."""
    batch = np.full((*rows.shape, *values.shape[1:]), -1.0)
    batch[rows >= 0] = values[rows[rows >= 0]]
    return batch


def _padded_columns(columns: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    is_real = rows >= 0
    real_rows = rows[is_real]
    table = np.column_stack([column[real_rows] for column in columns])
    batch = np.full((*rows.shape, table.shape[1]), -1.0)
    batch[is_real] = table
    return batch
