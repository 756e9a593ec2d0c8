"""COCO's ground truth and results, as JSON files or parsed already."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from ...arguments import shown
from ...exceptions import InputWarning, warn
from ...progress import progress
from ...records import ClassLists
from ...structures.rules import Rules
from ..annotations import ARGUMENT_ORDER, Annotations, Image, Reader, Request, image_of
from ..fields import flag
from ..ids import Index
from ..names import distinct_names
from ..text import is_folder, is_path, read_json
from .coco_entries import Entries


def read(given: Any, request: Request) -> Annotations:
    if request.class_names is not None and request.is_truth:
        raise ValueError(
            "class_names is for VOC files and others without ids; COCO files name their categories"
        )
    source = str(given) if is_path(given) else request.argument
    if is_path(given):
        (given,) = map(read_json, progress([Path(given)], "Reading JSON"))
    return (_truth if request.is_truth else _results)(given, source, request.rules)


def _is_json(given: Any) -> bool:
    return not is_folder(given) if is_path(given) else isinstance(given, (dict, list, tuple))


# The devkit adds 1 because its corners are whole pixels. COCO's widths are true widths already.
READER = Reader(_is_json, read, "coco", {"pixel_offset": 0})


def _truth(truth: Any, source: str, rules: Rules) -> Annotations:
    """From a dict with ``images``, ``categories`` and ``annotations``, such as pycocotools' ``dataset``."""
    if isinstance(truth, list):
        raise ValueError(f"{source}: is a list, as results are. {ARGUMENT_ORDER}")
    for key in ("images", "categories", "annotations"):
        if not isinstance(truth, dict) or key not in truth:
            raise ValueError(f"{source}: is not COCO ground truth: it has no {key!r}")
    images, categories, annotations = (
        Entries(truth[key], source, key) for key in ("images", "categories", "annotations")
    )
    if not rules.needs_class_lists and any("neg_category_ids" in image for image in images.entries[:1]):
        warn(
            f"{source} looks like LVIS, whose federated rules are not applied, so the figures are too low. "
            "To mend it, pass protocol='lvis' (--protocol lvis).",
            InputWarning,
        )
    stored = [entry.get("area") for entry in annotations.entries]
    areas = annotations.numbers("area", [math.nan if area is None else area for area in stored])
    annotations.require(
        np.isfinite(areas) | np.array([area is None for area in stored], bool), "area", "must be finite"
    )
    key = rules.coco_ignore_key
    flags = annotations.numbers(key, [flag(entry.get(key)) for entry in annotations.entries])
    annotations.require(flags >= 0, key, "must be 0 or 1")
    classes = _classes(categories)
    return annotations.side(
        rules,
        flags=flags,
        areas=areas,
        known_images=_images(images),
        known_classes=classes,
        lists_all_images=True,
        **(_federation(images, categories, list(classes)) if rules.needs_class_lists else {}),
    )


def _results(results: Any, source: str, rules: Rules) -> Annotations:
    """From a list of detections, or a whole data set whose annotations have scores."""
    known: dict[str, Any] = {}
    if isinstance(results, dict) and "annotations" in results:
        entries = Entries(results["annotations"], source, "annotations")
        if entries.entries and not any("score" in entry for entry in entries.entries):
            raise ValueError(f"{source}: looks like ground truth, since it has no scores. {ARGUMENT_ORDER}")
        if results.get("images"):
            known["known_images"] = _images(Entries(results["images"], source, "images"))
        if results.get("categories"):
            known["known_classes"] = _classes(Entries(results["categories"], source, "categories"))
    else:
        entries = Entries(results, source, "")
    return entries.side(rules, scores=entries.numbers("score", entries.column("score")), **known)


def _images(entries: Entries) -> dict[Any, Image]:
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
        warn(
            f"{entries.source}: the images {shared[0]}{others}. Their boxes are scored as those of one "
            "image. To mend it, give each file an id of its own.",
            InputWarning,
        )
    return images


def _classes(categories: Entries) -> dict[Any, str]:
    """A name of its own for each category, by ascending id, as on pycocotools' class axis."""
    names: dict[int | str, str] = {}
    for row, (id_, entry) in enumerate(zip(categories.own_ids(), categories.entries)):
        name = "" if entry.get("name") is None else str(entry["name"]).strip()
        if names.setdefault(id_, name or str(id_)) != (name or str(id_)):
            categories.fail(row, "id", f"{shown(id_)} is both {shown(names[id_])} and {shown(name)}")
    # Among ids in quotes, "2" still comes before "18".
    ids = sorted(names, key=lambda id_: (len(id_) if isinstance(id_, str) else 0, id_))
    return dict(zip(ids, distinct_names({id_: names[id_] for id_ in ids}, categories.source)))


def _federation(images: Entries, categories: Entries, category_ids: list[Any]) -> dict[str, Any]:
    """What LVIS adds to COCO's format."""
    classes, lists = Index(category_ids), []
    for key in ("neg_category_ids", "not_exhaustive_category_ids"):
        listed = images.column(key, ", which LVIS's rules need")
        found = [list(map(classes.find, ids)) if isinstance(ids, list) else [None] for ids in listed]
        images.require(np.array([None not in ids for ids in found], bool), key, "must list known categories")
        lists.append([np.array(ids, np.int64) for ids in found])
    letters = categories.column("frequency", ", which LVIS's rules need")
    categories.require(
        np.array([one in ("r", "c", "f") for one in letters], bool), "frequency", "must be r, c or f"
    )
    by_id = dict(zip(categories.own_ids(), letters))
    return {
        "class_lists": dict(zip(images.own_ids(), map(ClassLists, *lists))),
        "frequencies": "".join(by_id[id_] for id_ in category_ids),
    }
