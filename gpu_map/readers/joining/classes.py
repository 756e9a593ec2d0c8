"""The class of each object and each detection. Names go with names, and ids with the ground truth's ids."""

from __future__ import annotations

from collections import Counter
from typing import Any, Dict, Mapping, NamedTuple, NoReturn, Sequence, Tuple

import numpy as np

from ...arguments import MAX_CLASS_ID, shown
from ...exceptions import InputWarning, warn
from ..annotations import Annotations
from ..ids import Index, as_number, not_among, plain
from ..names import distinct_names
from .options import ReadingOptions

_NAME_THEM = "give the detector's class names (names, --names), or map its ids (class_map, --class-map)"

# The classes that only the detections have: an index and a name, by its plain spelling.
_Added = Dict[str, Tuple[int, str]]


class JoinedClasses(NamedTuple):
    names: tuple[str, ...] | None
    of_objects: np.ndarray  # (G,)
    of_detections: np.ndarray  # (D,) -1 for those that `class_map` drops


class _ClassLookup:
    """The ground truth's classes. Without names, a class is its id."""

    def __init__(self, names: tuple[str, ...] | None, ids: list[Any]) -> None:
        self.names = names
        self.ids = ids
        self._by_name = Index(names or ())
        self._by_id = Index(ids)

    def find(self, label: Any, is_name: bool = False) -> int | None:
        """The class index for an id or a name, or None. ``is_name`` says which to try first."""
        if self.names is None:
            number = as_number(label)
            return number if number is not None and number <= MAX_CLASS_ID else None
        first, second = (self._by_name, self._by_id) if is_name else (self._by_id, self._by_name)
        class_index = first.find(label)
        return second.find(label) if class_index is None else class_index


def join_classes(gts: Annotations, dets: Annotations, options: ReadingOptions) -> JoinedClasses:
    lookup = class_lookup(gts, options)
    of_objects = [lookup.find(label, gts.classes_are_names) for label in gts.classes.distinct]
    if None in of_objects:
        label = gts.classes.distinct[of_objects.index(None)]
        cause = f"{shown(label)} is not among the classes given"
        if lookup.names is None:
            cause = f"the class id {shown(label)} is above the limit of {MAX_CLASS_ID:,}"
        elif gts.known_classes is not None:
            cause = not_among(label, lookup.ids, "categories")
        gts.fail(gts.classes.first_row(of_objects.index(None)), "class", cause)

    added: _Added = {}
    of_detections = [
        _detected_class(dets, distinct_index, lookup, options, added)
        for distinct_index in range(len(dets.classes.distinct))
    ]
    names = lookup.names
    if names is not None:
        extra = [name for _, name in added.values()]
        names = distinct_names(dict(enumerate([*names, *extra])), dets.source)
        _warn_of_one_sided_classes(dets, names, extra, set(of_detections))
    return JoinedClasses(
        names,
        np.array(of_objects, np.int64)[gts.classes.indices],
        np.array(of_detections, np.int64)[dets.classes.indices],
    )


def class_lookup(gts: Annotations, options: ReadingOptions) -> _ClassLookup:
    labels = gts.classes.distinct
    if gts.known_classes is not None and options.truth_names is None:
        return _ClassLookup(tuple(gts.known_classes.values()), list(gts.known_classes))
    are_ids = not gts.classes_are_names and None not in map(as_number, labels)
    names = options.truth_names
    if names is None and are_ids:
        names = options.names
    if names is None:
        names = options.class_names
    if names is not None:
        return _ClassLookup(names, list(range(len(names))))
    return _ClassLookup(None if are_ids and (labels or gts.ids_are_positions) else _sorted_names(gts), [])


def _sorted_names(gts: Annotations) -> tuple[str, ...]:
    names = distinct_names(dict(enumerate(sorted(set(map(str, gts.classes.distinct))))), gts.source)
    spellings = Counter(map(plain, names))
    alike = [name for name in names if spellings[plain(name)] > 1]
    if alike:
        warn(
            f"{gts.source} has class names that differ only in case or spelling, and are scored apart: "
            f"{shown(alike)}. To join them, list the classes (classes, --classes).",
            InputWarning,
        )
    return names


def _detected_class(
    dets: Annotations, distinct_index: int, lookup: _ClassLookup, options: ReadingOptions, added: _Added
) -> int:
    """The class index for one of the detections' distinct classes, or -1 if ``class_map`` drops it.

    A name that the ground truth lacks is put in ``added``, and comes after the ground truth's classes.
    """

    def fail(cause: str) -> NoReturn:
        dets.fail(dets.classes.first_row(distinct_index), "class", cause)

    label = dets.classes.distinct[distinct_index]
    class_map = options.class_map
    number = None if dets.classes_are_names else as_number(label)
    if class_map is not None and not isinstance(class_map, Mapping):
        if number is None:
            fail(f"class_map adds to ids, but the class is {shown(label)}")
        label = number = number + class_map
    name = _name_of(label, number, dets, options)
    if isinstance(class_map, Mapping):
        keys = Index(list(class_map))
        key_index = keys.find(label)
        if key_index is None:
            key_index = keys.find(name)
        if key_index is not None:
            label = list(class_map.values())[key_index]
            if label is None:
                return -1
            name = None if as_number(label) is not None else label
    elif name is None and options.names and number is not None:
        count = len(options.names)
        hint = _shift_hint(dets, range(count), options)
        fail(f"class {number} is not among the {count:,} names given, whose ids count from 0.{hint}")

    class_index = lookup.find(label) if name is None else lookup.find(name, is_name=True)
    if class_index is not None:
        return class_index
    if lookup.names is None and name is not None:
        fail(f"the class is {shown(name)}, but the ground truth has only ids. Give their names (--names).")
    if lookup.names is None:
        fail(f"a class id must lie from 0 to {MAX_CLASS_ID:,}, got {shown(label)}")
    if not isinstance(name, str):
        cause = not_among(label, lookup.ids or lookup.names or (), "categories")
        hint = _shift_hint(dets, lookup.ids, options)
        fail(f"{cause}.{hint} If the detector numbers them otherwise, {_NAME_THEM}.")
    return added.setdefault(plain(name), (len(lookup.names or ()) + len(added), name))[0]


def _shift_hint(dets: Annotations, ids: Sequence[Any], options: ReadingOptions) -> str:
    """A sentence, with a space before it, if all the detections' class ids are known once 1 is taken off."""
    numbers = list(map(as_number, dets.classes.distinct))
    shifted = {id_ + 1 for id_ in ids if isinstance(id_, int)}
    if options.class_map is not None or 1 not in shifted or not shifted.issuperset(numbers):
        return ""
    return (
        " The detections' ids seem to count from 1, as in Ultralytics' predictions.json. To fix it, pass "
        "class_map=-1 (--class-map -1)."
    )


def _name_of(label: Any, number: int | None, dets: Annotations, options: ReadingOptions) -> Any:
    """The name that the detections have for a class id, or None."""
    if options.names and number is not None:
        return options.names[number] if 0 <= number < len(options.names) else None
    known = dets.known_classes or {}
    name = next((known[id_] for id_ in (label, number, str(label)) if id_ in known), None)
    return name or (label if isinstance(label, str) and number is None else None)


def _warn_of_one_sided_classes(
    dets: Annotations, names: tuple[str, ...], added: list[str], detected: set[int]
) -> None:
    if added:
        warn(
            f"{dets.source} has detections of {shown(added)}, of which the ground truth has no object. "
            "They are scored as classes of their own. If they go by other names there, map them "
            "(class_map, --class-map).",
            InputWarning,
        )
    missing = [name for class_id, name in enumerate(names) if class_id not in detected]
    if missing and dets.has_file_for_each_class:
        warn(
            f"{dets.source} has no detections of {shown(missing)}: the results file is missing or empty.",
            InputWarning,
        )
