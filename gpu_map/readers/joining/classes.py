"""The class of each object and each detection. Names go with names, and ids with the ground truth's ids."""

from __future__ import annotations

from collections import Counter
from typing import Any, Dict, Mapping, NamedTuple, Tuple

import numpy as np

from ...arguments import MAX_CLASS_ID, shown
from ...exceptions import InputWarning, warn
from ..annotations import Annotations
from ..ids import Index, as_number, not_among, plain
from ..names import distinct_names
from .options import ReadingOptions

_NAME_THEM = "give the detector's class names (names, --names), or map its ids (class_map, --class-map)"

_Added = Dict[str, Tuple[int, str]]  # an id and a name, by its plain spelling


class Classes(NamedTuple):
    names: tuple[str, ...] | None
    of_objects: np.ndarray  # (G,)
    of_detections: np.ndarray  # (D,) -1 for those that `class_map` drops


class _Catalogue:
    """The ground truth's classes. Without names, a class is its id."""

    def __init__(self, names: tuple[str, ...] | None, ids: list[Any]) -> None:
        self.names, self.ids = names, ids
        self._by_name, self._by_id = Index(names or ()), Index(ids)

    def find(self, label: Any, is_name: bool = False) -> int | None:
        if self.names is None:
            number = as_number(label)
            return number if number is not None and number <= MAX_CLASS_ID else None
        first, second = (self._by_name, self._by_id) if is_name else (self._by_id, self._by_name)
        position = first.find(label)
        return second.find(label) if position is None else position


def join_classes(truth: Annotations, found: Annotations, options: ReadingOptions) -> Classes:
    catalogue = _catalogue(truth, options)
    of_objects = [catalogue.find(label, truth.classes_are_names) for label in truth.classes.distinct]
    if None in of_objects:
        label = truth.classes.distinct[of_objects.index(None)]
        cause = f"{shown(label)} is not among the classes given"
        if catalogue.names is None:
            cause = f"the class id {shown(label)} is above the limit of {MAX_CLASS_ID:,}"
        elif truth.known_classes is not None:
            cause = not_among(label, catalogue.ids, "categories")
        truth.fail(truth.classes.first_row(of_objects.index(None)), "class", cause)

    added: _Added = {}
    of_detections = [
        _detected_class(found, place, catalogue, options, added)
        for place in range(len(found.classes.distinct))
    ]
    names = catalogue.names
    if names is not None:
        extra = [name for _, name in added.values()]
        names = distinct_names(dict(enumerate([*names, *extra])), found.source)
        _warn_of_lone_classes(found, names, extra, set(of_detections))
    sides = (of_objects, truth), (of_detections, found)
    return Classes(names, *(np.array(ids, np.int64)[side.classes.places] for ids, side in sides))


def _catalogue(truth: Annotations, options: ReadingOptions) -> _Catalogue:
    labels, given = truth.classes.distinct, options.class_names
    if truth.known_classes is not None and options.truth_names is None:
        return _Catalogue(tuple(truth.known_classes.values()), list(truth.known_classes))
    are_ids = not truth.classes_are_names and None not in map(as_number, labels)
    names = options.truth_names or (are_ids and (options.names or given)) or None
    if names is not None:
        return _Catalogue(names, list(range(len(names))))
    if given is not None:
        return _Catalogue(given, list(range(len(given))))
    return _Catalogue(None if are_ids and (labels or truth.goes_by_position) else _sorted_names(truth), [])


def _sorted_names(truth: Annotations) -> tuple[str, ...]:
    names = distinct_names(dict(enumerate(sorted(set(map(str, truth.classes.distinct))))), truth.source)
    spellings = Counter(map(plain, names))
    alike = [name for name in names if spellings[plain(name)] > 1]
    if alike:
        warn(
            f"{truth.source} has class names that differ only in case or spelling, and are scored apart: "
            f"{shown(alike)}. To join them, list the classes (class_names, --classes).",
            InputWarning,
        )
    return names


def _detected_class(
    found: Annotations, place: int, catalogue: _Catalogue, options: ReadingOptions, added: _Added
) -> int:
    """A name that the ground truth lacks is ``added`` after its own."""

    def fail(cause: str) -> Any:
        found.fail(found.classes.first_row(place), "class", cause)

    label, change = found.classes.distinct[place], options.class_map
    number = None if found.classes_are_names else as_number(label)
    if change is not None and not isinstance(change, Mapping):
        if number is None:
            fail(f"class_map adds to ids, but the class is {shown(label)}")
        label = number = number + change
    name = _name_of(label, number, found, options)
    if isinstance(change, Mapping):
        keys = Index(list(change))
        at = next((at for at in map(keys.find, (label, name)) if at is not None), None)
        if at is not None:
            label = list(change.values())[at]
            if label is None:
                return -1
            name = None if as_number(label) is not None else label
    elif name is None and options.names and number is not None:
        fail(f"class {number} is not among the {len(options.names):,} names given, whose ids count from 0")

    position = catalogue.find(label) if name is None else catalogue.find(name, is_name=True)
    if position is not None:
        return position
    if catalogue.names is None and name is not None:
        fail(f"the class is {shown(name)}, but the ground truth has only ids. Give their names (--names).")
    if catalogue.names is None:
        fail(f"a class id must lie from 0 to {MAX_CLASS_ID:,}, got {shown(label)}")
    if not isinstance(name, str):
        cause = not_among(label, catalogue.ids or catalogue.names or (), "categories")
        fail(f"{cause}. If the detector numbers them otherwise, {_NAME_THEM}.")
    return added.setdefault(plain(name), (len(catalogue.names or ()) + len(added), name))[0]


def _name_of(label: Any, number: int | None, found: Annotations, options: ReadingOptions) -> Any:
    """None if the detections have no name for it."""
    if options.names and number is not None:
        return options.names[number] if 0 <= number < len(options.names) else None
    known = found.known_classes or {}
    name = next((known[id_] for id_ in (label, number, str(label)) if id_ in known), None)
    return name or (label if isinstance(label, str) and number is None else None)


def _warn_of_lone_classes(
    found: Annotations, names: tuple[str, ...], added: list[str], detected: set[int]
) -> None:
    if added:
        warn(
            f"{found.source} has detections of {shown(added)}, of which the ground truth has no object. "
            "They are scored as classes of their own. If they go by other names there, map them "
            "(class_map, --class-map).",
            InputWarning,
        )
    missing = [name for class_id, name in enumerate(names) if class_id not in detected]
    if missing and found.has_file_for_each_class:
        warn(
            f"{found.source} has no detections of {shown(missing)}: the results file is missing or empty.",
            InputWarning,
        )
