"""The image that each object and each detection is on."""

from __future__ import annotations

from typing import Any, NamedTuple, Optional, Sequence

import numpy as np

from ...arguments import shown
from ...exceptions import InputWarning, warn
from ...findings import OtherImages
from ..annotations import Annotations, Image
from ..ids import (
    Index,
    as_number,
    chosen_images,
    id_fault,
    is_picture,
    listed_images,
    not_among,
    own_ids,
    stem,
)
from .options import ReadingOptions

Found = Sequence[Optional[int]]  # a position for each of a side's distinct labels


class Images(NamedTuple):
    ids: list[Any]  # ascending
    details: list[Image]
    of_objects: np.ndarray  # (G,) positions
    of_detections: np.ndarray  # (D,)
    chosen: np.ndarray  # (I,) bool
    other: OtherImages | None


class _Catalogue:
    """Images by ascending id, which can be found by id or by file name."""

    def __init__(self, images: dict[Any, Image], ids_are_file_names: bool) -> None:
        listed = sorted(zip(own_ids(images), images.values()), key=lambda image: image[0])
        self.ids, self.details = [id_ for id_, _ in listed], [image for _, image in listed]
        names = [
            image.file_name or (str(id_) if ids_are_file_names or is_picture(id_) else "")
            for id_, image in listed
        ]
        self.has_names = any(names)
        self.by_id = Index(self.ids, file_names=ids_are_file_names).find
        self._names, self._stems = Index(names), Index(list(map(stem, names)), file_names=True)

    def __len__(self) -> int:
        return len(self.ids)

    def by_name(self, name: Any) -> int | None:
        position = None if name == "" else self._names.find(name)
        return self._stems.find(name) if position is None and name != "" else position

    def find(self, label: Any) -> int | None:
        position = self.by_id(label)
        return self.by_name(label) if position is None else position


def join_images(truth: Annotations, found: Annotations, options: ReadingOptions) -> Images:
    known = _own_images(truth)
    catalogue = _Catalogue(known, truth.ids_are_file_names)
    ways = _ways(found, catalogue, options)
    way = min(ways, key=lambda name: ways[name].count(None))
    unknown = [label for label, at in zip(found.images.distinct, ways[way]) if at is None]
    if unknown and not truth.lists_all_images and len(unknown) < len(ways[way]):
        names = [_file_name(found, label) if way == "file_name" else label for label in unknown]
        known.update(dict.fromkeys((name for name in names if not id_fault(name)), Image()))
        catalogue = _Catalogue(known, truth.ids_are_file_names)
        ways = {way: _ways(found, catalogue, options, added=True)[way]}
        warn(
            f"{truth.source} has nothing on {len(names):,} images that have detections, such as "
            f"{shown(names[0])}. They are taken to be empty, so those detections are false positives.",
            InputWarning,
        )
    of_detections = _positions(found, ways[way], catalogue, way)
    of_objects = _positions(truth, list(map(catalogue.by_id, truth.images.distinct)), catalogue, "id")
    _warn_of_shared_images(found, ways[way], catalogue)

    details = list(catalogue.details)
    for label, at in zip(found.images.distinct, ways[way]):
        if at is not None and np.isnan(details[at].size[0]):
            details[at] = details[at]._replace(size=(found.known_images or {}).get(label, Image()).size)
    chosen = chosen_images(options.image_set, catalogue, may_lack=not truth.lists_all_images)
    other = None if options.match_images else _other_way(ways, way, len(catalogue))
    return Images(catalogue.ids, details, of_objects, of_detections, chosen, other)


def _own_images(truth: Annotations) -> dict[Any, Image]:
    images = dict(truth.known_images or {})
    for id_, fault in zip(images, map(id_fault, images)):
        if fault:
            raise ValueError(f"{truth.source}: image {shown(id_)}: its id {fault}")
    # A table's cells are text, but its ids may be plain numbers.
    if not truth.lists_all_images and not truth.ids_are_file_names:
        are_numbers = all(str(as_number(id_)) == str(id_) for id_ in images)
        return {int(id_): image for id_, image in images.items()} if are_numbers else images
    return images


def _ways(
    found: Annotations, catalogue: _Catalogue, options: ReadingOptions, added: bool = False
) -> dict[str, list[Any]]:
    """Each way to look the detections' images up, the likeliest first. All are looked up in one way."""
    labels = found.images.distinct
    if found.goes_by_position:
        order = listed_images(options.image_set, catalogue) if options.image_set else range(len(catalogue))
        count = len(found.known_images or ())
        order = range(count) if count == len(catalogue) != len(order) else order
        if count != len(order):
            raise ValueError(f"{found.source}: holds {count:,} arrays, but there are {len(order):,} images")
        return {"position": [order[label] for label in labels]}
    names = [_file_name(found, label) for label in labels]
    by_name = catalogue.find if added else catalogue.by_name
    ways = {"id": list(map(catalogue.by_id, labels)), "file_name": list(map(by_name, names))}
    if options.match_images:
        return {options.match_images: ways[options.match_images]}
    if names != labels and catalogue.has_names:  # It may number its images in its own way.
        return {"file_name": ways["file_name"]}
    return dict(reversed(ways.items())) if found.ids_are_file_names else ways


def _file_name(side: Annotations, label: Any) -> Any:
    known = side.known_images or {}
    return (
        known.get(label) or known.get(str(label)) or known.get(as_number(label), Image())
    ).file_name or label


def _positions(side: Annotations, found: Found, catalogue: _Catalogue, way: str) -> np.ndarray:
    if None in found:
        place = found.index(None)
        label, known = side.images.distinct[place], catalogue.ids
        if way == "file_name":
            label = _file_name(side, label)
            known = [image.file_name for image in catalogue.details if image.file_name] or known
        side.fail(side.images.first_row(place), "image", not_among(label, known, "images"))
    return np.array(found, np.int64)[side.images.places]


def _warn_of_shared_images(side: Annotations, found: Found, catalogue: _Catalogue) -> None:
    first: dict[Any, Any] = {}
    for name, at in zip((_file_name(side, label) for label in side.images.distinct), found):
        if at is not None and is_picture(name) and first.setdefault(at, name).casefold() != name.casefold():
            warn(
                f"{side.source}: the files {shown(first[at])} and {shown(name)} share the image id "
                f"{shown(catalogue.ids[at])}, so both are scored on it. To mend it, give each a name of "
                "its own.",
                InputWarning,
            )
            return


def _other_way(ways: dict[str, list[Any]], taken: str, num_images: int) -> OtherImages | None:
    for name, found in ways.items():
        if any(at not in (None, ours) for at, ours in zip(found, ways[taken])):
            positions = np.full(num_images, -1)
            positions[ways[taken]] = [-1 if at is None else at for at in found]
            return OtherImages(name, positions)
    return None
