"""COCO's rules for keypoints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..structures.rules import Statistic
from .coco import COCO_AREA_RANGES, COCORules, coco_rules

# Nose, then left and right eye, ear, shoulder, elbow, wrist, hip, knee and ankle.
COCO_SIGMAS = tuple(np.repeat([0.26, 0.25, 0.35, 0.79, 0.72, 0.62, 1.07, 0.87, 0.89], [1] + [2] * 8) / 10)
MAX_POINTS = 4096


@dataclass(frozen=True)
class KeypointRules(COCORules):
    sigmas: tuple[float, ...] = COCO_SIGMAS

    @property
    def summary(self) -> tuple[Statistic, ...]:
        """In pycocotools' order: ten figures under the default rules."""
        by_cap = (Statistic(f"AR@{cap}", "AR", None, "all", cap) for cap in self.max_dets[:-1])
        precisions, recalls = ((*self._by_threshold(kind), *self._by_size(kind)) for kind in ("AP", "AR"))
        return (*precisions, *recalls, *by_cap)


def keypoint_rules(
    sigmas: Any = None, iou_thresholds: Any = None, max_dets: Any = None, area_ranges: Any = None
) -> KeypointRules:
    """Check a user's options and return their rules. None stands for COCO's default."""
    try:
        spreads = np.array(COCO_SIGMAS if sigmas is None else sigmas, np.float64)
    except (TypeError, ValueError):
        spreads = np.empty(0)
    if spreads.ndim != 1 or not 0 < len(spreads) <= MAX_POINTS or not ((spreads > 0) & (spreads < 1e9)).all():
        raise ValueError(
            f"sigmas must be a positive number for each of 1 to {MAX_POINTS:,} points, got {sigmas!r}"
        )
    ranges = (
        {name: COCO_AREA_RANGES[name] for name in ("medium", "large")} if area_ranges is None else area_ranges
    )
    common = coco_rules(iou_thresholds, 20 if max_dets is None else max_dets, ranges, "keypoints")
    return KeypointRules(**vars(common), sigmas=tuple(spreads.tolist()))
