"""PASCAL VOC's rules."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Mapping

import numpy as np

from ..arguments import checked_iou
from ..device.matching import voc
from ..device.ops.graph import Task
from ..device.tables import MatchInput
from ..records import Matches
from ..structures.curves import Curves
from ..structures.rules import Rules, Statistic
from .area_ranges import AreaRanges, checked_area_ranges, saved_area_ranges

# Spelt as the reference tools spell it: other spellings differ in the last bit.
VOC07_RECALL_GRID = np.arange(0, 1.1, 0.1)
_PIXEL_OFFSETS = {"ssd": 0, "voc": 1}


@dataclass(frozen=True)
class VOCRules(Rules):
    """PASCAL VOC: one IoU threshold, no second choice, difficult boxes ignored."""

    iou_threshold: float = 0.5
    convention: str = "voc"
    pixel_offset: int = 1
    use_difficult: bool = False
    eleven_point: bool = False
    area_ranges: AreaRanges = ()  # none, or "all" and then some

    least_union = 1e-12

    def match(self, match_input: MatchInput) -> Task[list[Matches]]:
        return voc.match(match_input)

    def average_precision(self, curves: Curves) -> np.ndarray:
        grid = self.recall_grid
        ap = curves.area_under_envelope() if grid is None else curves.envelope_at(grid).mean(axis=1)
        if self.scores_absent_classes and not curves.num_gts.all():
            ap[(curves.num_gts == 0) & (curves.count_all_dets() > 0)] = 0
        return ap

    def options(self) -> dict[str, Any]:
        """Without ranges, the saved form has no such key."""
        options = {**super().options(), "area_ranges": saved_area_ranges(self.area_ranges)}
        if not self.area_ranges:
            del options["area_ranges"]
        return options

    def defaults_for_rescoring(self) -> dict[str, Any]:
        defaults = self.options()
        if self.pixel_offset == _PIXEL_OFFSETS[self.convention]:
            del defaults["pixel_offset"]  # It followed from the convention, and follows a new one.
        return defaults

    @property
    def protocol(self) -> str:
        return "voc07" if self.eleven_point else "voc"

    @property
    def iou_thresholds(self) -> tuple[float, ...]:
        return (self.iou_threshold,)

    @property
    def recall_grid(self) -> np.ndarray | None:
        return VOC07_RECALL_GRID if self.eleven_point else None

    @property
    def summary(self) -> tuple[Statistic, ...]:
        names = [name for name, _, _ in self.area_ranges]
        return tuple(
            Statistic("mAP" if name == "all" else f"AP_{name}", "AP", None, name, None) for name in names
        )

    @property
    def strict_threshold(self) -> bool:
        return self.convention == "ssd"

    @property
    def scores_absent_classes(self) -> bool:
        return self.convention == "ssd"

    @property
    def ignores_crowd_or_difficult(self) -> bool:
        return not self.use_difficult

    def __str__(self) -> str:
        parts = [
            "VOC07 11-point" if self.eleven_point else "VOC all-point",
            f"convention {self.convention}",
            f"{self.kind.words.overlap} {'>' if self.strict_threshold else '>='} {self.iou_threshold:g}",
            f"pixel offset {self.pixel_offset}",
            f"difficult {'counted' if self.use_difficult else 'ignored'}",
        ]
        return ", ".join(parts)


def voc_rules(
    iou_threshold: float = 0.5,
    convention: str = "voc",
    pixel_offset: int | None = None,
    use_difficult: bool = False,
    area_ranges: Mapping[str, tuple[float, float]] | None = None,
) -> VOCRules:
    """Check a user's options and return their rules, for the all-point AP."""
    if convention not in ("ssd", "voc"):
        raise ValueError(f"convention must be 'ssd' or 'voc', got {convention!r}")
    if pixel_offset is None:
        pixel_offset = _PIXEL_OFFSETS[convention]
    if pixel_offset not in (0, 1):
        raise ValueError(f"pixel_offset must be 0, 1 or None, got {pixel_offset!r}")
    if use_difficult not in (True, False):
        raise TypeError(f"use_difficult must be True or False, got {use_difficult!r}")
    return VOCRules(
        iou_threshold=checked_iou(iou_threshold, "iou_threshold"),
        convention=convention,
        pixel_offset=int(pixel_offset),
        use_difficult=bool(use_difficult),
        area_ranges=() if area_ranges in (None, {}) else checked_area_ranges(area_ranges),
    )


@wraps(voc_rules, assigned=())  # It takes the same options.
def voc07_rules(*args: Any, **options: Any) -> VOCRules:
    return replace(voc_rules(*args, **options), eleven_point=True)
