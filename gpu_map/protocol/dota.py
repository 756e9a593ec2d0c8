"""The rules of DOTA's first task, for rotated boxes."""

from __future__ import annotations

from dataclasses import dataclass

from .voc import VOCRules, voc_rules


@dataclass(frozen=True)
class DOTARules(VOCRules):
    """VOC07's matching and 11 points, where the IoU must exceed the threshold."""

    pixel_offset: int = 0
    eleven_point: bool = True

    @property
    def protocol(self) -> str:
        return "dota"

    @property
    def strict_threshold(self) -> bool:
        return True

    def defaults_for_rescoring(self) -> dict[str, object]:
        return self.options()

    def __str__(self) -> str:
        difficult = "counted" if self.use_difficult else "ignored"
        return f"DOTA 11-point, {self.kind.words.overlap} > {self.iou_threshold:g}, difficult {difficult}"


def dota_rules(iou_threshold: float = 0.5, use_difficult: bool = False) -> DOTARules:
    """Check a user's options and return their rules."""
    checked = voc_rules(iou_threshold, use_difficult=use_difficult)
    return DOTARules(iou_threshold=checked.iou_threshold, use_difficult=checked.use_difficult)
