"""LVIS's rules, for boxes and for masks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterable

import numpy as np

from ..device.matching.lvis_filter import ClassListKeys
from ..device.ops.segments import isin
from ..device.ops.tensor import Tensor
from ..device.tables import RankedDetections, Rows, image_and_class
from ..structures.rules import Statistic
from .coco import COCORules, coco_rules

_NO_LIMIT = 2**31 - 1  # which the API spells -1
_FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}


@dataclass(frozen=True)
class LVISRules(COCORules):
    """COCO's matching, without crowds, for the classes that each image was annotated for."""

    frequencies: str = ""  # a letter for each class id

    protocol = "lvis"
    ignored_gts_are_reusable = False
    ignored_overlap_is_ioa = False
    class_list_names = ("negative", "not_exhaustive")
    drops_unlisted_dets = True
    limits_dets_per_image = True
    drops_zero_areas = True
    coco_ignore_key = "ignore"

    def exempt_dets(self, dets: RankedDetections, labels: Rows | None, lists: ClassListKeys) -> Tensor:
        return isin(image_and_class(dets), lists.not_exhaustive)

    @property
    def summary(self) -> tuple[Statistic, ...]:
        """With the keys of the LVIS API, in its order."""
        limit = self.max_dets[-1]
        by_frequency = (
            Statistic(f"AP{letter}", "AP", None, "all", limit, self._ids(letter)) for letter in _FREQUENCIES
        )
        recalls = (
            line._replace(key=f"{line.key}@{-1 if limit == _NO_LIMIT else limit}")
            for line in self._by_threshold("AR")[:1] + self._by_size("AR")
        )
        return (*self._by_threshold("AP"), *self._by_size("AP"), *by_frequency, *recalls)

    def frequency_of(self, class_id: int) -> str | None:
        return _FREQUENCIES[self.frequencies[class_id]] if class_id < len(self.frequencies) else None

    def __str__(self) -> str:
        limit = "any number of" if self.det_limit == _NO_LIMIT else f"at most {self.det_limit}"
        return f"LVIS 101-point, {self._overlaps()}, {limit} detections per image"

    def _ids(self, letter: str) -> tuple[int, ...]:
        return tuple(class_id for class_id, own in enumerate(self.frequencies) if own == letter)


def lvis_rules(
    iou_thresholds: Any = None,
    max_dets: Any = None,
    area_ranges: Any = None,
    frequencies: Iterable[str] | None = None,
) -> LVISRules:
    """Check a user's options and return their rules. None stands for LVIS's default."""
    if np.array_equal(np.ravel(max_dets), [-1]):
        max_dets = _NO_LIMIT
    common = coco_rules(iou_thresholds, 300 if max_dets is None else max_dets, area_ranges)
    if len(common.max_dets) > 1:
        raise ValueError(f"LVIS's rules take one number as max_dets, got {max_dets!r}")
    letters = [] if frequencies is None else list(frequencies)
    odd = [letter for letter in letters if letter not in _FREQUENCIES]
    if odd:
        raise ValueError(f"frequencies must be 'r', 'c' or 'f' for each class, got {odd[0]!r}")
    return LVISRules(**vars(common), frequencies="".join(letters))
