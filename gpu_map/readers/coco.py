"""COCO's ground truth and results, as JSON files or parsed already.

``source`` names the file in errors. A place is written as a path into the JSON: ``annotations[3].bbox``.
"""

from __future__ import annotations

import math
import warnings
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ..progress import progress
from .fields import flag
from .ids import id_fault, own_ids
from .names import distinct_names
from .side import ARGUMENT_ORDER, Image, Labels, Reader, Request, Side, image_of
from .text import is_folder, is_path, read_json, shown

_KEYS = {"image": "image_id", "class": "category_id", "box": "bbox"}


def read(given: Any, request: Request) -> Side:
    if request.class_names is not None and request.is_truth:
        raise ValueError(
            "class_names is for VOC files and others without ids; COCO files name their categories"
        )
    source = str(given) if is_path(given) else request.argument
    if is_path(given):
        (given,) = map(read_json, progress([Path(given)], "Reading JSON"))
    return _truth(given, source) if request.is_truth else _results(given, source)


def _is_json(given: Any) -> bool:
    return not is_folder(given) if is_path(given) else isinstance(given, (dict, list, tuple))


# The devkit adds 1 because its corners are whole pixels. COCO's widths are true widths already.
READER = Reader(_is_json, read, "coco", {"pixel_offset": 0})


def _truth(truth: Any, source: str) -> Side:
    """From a dict with ``images``, ``categories`` and ``annotations``, such as pycocotools' ``dataset``."""
    if isinstance(truth, list):
        raise ValueError(f"{source}: is a list, as results are. {ARGUMENT_ORDER}")
    for key in ("images", "categories", "annotations"):
        if not isinstance(truth, dict) or key not in truth:
            raise ValueError(f"{source}: is not COCO ground truth: it has no {key!r}")
    images, categories, annotations = (
        _Entries(truth[key], source, key) for key in ("images", "categories", "annotations")
    )
    if any("neg_category_ids" in image for image in images.entries[:1]):
        warnings.warn(f"{source} looks like LVIS, whose federated rules are not applied.", stacklevel=2)
    stored = [entry.get("area") for entry in annotations.entries]
    areas = annotations.numbers("area", [math.nan if area is None else area for area in stored])
    annotations.require(
        np.isfinite(areas) | np.array([area is None for area in stored], bool), "area", "must be finite"
    )
    crowds = annotations.numbers("iscrowd", [flag(entry.get("iscrowd")) for entry in annotations.entries])
    annotations.require(crowds >= 0, "iscrowd", "must be 0 or 1")
    return annotations.side(
        flags=crowds,
        areas=areas,
        known_images=_images(images),
        known_classes=_classes(categories),
        lists_all_images=True,
    )


def _results(results: Any, source: str) -> Side:
    """From a list of detections, or a whole data set whose annotations have scores."""
    known: dict[str, Any] = {}
    if isinstance(results, dict) and "annotations" in results:
        entries = _Entries(results["annotations"], source, "annotations")
        if entries.entries and not any("score" in entry for entry in entries.entries):
            raise ValueError(f"{source}: looks like ground truth, since it has no scores. {ARGUMENT_ORDER}")
        if results.get("images"):
            known["known_images"] = _images(_Entries(results["images"], source, "images"))
        if results.get("categories"):
            known["known_classes"] = _classes(_Entries(results["categories"], source, "categories"))
    else:
        entries = _Entries(results, source, "")
    return entries.side(scores=entries.numbers("score", entries.column("score")), **known)


def _images(entries: _Entries) -> dict[Any, Image]:
    images: dict[Any, Image] = {}
    shared = []
    for id_, entry in zip(entries.own_ids(), entries.entries):
        image = image_of(
            entry.get("file_name") or entry.get("coco_url"), entry.get("width"), entry.get("height")
        )
        first = images.setdefault(id_, image)
        if first.file_name != image.file_name:
            shared.append(f"{shown(first.file_name)} and {shown(image.file_name)} share the id {shown(id_)}")
    if shared:
        others = f", and {len(shared) - 1:,} more files have a repeated one" * (len(shared) > 1)
        warnings.warn(
            f"{entries.source}: the images {shared[0]}{others}. Their boxes are scored as those of one "
            "image. To mend it, give each file an id of its own.",
            stacklevel=6,
        )
    return images


def _classes(categories: _Entries) -> dict[Any, str]:
    """A name of its own for each category, by ascending id, as on pycocotools' class axis."""
    names: dict[int | str, str] = {}
    for row, (id_, entry) in enumerate(zip(categories.own_ids(), categories.entries)):
        name = "" if entry.get("name") is None else str(entry["name"]).strip()
        if names.setdefault(id_, name or str(id_)) != (name or str(id_)):
            categories.fail(row, "id", f"{shown(id_)} is both {shown(names[id_])} and {shown(name)}")
    # Among ids in quotes, "2" still comes before "18".
    ids = sorted(names, key=lambda id_: (len(id_) if isinstance(id_, str) else 0, id_))
    return dict(zip(ids, distinct_names({id_: names[id_] for id_ in ids}, categories.source)))


class _Entries:
    """A JSON list of objects, read a column at a time."""

    def __init__(self, entries: Any, source: str, name: str) -> None:
        if not isinstance(entries, (list, tuple)):
            raise ValueError(f"{source}: {name or 'results'} must be a list, got {shown(entries)}")
        self.entries, self.source, self._name = entries, source, name
        for row, entry in enumerate(entries):
            if not isinstance(entry, dict):
                self.fail(row, "", f"must be an object, got {shown(entry)}")

    def side(self, **details: Any) -> Side:
        images, classes = Labels.of(self.column("image_id")), Labels.of(self.column("category_id"))
        boxes = self.numbers("bbox", self.column("bbox"), (4,))
        source, name = self.source, self._name  # not self, so that the entries can be freed
        place = lambda row, field: f"{source}: {name}[{row}].{_KEYS[field]}"  # noqa: E731
        return Side(source, place, images, classes, boxes, "xywh", in_pixels=True, **details)

    def fail(self, row: int, key: str, cause: str) -> NoReturn:
        raise ValueError(f"{self.source}: {self._name}[{row}]{key and '.'}{key}: {cause}") from None

    def require(self, holds: np.ndarray, key: str, promise: str) -> None:
        if not holds.all():
            row = int(holds.argmin())
            self.fail(row, key, f"{promise}, got {shown(self.entries[row].get(key))}")

    def column(self, key: str) -> list[Any]:
        try:
            return [entry[key] for entry in self.entries]
        except KeyError:
            self.fail([key in entry for entry in self.entries].index(False), "", f"has no {key!r}")

    def own_ids(self) -> list[Any]:
        ids = self.column("id")
        for row, fault in enumerate(map(id_fault, ids)):
            if fault:
                self.fail(row, "id", fault)
        return own_ids(ids)

    def numbers(self, key: str, values: list[Any], shape: tuple[int, ...] = ()) -> np.ndarray:
        """(n, *shape) float64. Numbers in quotes count."""
        array = _as_numbers(values, (len(values), *shape)) if values else np.empty((0, *shape))
        if array is None:
            row = next(row for row, value in enumerate(values) if _as_numbers(value, shape) is None)
            expected = "four numbers, [x, y, width, height]" if shape else "a number"
            self.fail(row, key, f"must be {expected}, got {shown(values[row])}")
        return array


def _as_numbers(values: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    # NumPy reads null as NaN, but only a NaN that was written stands for a diverged network.
    if array.shape != shape or (np.isnan(array).any() and None in np.array(values, object).ravel().tolist()):
        return None
    return array
