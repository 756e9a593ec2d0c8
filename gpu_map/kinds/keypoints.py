"""Poses, which are scored by COCO's object keypoint similarity (OKS)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Sequence

import numpy as np

from ..device.evaluator import Evaluator
from ..device.intake.geometry_inputs import geometry_batch
from ..device.intake.inputs import Batch, checked_arrays, row_shape
from ..device.ops.runtime import Context
from ..device.similarity.base import Similarity
from ..device.similarity.keypoints import KeypointSimilarity
from ..protocol.coco import COCO_AREA_RANGES, COCORules
from ..readers.annotations import Annotations
from ..readers.formats.coco_entries import Entries
from ..readers.joining.images import Images
from ..structures.dataset import Dataset, PaddedRows, padded_rows
from ..structures.kind import Kind, Words
from ..structures.rules import Rules, Statistic
from .keypoint_checks import (
    are_finite,
    check_areas,
    check_counts,
    check_labels,
    check_positions,
    require_one_skeleton,
)

# Nose, then left and right eye, ear, shoulder, elbow, wrist, hip, knee and ankle.
COCO_SIGMAS = tuple(
    (np.repeat([0.26, 0.25, 0.35, 0.79, 0.72, 0.62, 1.07, 0.87, 0.89], [1] + [2] * 8) / 10).tolist()
)
MAX_POINTS = 4096
_POINT_BYTES = 130


@dataclass(frozen=True)
class KeypointRules(COCORules):
    """COCO's rules, with the summary that pycocotools gives for poses."""

    @property
    def summary(self) -> tuple[Statistic, ...]:
        """In pycocotools' order: ten values under the default rules."""
        by_limit = (Statistic(f"AR@{limit}", "AR", None, "all", limit) for limit in self.max_dets[:-1])
        precisions = (*self._by_threshold("AP"), *self._by_size("AP"))
        recalls = (*self._by_threshold("AR"), *self._by_size("AR"))
        return (*precisions, *recalls, *by_limit)


@dataclass(frozen=True)
class Keypoints(Kind):
    """Each detection and object has a point for each sigma, and an object says which are labelled."""

    sigmas: tuple[float, ...] = COCO_SIGMAS  # how far each point may stray

    name = "keypoints"
    words = Words(
        overlap="OKS", noun="pose", plural="poses", empty="neither an area nor a box, by which OKS divides"
    )
    geometry_arguments = ("label_points", "pred_points")
    default_protocol = "coco"
    protocol_defaults = {
        "max_dets": 20,
        "area_ranges": {name: COCO_AREA_RANGES[name] for name in ("medium", "large")},
    }
    is_in_most_images = False  # Half of COCO's images show nobody.
    overlap_uses_area = True

    @classmethod
    def of(cls, sigmas: Any = COCO_SIGMAS, **options: Any) -> Keypoints:
        try:
            spreads = np.array(sigmas, np.float64)
        except (TypeError, ValueError):
            spreads = np.empty(0)
        if (
            spreads.ndim != 1
            or not 0 < len(spreads) <= MAX_POINTS
            or not ((spreads > 0) & (spreads < 1e9)).all()
        ):
            raise ValueError(
                f"sigmas must be a positive number for each of 1 to {MAX_POINTS:,} points, got {sigmas!r}"
            )
        return cls(tuple(spreads.tolist()), **options)

    def applied_to(self, rules: Rules) -> Rules:
        if type(rules) is not COCORules:
            raise ValueError(f"protocol {rules.protocol!r} does not take iou_type 'keypoints'; 'coco' does")
        return KeypointRules(**{**vars(rules), "kind": self})

    @property
    def extra_bytes(self) -> int:
        return len(self.sigmas) * _POINT_BYTES

    def similarity(self, rules: Rules) -> Similarity:
        return KeypointSimilarity(rules, self.sigmas)

    def batch(self, labels: Any, preds: Any, geometry: Sequence[Any], evaluator: Evaluator) -> Batch:
        label_points, pred_points = geometry
        return keypoint_batch((preds, pred_points, labels, label_points), len(self.sigmas), evaluator.ctx)

    def batch_of_dataset(self, dataset: Dataset, rows: PaddedRows, evaluator: Evaluator) -> Batch:
        arrays = (
            dataset.dets.padded(rows.dets),
            padded_rows(np.asarray(dataset.dets.geometry), rows.dets),
            dataset.gts.padded(rows.gts),
            padded_rows(np.asarray(dataset.gts.geometry), rows.gts),
        )
        return keypoint_batch(arrays, len(self.sigmas), evaluator.ctx, carried_areas=True)

    def read_coco(self, entries: Entries, is_ground_truth: bool) -> np.ndarray:
        count = len(self.sigmas)
        expected = f"x, y and a flag for each of {count} points (for another number, give sigmas, --sigmas)"
        listed = entries.column("keypoints", f", which iou_type {self.name!r} needs")
        if any(isinstance(points, list) and len(points) != 3 * count for points in listed):
            require_one_skeleton(entries, listed)
        points = entries.numbers("keypoints", listed, (3 * count,), expected).reshape(-1, count, 3)
        if is_ground_truth:
            entries.require(are_finite(points), "keypoints", "must be finite")
            check_counts(entries, points)
        return points

    def completed(
        self, gts: Annotations, dets: Annotations, images: Images
    ) -> tuple[Annotations, Annotations]:
        """Detections without boxes get those round their points."""
        sizes = np.array([image.size for image in images.details]).reshape(-1, 2)  # (I, 2)
        is_finite = are_finite(gts.geometry)  # (G,)
        if not is_finite.all():
            gts.fail(int(is_finite.argmin()), "keypoints", "its keypoints must be finite")
        check_labels(gts)
        check_positions(gts, sizes[images.of_objects])
        check_positions(dets, sizes[images.of_detections])
        if dets.has_boxes:
            return gts, dets
        low, high = dets.geometry[:, :, :2].min(axis=1), dets.geometry[:, :, :2].max(axis=1)  # (D, 2)
        with np.errstate(all="ignore"):
            return gts, replace(dets, boxes=np.column_stack([low, high - low]))

    def object_areas(
        self, gts: Annotations, box_areas: np.ndarray, area_from_box: float | None
    ) -> np.ndarray:
        """``area_from_box`` is the share of its box that an object gets if its area is missing or 0."""
        stored = np.full(len(box_areas), np.nan) if gts.areas is None else gts.areas  # (G,)
        is_missing, lacks_area = np.isnan(stored), ~(stored > 0)
        share = area_from_box or gts.area_from_box
        check_areas(gts, is_missing, lacks_area, is_share_known=share is not None)
        # Otherwise an area of 0 is left to the engine, which gives it the whole box's.
        return np.where(lacks_area if area_from_box else is_missing, (share or 1) * abs(box_areas), stored)


def keypoint_batch(
    arrays: Sequence[Any], num_points: int, ctx: Context | None, carried_areas: bool = False
) -> Batch:
    """From preds, their points (B, N, K, 2 or 3), labels, and theirs (B, M, K, 3)."""
    names = "preds", "pred_points", "labels", "label_points"
    arrays = checked_arrays(arrays, names)
    preds, pred_points, labels, label_points = (array.shape for array in arrays)
    row_shape(labels, "labels", 5, "id, x1, y1, x2, y2")
    for name, shape, rows_shape, widths in (
        ("pred_points", pred_points, preds, (2, 3)),
        ("label_points", label_points, labels, (3,)),
    ):
        expected = [(*rows_shape[:-1], num_points, width) for width in widths]
        if shape not in expected:
            raise ValueError(
                f"{name} must have shape {' or '.join(map(str, expected))}, with a point for each of "
                f"the {num_points} sigmas; got shape {shape}"
            )
    return geometry_batch(arrays, names, ctx, carried_areas)
