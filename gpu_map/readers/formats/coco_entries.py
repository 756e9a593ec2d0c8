"""COCO's lists of objects. A place in an error is a path into the JSON, such as ``annotations[3].bbox``."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ...arguments import shown
from ...structures.rules import Rules
from ..annotations import Annotations, Labels
from ..ids import id_fault, own_ids

_KEYS = {"image": "image_id", "class": "category_id", "box": "bbox", "mask": "segmentation"}


class Entries:
    """A JSON list of objects, read a column at a time."""

    def __init__(self, entries: Any, source: str, name: str) -> None:
        if not isinstance(entries, (list, tuple)):
            raise ValueError(f"{source}: {name or 'results'} must be a list, got {shown(entries)}")
        self.entries, self.source, self._name = entries, source, name
        for row, entry in enumerate(entries):
            if not isinstance(entry, dict):
                self.fail(row, "", f"must be an object, got {shown(entry)}")

    def side(self, rules: Rules, **more: Any) -> Annotations:
        images, classes = Labels.of(self.column("image_id")), Labels.of(self.column("category_id"))
        is_ground_truth = "scores" not in more
        details = rules.kind.read_coco(self, is_ground_truth)
        needs_boxes = details is None or (is_ground_truth and rules.kind.gts_need_boxes)
        has_boxes = needs_boxes or all(_has_box(entry) for entry in self.entries)
        boxes = np.zeros((len(self.entries), 4))
        if has_boxes:
            hint = ". For masks or keypoints, give iou_type (--iou-type)" * (details is None)
            boxes = self.numbers(
                "bbox", self.column("bbox", hint), (4,), "four numbers, [x, y, width, height]"
            )
        source, name = self.source, self._name  # not self, so that the entries can be freed
        place = lambda row, field: f"{source}: {name}[{row}].{_KEYS[field]}"  # noqa: E731
        return Annotations(
            source,
            place,
            images,
            classes,
            boxes,
            "xywh",
            in_pixels=True,
            geometry=details,
            has_boxes=has_boxes,
            **more,
        )

    def fail(self, row: int, key: str, cause: str) -> NoReturn:
        raise ValueError(f"{self.source}: {self._name}[{row}]{key and '.'}{key}: {cause}") from None

    def require(self, holds: np.ndarray, key: str, promise: str) -> None:
        if not holds.all():
            row = int(holds.argmin())
            self.fail(row, key, f"{promise}, got {shown(self.entries[row].get(key))}")

    def column(self, key: str, hint: str = "") -> list[Any]:
        try:
            return [entry[key] for entry in self.entries]
        except KeyError:
            self.fail([key in entry for entry in self.entries].index(False), "", f"has no {key!r}{hint}")

    def own_ids(self) -> list[Any]:
        ids = self.column("id")
        for row, fault in enumerate(map(id_fault, ids)):
            if fault:
                self.fail(row, "id", fault)
        return own_ids(ids)

    def numbers(
        self, key: str, values: list[Any], shape: tuple[int, ...] = (), expected: str = "a number"
    ) -> np.ndarray:
        """(n, *shape) float64. Numbers in quotes count."""
        array = _as_numbers(values, (len(values), *shape)) if values else np.empty((0, *shape))
        if array is None:
            row = next(row for row, value in enumerate(values) if _as_numbers(value, shape) is None)
            self.fail(row, key, f"must be {expected}, got {shown(values[row])}")
        return array


def _has_box(entry: dict[str, Any]) -> bool:
    box = entry.get("bbox")
    return box is not None and not (isinstance(box, list) and not box)


def _as_numbers(values: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    # NumPy reads null as NaN, but only a NaN that was written stands for a diverged network.
    if array.shape != shape or (np.isnan(array).any() and None in np.array(values, object).ravel().tolist()):
        return None
    return array
