"""COCO's ground truth and results, as JSON files or parsed already.

``source`` names the file in errors. A place is written as a path into the JSON: ``annotations[3].bbox``.
"""

from __future__ import annotations

import os
import warnings
from collections import Counter
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Sequence

import numpy as np

from ..progress import progress
from ..protocol import MAX_CLASS_ID, MAX_COORDINATE
from ..records import id_array
from .dataset import ARGUMENT_ORDER, BoxTable, Dataset, Reader
from .ids import ImageSet, Index, chosen_images, narrowed
from .text import read_json, shown

MAX_ID_LENGTH = 1000

_FLAGS = {None: 0, "": 0, "false": 0, "true": 1}


class Truth(NamedTuple):
    """Class ``c`` is the category with the ``c``-th lowest id, as on pycocotools' class axis."""

    class_names: tuple[str, ...]
    category_ids: list[int | str]  # ascending
    image_ids: list[int | str]  # ascending
    objects: BoxTable


def read(
    truth: Any, results: Any, image_set: ImageSet | None = None, class_names: tuple[str, ...] | None = None
) -> Dataset:
    if class_names is not None:
        raise ValueError("class_names is for VOC files; COCO files name their own categories")
    given = {"truth": truth, "detections": results}
    sources = [os.fspath(value) if _is_path(value) else name for name, value in given.items()]
    truth, results = (
        read_json(Path(value)) if _is_path(value) else value
        for value in progress((truth, results), "Reading JSON")
    )
    return parse(truth, results, sources, image_set)


def _is_path(given: Any) -> bool:
    return isinstance(given, (str, os.PathLike))


def _is_json(given: Any) -> bool:
    return not Path(given).is_dir() if _is_path(given) else isinstance(given, (dict, list, tuple))


# The devkit adds 1 because its corners are whole pixels. COCO's widths are true widths already.
READER = Reader("COCO takes two JSON files", _is_json, read, "coco", {"pixel_offset": 0})


def parse(
    truth: Any,
    results: Any,
    sources: Sequence[str] = ("truth", "detections"),
    image_set: ImageSet | None = None,
) -> Dataset:
    """A ground-truth dict and a list of results, as one dataset."""
    known = parse_truth(truth, sources[0])
    chosen = chosen_images(image_set, Index(known.image_ids))
    image_ids = id_array(known.image_ids)
    detections = parse_results(results, known, sources[1])
    return narrowed(Dataset(known.class_names, image_ids, known.objects, detections), chosen)


def parse_truth(truth: Any, source: str = "truth") -> Truth:
    """Read a dict with ``images``, ``categories`` and ``annotations``, such as pycocotools' ``dataset``."""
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
    image_ids = sorted(set(images.own_ids()))
    category_ids, class_names = _classes(categories)

    positions = annotations.positions("image_id", image_ids, "images")
    classes = annotations.positions("category_id", category_ids, "categories")
    corners, box_areas = annotations.boxes()
    usable = (np.abs(corners) <= MAX_COORDINATE).all(axis=1)
    annotations.require(usable, "bbox", f"must be finite, and within {MAX_COORDINATE:g}")
    stored = [entry.get("area") for entry in annotations.entries]
    areas = annotations.numbers("area", [b if a is None else a for a, b in zip(stored, box_areas.tolist())])
    annotations.require(np.isfinite(areas), "area", "must be finite")
    crowds = annotations.numbers("iscrowd", [_flag(entry.get("iscrowd")) for entry in annotations.entries])
    annotations.require(crowds >= 0, "iscrowd", "must be 0 or 1")
    values = np.column_stack([classes, corners, crowds > 0, areas, box_areas])  # (G, 8)
    return Truth(class_names, category_ids, image_ids, BoxTable(positions, values))


def parse_results(results: Any, truth: Truth, source: str = "detections") -> BoxTable:
    """Read a list of dicts with ``image_id``, ``category_id``, ``bbox`` and ``score``."""
    if isinstance(results, dict) and "annotations" in results:
        raise ValueError(f"{source}: looks like ground truth, and results are a plain list. {ARGUMENT_ORDER}")
    entries = _Entries(results, source, "")
    positions = entries.positions("image_id", truth.image_ids, "images")
    classes = entries.positions("category_id", truth.category_ids, "categories")
    scores = entries.numbers("score", entries.column("score"))
    return BoxTable(positions, np.column_stack([classes, scores, *entries.boxes()]))  # (D, 7)


def _classes(categories: _Entries) -> tuple[list[int | str], tuple[str, ...]]:
    """The category ids, ascending, and a name of its own for each."""
    names: dict[int | str, str] = {}
    for row, (id_, entry) in enumerate(zip(categories.own_ids(), categories.entries)):
        name = "" if entry.get("name") is None else str(entry["name"]).strip()
        if names.setdefault(id_, name or str(id_)) != (name or str(id_)):
            categories.fail(row, "id", f"{shown(id_)} is both {shown(names[id_])} and {shown(name)}")
        if len(names) > MAX_CLASS_ID + 1:
            categories.fail(row, "id", f"too many categories: the limit is {MAX_CLASS_ID + 1:,}")
    # Among ids in quotes, "2" still comes before "18".
    ids = sorted(names, key=lambda id_: (len(id_) if isinstance(id_, str) else 0, id_))
    uses = Counter(names.values())
    distinct = tuple(names[id_] if uses[names[id_]] == 1 else f"{names[id_]} (id {id_})" for id_ in ids)
    if len(set(distinct)) < len(ids):
        raise ValueError(f"{categories.source}: categories: the names repeat, even with their ids added")
    return ids, distinct


def _flag(value: Any) -> Any:
    return (
        _FLAGS.get(value and value.strip().lower(), value) if isinstance(value, (str, type(None))) else value
    )


class _Entries:
    """A JSON list of objects, read a column at a time."""

    def __init__(self, entries: Any, source: str, name: str) -> None:
        if not isinstance(entries, (list, tuple)):
            raise ValueError(f"{source}: {name or 'results'} must be a list, got {shown(entries)}")
        self.entries, self.source, self._name = entries, source, name
        for row, entry in enumerate(entries):
            if not isinstance(entry, dict):
                self.fail(row, "", f"must be an object, got {shown(entry)}")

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
        """The ``id`` column: integers if int64 holds them all, else strings."""
        ids = self.column("id")
        for row, id_ in enumerate(ids):
            if isinstance(id_, str):
                if len(id_) > MAX_ID_LENGTH or "\0" in id_:
                    self.fail(row, "id", f"must have at most {MAX_ID_LENGTH:,} characters, and no NUL")
            elif isinstance(id_, Real) and not isinstance(id_, bool) and id_ % 1 == 0:
                ids[row] = int(id_)  # type: ignore[call-overload]
            else:
                self.fail(row, "id", f"must be an integer or a string, got {shown(id_)}")
        if all(isinstance(id_, int) and -(2**63) <= id_ < 2**63 for id_ in ids):
            return ids
        return list(map(str, ids))

    def positions(self, key: str, ids: Sequence[int | str], among: str) -> np.ndarray:
        """(n,) where each entry's ``key`` stands in ``ids``."""
        positions = list(map(Index(ids).find, self.column(key)))
        if None in positions:
            row = positions.index(None)
            known = f"which run from {shown(ids[0])} to {shown(ids[-1])}" if ids else "since it has none"
            self.fail(
                row, key, f"{shown(self.entries[row][key])} is not among the ground truth's {among}, {known}"
            )
        return np.array(positions, np.int64)

    def numbers(self, key: str, values: list[Any], shape: tuple[int, ...] = ()) -> np.ndarray:
        """(n, *shape) float64. Numbers in quotes count."""
        array = _as_numbers(values, (len(values), *shape)) if values else np.empty((0, *shape))
        if array is None:
            row = next(row for row, value in enumerate(values) if _as_numbers(value, shape) is None)
            expected = "four numbers, [x, y, width, height]" if shape else "a number"
            self.fail(row, key, f"must be {expected}, got {shown(values[row])}")
        return array

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """Corners (n, 4), and w * h (n,), which the corners do not always give back to the last bit."""
        x, y, w, h = self.numbers("bbox", self.column("bbox"), (4,)).T
        with np.errstate(all="ignore"):
            return np.column_stack([x, y, x + w, y + h]), w * h


def _as_numbers(values: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    # NumPy reads null as NaN, but only a NaN that was written stands for a diverged network.
    if array.shape != shape or (np.isnan(array).any() and None in np.array(values, object).ravel().tolist()):
        return None
    return array
