"""The ground truth or the detections, as their files have them. Any side can be joined with any other."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple, NoReturn, Sequence

import numpy as np

from ..arguments import shown
from ..records import ClassLists
from ..structures.rules import Rules, make_rules
from .ids import ImageList

ARGUMENT_ORDER = "Are the arguments swapped? The ground truth comes first, then the detections."


class Labels(NamedTuple):
    """What names each row's image or class."""

    distinct: list[Any]  # in the order of their first rows
    places: np.ndarray  # (n,) among them

    @classmethod
    def of(cls, values: Sequence[Any]) -> Labels:
        odd = {kind for kind in set(map(type, values)) if kind is bool or not issubclass(kind, (str, Real))}
        if odd:  # A list has no hash, and True would pass for 1.
            values = [_Unusable(value) if type(value) in odd else value for value in values]
        numbers: dict[Any, int] = {}
        places = np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)
        return cls(list(numbers), places)

    def first_row(self, place: int) -> int:
        return int(np.argmax(self.places == place))


class _Unusable:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __repr__(self) -> str:
        return shown(self._value)


class Image(NamedTuple):
    file_name: str | None = None
    size: tuple[float, float] = (math.nan, math.nan)  # width, height


def image_of(file_name: Any, width: Any, height: Any) -> Image:
    """Labelling tools leave the size out, or write 0 or words. It is then unknown."""
    name = file_name.strip() or None if isinstance(file_name, str) else None
    try:
        size = float(width), float(height)
    except (TypeError, ValueError, OverflowError):
        return Image(name)
    return Image(name, size) if all(0 < side < 2**31 for side in size) else Image(name)


@dataclass(frozen=True)
class Annotations:
    source: str
    place: Callable[[int, str], str]  # of a row's "image", "class", "box" or "mask", for errors
    images: Labels
    classes: Labels
    boxes: np.ndarray  # (n, 4) as written; or (n, 5), with the score first or last
    box_format: str | None  # None if the files do not say
    scores: np.ndarray | None = None
    flags: np.ndarray | None = None  # above 0 for a difficult box or a crowd
    areas: np.ndarray | None = None  # as stored, or NaN
    geometry: Any = None  # each row's segmentation, or the (n, K, 3) keypoints
    has_boxes: bool = True  # if not, they follow from the details
    own_sizes: np.ndarray | None = None  # where they are not w * h
    class_lists: Mapping[Any, ClassLists] | None = None  # LVIS's, by image id
    frequencies: str | None = None

    known_images: Mapping[Any, Image] | None = None  # by id, also those without rows
    known_classes: Mapping[Any, str] | None = None  # names by id, in their order
    lists_all_images: bool = False  # if not, an image without objects may be left out
    ids_are_file_names: bool = False
    goes_by_position: bool = False  # its ids only count its images
    classes_are_names: bool = False  # even those that are numbers
    has_file_for_each_class: bool = False
    in_pixels: bool = False  # by its format; other sides are normalised if they look it
    usual_format: str | None = None  # where none is said or given
    pictures: Path | None = None  # where they would lie

    def fail(self, row: int, field: str, cause: str) -> NoReturn:
        raise ValueError(f"{self.place(row, field)}: {cause}")


@dataclass(frozen=True)
class Request:
    """What a reader is told."""

    is_truth: bool
    image_set: ImageList | None = None
    class_names: tuple[str, ...] | None = None
    # As far as they are known. They say what is needed besides boxes.
    rules: Rules = field(default_factory=lambda: make_rules("voc", {}))

    @property
    def argument(self) -> str:
        return "truth" if self.is_truth else "detections"


class Reader(NamedTuple):
    """A format of ground truth or of detections."""

    recognises: Callable[[Any], bool]  # whether an existing path, or data, is in this format
    read: Callable[[Any, Request], Annotations]
    protocol: str | None  # the default for such ground truth; None for "coco" if normalised, else "voc"
    options: Mapping[str, Any] = {}  # defaults for the options of any protocol that has them
