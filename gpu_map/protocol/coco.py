"""COCO's rules, for boxes and for masks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterable, Mapping

import numpy as np

from ..arguments import checked_iou, distinct, whole_number
from ..device.matching import coco
from ..device.ops.graph import Task
from ..device.tables import MatchInput
from ..records import Matches
from ..structures.curves import Curves
from ..structures.rules import UNLIMITED_AREA, Rules, Statistic
from .area_ranges import checked_area_ranges, saved_area_ranges

# Spelt as the reference tools spell them: other spellings differ in the last bit.
COCO_RECALL_GRID = np.linspace(0, 1, 101)
COCO_IOU_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
COCO_MAX_DETS = (1, 10, 100)
COCO_AREA_RANGES = {
    "all": (0.0, UNLIMITED_AREA),
    "small": (0.0, 32.0**2),
    "medium": (32.0**2, 96.0**2),
    "large": (96.0**2, UNLIMITED_AREA),
}
_SIZE_SUFFIXES = {"small": "s", "medium": "m", "large": "l"}


@dataclass(frozen=True)
class COCORules(Rules):
    """COCO: greedy matching for each IoU threshold and area range, with crowds and ``max_dets``."""

    iou_thresholds: tuple[float, ...] = COCO_IOU_THRESHOLDS
    max_dets: tuple[int, ...] = COCO_MAX_DETS
    area_ranges: tuple[tuple[str, float, float], ...] = ()  # "all" comes first

    protocol = "coco"
    ignored_gts_are_reusable = True
    ignored_overlap_is_ioa = True
    overlap_takes_given_areas = True
    highest_threshold = 1 - 1e-10

    def match(self, match_input: MatchInput) -> Task[list[Matches]]:
        return coco.match(match_input)

    def average_precision(self, curves: Curves) -> np.ndarray:
        return curves.envelope_at(COCO_RECALL_GRID).mean(axis=1)

    def options(self) -> dict[str, Any]:
        return {**super().options(), "area_ranges": saved_area_ranges(self.area_ranges)}

    @property
    def recall_grid(self) -> np.ndarray | None:
        return COCO_RECALL_GRID

    @property
    def summary(self) -> tuple[Statistic, ...]:
        """In pycocotools' order: twelve values under the default rules."""
        by_limit = (Statistic(f"AR{limit}", "AR", None, "all", limit) for limit in self.max_dets)
        return (*self._by_threshold("AP"), *self._by_size("AP"), *by_limit, *self._by_size("AR"))

    def __str__(self) -> str:
        return (
            f"COCO 101-point, {self._overlaps()}, at most {self.max_dets[-1]} detections per image and class"
        )

    def _by_threshold(self, kind: str) -> list[Statistic]:
        ious = {"": None, "50": 0.5, "75": 0.75}
        return [Statistic(kind + suffix, kind, iou, "all", self.max_dets[-1]) for suffix, iou in ious.items()]

    def _by_size(self, kind: str) -> list[Statistic]:
        keys = {name: kind + _SIZE_SUFFIXES.get(name, f"_{name}") for name in self.area_names[1:]}
        return [Statistic(key, kind, None, name, self.max_dets[-1]) for name, key in keys.items()]

    def _overlaps(self) -> str:
        return f"{self.kind.words.overlap} {thresholds_in_words(self.iou_thresholds)}"


def thresholds_in_words(thresholds: tuple[float, ...]) -> str:
    return "0.50:0.95" if thresholds == COCO_IOU_THRESHOLDS else "/".join(f"{iou:g}" for iou in thresholds)


def coco_rules(
    iou_thresholds: Iterable[float] | float | None = None,
    max_dets: Iterable[int] | int | None = None,
    area_ranges: Mapping[str, tuple[float, float]] | None = None,
) -> COCORules:
    """Check a user's options and return their rules. None stands for COCO's default."""
    thresholds = COCO_IOU_THRESHOLDS if iou_thresholds is None else iou_thresholds
    limits = COCO_MAX_DETS if max_dets is None else max_dets
    return COCORules(
        iou_thresholds=tuple(
            checked_iou(iou, "iou_threshold") for iou in distinct(thresholds, "iou_threshold")
        ),
        max_dets=tuple(
            sorted(whole_number(limit, "max_dets", least=1) for limit in distinct(limits, "max_dets"))
        ),
        area_ranges=checked_area_ranges(COCO_AREA_RANGES if area_ranges is None else area_ranges),
    )
