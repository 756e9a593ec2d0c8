"""Boxes as corners, in pixels wherever the sizes of their images can be found."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from ...arguments import MAX_COORDINATE, shown
from ...structures.boxes import to_corners
from ..annotations import Annotations
from ..pictures import picture_size, picture_source, require_real_ids
from .images import Images
from .layouts import is_normalised
from .options import ReadingOptions


def in_common_units(
    truth: Annotations, found: Annotations, images: Images, options: ReadingOptions
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, bool]:
    """Each side's corners and w * h, the images' sizes, and whether some areas are not in pixels."""
    objects, detections = _corners(truth), _corners(found)
    _require_finite(truth, objects)
    if options.scale is not None:
        detections = _scaled(detections, np.array([options.scale]))
    # What each side's boxes refer to, if not to their images.
    truth_frame = (1, 1) if is_normalised(truth) else None
    found_frame = options.detection_size or ((1, 1) if is_normalised(found) and not options.scale else None)
    sizes = np.array([image.size for image in images.details]).reshape(-1, 2)  # (I, 2)
    if options.image_size is not None:
        sizes[np.isnan(sizes[:, 0])] = options.image_size
    if truth_frame is None and found_frame is None:
        return objects, detections, None if np.isnan(sizes).all() else sizes, False

    has_objects, has_detections = (
        np.isin(np.arange(len(sizes)), rows) & images.chosen
        for rows in (images.of_objects, images.of_detections)
    )
    wanted = (has_objects & bool(truth_frame)) | (has_detections & bool(found_frame))
    _measure(sizes, wanted, images, truth, options)
    lacking = wanted & np.isnan(sizes[:, 0])
    if lacking.any() and truth_frame and (found_frame or not len(detections)):
        return objects, _scaled(detections, 1 / np.array([found_frame or (1, 1)])), None, True
    if (lacking & has_objects & has_detections).any():
        raise ValueError(
            f"{(truth if truth_frame else found).source}: its boxes must be scaled to the pixels of "
            f"{(found if truth_frame else truth).source}, but nothing gives the size of image "
            f"{shown(images.ids[int((lacking & has_objects & has_detections).argmax())])}. Give the "
            "folder of the pictures (images, --images), or one size for all (image_size, --image-size)."
        )
    # Where one side has no boxes, any size gives the same matches.
    usable = np.where(np.isnan(sizes), 1000, sizes)
    if truth_frame:
        objects = _scaled(objects, usable[images.of_objects])
    if found_frame:
        detections = _scaled(detections, usable[images.of_detections] / found_frame)
    return objects, detections, None if np.isnan(sizes).all() else sizes, bool(lacking.any())


def _corners(side: Annotations) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.column_stack(to_corners(list(side.boxes.T), side.box_format or "xyxy"))


def _scaled(rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return rows * np.column_stack([factors, factors, factors.prod(axis=1)])


def _require_finite(truth: Annotations, objects: np.ndarray) -> None:
    usable = (np.abs(objects[:, :4]) <= MAX_COORDINATE).all(axis=1)
    if not usable.all():
        row = int(usable.argmin())
        got = shown(truth.boxes[row].tolist())
        truth.fail(row, "box", f"must be finite, and within {MAX_COORDINATE:g}, got {got}")
    flags, areas = (
        np.zeros(len(objects)) if column is None else column for column in (truth.flags, truth.areas)
    )
    usable = np.isfinite(flags) & ~np.isinf(areas)
    if not usable.all():
        truth.fail(int(usable.argmin()), "box", "its flag and its area must be finite")


def _measure(
    sizes: np.ndarray, wanted: np.ndarray, images: Images, truth: Annotations, options: ReadingOptions
) -> None:
    """Fill in sizes from the pictures that were given, or else from any that lie by the ground truth."""
    find: Any = options.images or (truth.pictures and picture_source(truth.pictures))
    excused = () if options.images else (ImportError, ValueError)
    for at in np.flatnonzero(wanted & np.isnan(sizes[:, 0])).tolist() if find else ():
        require_real_ids(find, truth.goes_by_position)
        with contextlib.suppress(*excused):
            sizes[at] = picture_size(find(images.details[at].file_name or images.ids[at]))
