"""Rotated boxes, as four corners or as a centre, a size and an angle."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Sequence

import numpy as np

from ..checks.rotation import angle_flags, check_angles
from ..device.evaluator import Evaluator
from ..device.intake.geometry_inputs import inline_geometry_batch
from ..device.intake.inputs import Batch, checked_arrays, describe
from ..device.similarity.base import Similarity
from ..device.similarity.rotated import RotatedIoU
from ..evidence import Tally
from ..readers.annotations import Annotations
from ..readers.formats.coco_entries import Entries
from ..readers.joining.images import Images
from ..readers.joining.options import ReadingOptions
from ..structures.boxes import checked_formats
from ..structures.dataset import Dataset, PaddedRows, padded_rows
from ..structures.kind import Kind, Words
from ..structures.rotated import ANGLE_CHOICES, ANGLE_FORMATS, corners_of, upright_boxes
from ..structures.rules import Rules

_PAIR_BYTES = 800
_COCO_FIELDS = {
    "id",
    "image_id",
    "category_id",
    "bbox",
    "segmentation",
    "area",
    "iscrowd",
    "score",
    "attributes",
}


@dataclass(frozen=True)
class RotatedBoxes(Kind):
    """A reader gives each row's four corners as ``Annotations.geometry``, (n, 4, 2), in the boxes' unit."""

    name = "rotated"
    words = Words(overlap="rotated IoU", noun="box", plural="boxes")
    has_corners = True
    protocol_defaults = {"pixel_offset": 0}
    gts_need_boxes = False

    def applied_to(self, rules: Rules) -> Rules:
        if rules.pixel_offset:
            raise ValueError("pixel_offset must be 0 for rotated boxes, whose overlap is that of polygons")
        return super().applied_to(rules)

    @property
    def extra_bytes(self) -> int:
        return _PAIR_BYTES

    def similarity(self, rules: Rules) -> Similarity:
        return RotatedIoU(rules)

    def box_width(self, box_format: str | None) -> int:
        if box_format in ANGLE_FORMATS:
            return 5
        if box_format in (None, "xyxy"):
            return 8
        raise ValueError(
            f"box_format {box_format!r} is for upright boxes. Rotated ones are four corners ('xyxy', the "
            f"default), or a centre, a size and an angle ({ANGLE_CHOICES})."
        )

    def require_row_width(self, name: str, is_ground_truth: bool, width: int, box_format: str | None) -> None:
        start = "id" if is_ground_truth else "id, score"
        num_numbers = width - (1 if is_ground_truth else 2)
        if box_format not in ANGLE_FORMATS and num_numbers < 8:
            raise ValueError(
                f"{name} must have rows of {start}, and x and y of four corners, but has {width} columns. "
                f"For a centre, a size and an angle, give box_format as one of {ANGLE_CHOICES}."
            )
        if box_format in ANGLE_FORMATS and not 5 <= num_numbers < 8:
            raise ValueError(
                f"{name} must have rows of {start}, centre x, centre y, width, height, angle for box_format "
                f"{box_format!r}, but has {width} columns. Four corners are 'xyxy', and a pair of formats "
                "is for one side each."
            )

    def batch(self, labels: Any, preds: Any, geometry: Sequence[Any], evaluator: Evaluator) -> Batch:
        names = "labels", "preds"
        described = describe(checked_arrays((labels, preds), names))
        for name, (shape, *_), box_format in zip(names, described, evaluator.box_formats):
            if len(shape) in (2, 3):
                self.require_row_width(name, name == "labels", shape[-1], box_format)
        label_width, pred_width = map(self.box_width, evaluator.box_formats)
        return inline_geometry_batch(labels, preds, (label_width, pred_width), evaluator.ctx)

    def batch_of_dataset(self, dataset: Dataset, rows: PaddedRows, evaluator: Evaluator) -> Batch:
        gts, dets = dataset.gts, dataset.dets
        labels = _padded(rows.gts, gts.classes, gts.geometry, gts.crowd_or_difficult, gts.stored_areas)
        preds = _padded(rows.dets, dets.classes, dets.scores, dets.geometry)
        return inline_geometry_batch(labels, preds, (8, 8), evaluator.ctx)

    def read_coco(self, entries: Entries, is_ground_truth: bool) -> np.ndarray:
        """An entry has a ``bbox`` with CVAT's ``attributes.rotation``, or four corners as its polygon."""
        rotations = [_rotation_of(entry) for entry in entries.entries]
        # CVAT writes no rotation for some upright boxes, and nor does a detector of those.
        if not is_ground_truth or any(rotation is not None for rotation in rotations):
            rotations = [0 if _is_plain_box(entry) else one for entry, one in zip(entries.entries, rotations)]
        is_turned = np.array([rotation is not None for rotation in rotations], bool)
        polygons = entries.numbers(
            "segmentation",
            [
                [[0] * 8] if has_rotation else _polygons_of(entry)
                for entry, has_rotation in zip(entries.entries, is_turned)
            ],
            (1, 8),
            "one polygon of four corners, since iou_type 'rotated' needs that, Ultralytics' poly or CVAT's "
            "attributes.rotation",
        )
        boxes = entries.numbers(
            "bbox",
            [
                entry.get("bbox") if has_rotation else [0] * 4
                for entry, has_rotation in zip(entries.entries, is_turned)
            ],
            (4,),
            "four numbers, [x, y, width, height]",
        )
        degrees = entries.numbers("attributes.rotation", [0 if one is None else one for one in rotations])
        with np.errstate(all="ignore"):
            centres = boxes[:, :2] + boxes[:, 2:] / 2  # (n, 2)
        turned = corners_of(np.column_stack([centres, boxes[:, 2:], degrees]), "cxcywh-deg-cw")
        return np.where(is_turned[:, None, None], turned, polygons.reshape(-1, 4, 2))

    def require_geometry(self, gts: Annotations, dets: Annotations, options: ReadingOptions) -> None:
        for side in (gts, dets):
            if side.geometry is None and len(side.boxes):
                raise ValueError(
                    f"{side.source}: holds upright boxes, and iou_type {self.name!r} needs rotated ones. "
                    "To score the upright boxes round rotated ones, give iou_type 'bbox' (--iou-type bbox)."
                )
        # Arrays have the format that was given for them, and files their own.
        formats = checked_formats(options.box_format)
        is_unused = [
            given in ANGLE_FORMATS and given != side.box_format for side, given in zip((gts, dets), formats)
        ]
        if all(is_unused) or (any(is_unused) and not isinstance(options.box_format, str)):
            side = (gts, dets)[is_unused.index(True)]
            raise ValueError(f"{side.source}: says itself how its boxes are rotated, so leave box_format out")
        if options.score_column is not None:
            raise ValueError("score_column is for upright boxes, and does nothing for rotated ones")

    def completed(
        self, gts: Annotations, dets: Annotations, images: Images
    ) -> tuple[Annotations, Annotations]:
        return _with_upright_boxes(gts), _with_upright_boxes(dets)


def _rotation_of(entry: dict[str, Any]) -> Any:
    attributes = entry.get("attributes")
    return attributes.get("rotation") if isinstance(attributes, dict) else None


def _polygons_of(entry: dict[str, Any]) -> Any:
    """Ultralytics' ``predictions.json`` has the corners as ``poly``."""
    return [entry["poly"]] if "poly" in entry else entry.get("segmentation")


def _is_plain_box(entry: dict[str, Any]) -> bool:
    """Whether it has a ``bbox``, and no field that could say how that is turned."""
    has_shape = bool(entry.get("segmentation")) or _rotation_of(entry) is not None
    return "bbox" in entry and entry.keys() <= _COCO_FIELDS and not has_shape


def _with_upright_boxes(side: Annotations) -> Annotations:
    """Whatever boxes the reader gave, they become those round the corners."""
    if side.geometry is None:  # It has no rows.
        side = replace(side, geometry=np.empty((0, 4, 2)), scores=np.empty(0))
    elif side.box_format in ANGLE_FORMATS:
        rows = side.geometry  # (n, 5)
        counts = {name: int(flags.sum()) for name, flags in angle_flags(rows[:, 4]).items()}
        check_angles(Tally(**counts), side.box_format, is_ground_truth=side.scores is None)
        if side.scores is None:  # A label's negative side is one that was drawn from its other end.
            rows = np.column_stack([rows[:, :2], abs(rows[:, 2:4]), rows[:, 4]])
        side = replace(side, geometry=corners_of(rows, str(side.box_format)))
    corners = np.asarray(side.geometry, np.float64).reshape(-1, 4, 2)
    return replace(side, geometry=corners, boxes=upright_boxes(corners), box_format="xyxy", has_boxes=True)


def _padded(rows: np.ndarray, *columns: Any) -> np.ndarray:
    """(B, N, width) the columns side by side, at row numbers (B, N)."""
    return np.concatenate([padded_rows(column, rows).reshape(*rows.shape, -1) for column in columns], axis=2)
