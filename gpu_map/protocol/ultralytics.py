"""The rules by which Ultralytics validates a YOLO: one set for each range of its versions.

All interpolate the envelope linearly at 101 recalls, and take the trapezoid rule's area under that.
Precision never falls at a true positive, so the envelope is level from each recall reached to the next,
and the interpolation at a recall is the best precision beyond it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Iterable

import numpy as np

from ..device.matching import coco, voc
from ..device.ops.graph import Task
from ..device.tables import MatchInput
from ..records import Matches
from ..structures.curves import Curves
from ..structures.rules import Rules, Statistic
from .coco import COCO_IOU_THRESHOLDS, COCO_RECALL_GRID, coco_rules, thresholds_in_words
from .voc import voc_rules

_JUST_BEYOND_GRID = np.nextafter(COCO_RECALL_GRID, np.inf)


@dataclass(frozen=True)
class UltralyticsRules(Rules):
    """From 8.4.176: a detection takes the best free object, and precision is 0 from the last recall on."""

    iou_thresholds: tuple[float, ...] = COCO_IOU_THRESHOLDS
    use_difficult: bool = False

    protocol = "ultralytics"
    _version = "8.4"
    ignored_gts_can_match = False  # Ultralytics' converters leave difficult boxes and crowds out.
    last_gt_wins_ties = False

    def match(self, match_input: MatchInput) -> Task[list[Matches]]:
        return coco.match(match_input)

    def average_precision(self, curves: Curves) -> np.ndarray:
        heights = self._heights(curves)  # (L, 101)
        return (heights[:, :-1] + heights[:, 1:]).mean(axis=1) / 2

    @property
    def ignores_crowd_or_difficult(self) -> bool:
        return not self.use_difficult

    @property
    def summary(self) -> tuple[Statistic, ...]:
        """Ultralytics calls them mAP50-95, mAP50 and mAP75."""
        ious = {"AP": None, "AP50": 0.5, "AP75": 0.75}
        return tuple(Statistic(key, "AP", iou, "all", None) for key, iou in ious.items())

    def __str__(self) -> str:
        parts = [
            f"Ultralytics {self._version}",
            f"{self.kind.words.overlap} {thresholds_in_words(self.iou_thresholds)}",
            f"difficult {'counted' if self.use_difficult else 'left out'}",
        ]
        return ", ".join(parts)

    def _heights(self, curves: Curves) -> np.ndarray:
        return curves.envelope_at(_JUST_BEYOND_GRID)


@dataclass(frozen=True)
class Ultralytics8437Rules(UltralyticsRules):
    """8.4.37 to 8.4.175: a detection has no second choice."""

    protocol = "ultralytics-8.4.37"
    _version = "8.4.37"

    def match(self, match_input: MatchInput) -> Task[list[Matches]]:
        return voc.match(match_input)


@dataclass(frozen=True)
class Ultralytics83Rules(Ultralytics8437Rules):
    """8.3.0 to 8.4.36: a straight line also joins the curve's end to (1, 0)."""

    protocol = "ultralytics-8.3"
    _version = "8.3"

    def _heights(self, curves: Curves) -> np.ndarray:
        num_tps = curves.final_tps()  # (L,)
        recall = (num_tps / np.maximum(curves.num_gts, 1))[:, None]  # (L, 1)
        precision = (num_tps / np.maximum(curves.count_all_dets(), 1))[:, None]  # (L, 1)
        line = precision * (1 - COCO_RECALL_GRID) / np.where(recall < 1, 1 - recall, 1)  # (L, 101)
        return super()._heights(curves) + np.where(recall <= COCO_RECALL_GRID, line, 0)


def _rules_of(
    version: type[UltralyticsRules],
    iou_thresholds: Iterable[float] | float | None = None,
    use_difficult: bool = False,
) -> UltralyticsRules:
    """Check a user's options, which are one of COCO's and one of VOC's, and return their rules."""
    return version(
        iou_thresholds=coco_rules(iou_thresholds).iou_thresholds,
        use_difficult=voc_rules(use_difficult=use_difficult).use_difficult,
    )


VERSIONS = {
    version.protocol: partial(_rules_of, version)
    for version in (UltralyticsRules, Ultralytics8437Rules, Ultralytics83Rules)
}
