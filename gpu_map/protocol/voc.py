"""PASCAL VOC's rules."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arguments import checked_iou
from ..structures.rules import Rules

# Spelt as the reference tools spell it: other spellings differ in the last bit.
VOC07_RECALL_GRID = np.arange(0, 1.1, 0.1)


@dataclass(frozen=True)
class VOCRules(Rules):
    """PASCAL VOC: one IoU threshold, no second choice, difficult boxes ignored."""

    iou_threshold: float
    convention: str
    pixel_offset: int
    use_difficult: bool
    eleven_point: bool

    matcher = "voc"
    least_union = 1e-12
    area_ranges = max_dets = ()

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
    def strict_threshold(self) -> bool:
        return self.convention == "ssd"

    @property
    def scores_absent_classes(self) -> bool:
        return self.convention == "ssd"

    @property
    def ignores_flagged(self) -> bool:
        return not self.use_difficult

    def __str__(self) -> str:
        parts = [
            "VOC07 11-point" if self.eleven_point else "VOC all-point",
            f"convention {self.convention}",
            f"IoU {'>' if self.strict_threshold else '>='} {self.iou_threshold:g}",
            f"pixel offset {self.pixel_offset}",
            f"difficult {'counted' if self.use_difficult else 'ignored'}",
        ]
        return ", ".join(parts)


def voc_rules(
    iou_threshold: float = 0.5,
    convention: str = "voc",
    pixel_offset: int | None = None,
    use_difficult: bool = False,
    eleven_point: bool = False,
    *,
    threshold_name: str = "iou_threshold",
) -> VOCRules:
    """Check a user's options and return their rules. ``threshold_name`` is the name the user typed."""
    if convention not in ("ssd", "voc"):
        raise ValueError(f"convention must be 'ssd' or 'voc', got {convention!r}")
    if pixel_offset is None:
        pixel_offset = 1 if convention == "voc" else 0
    if pixel_offset not in (0, 1):
        raise ValueError(f"pixel_offset must be 0, 1 or None, got {pixel_offset!r}")
    if use_difficult not in (True, False):
        raise TypeError(f"use_difficult must be True or False, got {use_difficult!r}")
    threshold = checked_iou(iou_threshold, threshold_name)
    return VOCRules(threshold, convention, int(pixel_offset), bool(use_difficult), bool(eleven_point))
