"""Any ground truth with any detections: their images, their classes and their boxes in common terms."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...arguments import shown
from ...exceptions import InputWarning, warn
from ...records import Origin, id_array
from ...structures.dataset import Dataset, DetectionTable, GroundTruthTable
from ...structures.kind import KINDS, Kind
from ..annotations import Annotations
from .classes import join_classes
from .images import join_images
from .layouts import is_normalised, with_layouts
from .options import ReadingOptions
from .units import in_common_units


class Joined(NamedTuple):
    dataset: Dataset
    truth_is_normalised: bool  # in its files
    lacks_sizes: bool  # whether some boxes could not be brought to pixels


def join(truth: Annotations, found: Annotations, options: ReadingOptions, kind: Kind | None = None) -> Joined:
    kind = KINDS["bbox"].of() if kind is None else kind
    if not kind.is_box:
        _require_details(truth, found, options, kind.name)
    images = join_images(truth, found, options)
    truth, found = kind.completed(truth, found, images)
    truth, found = with_layouts(truth, found, options)
    classes = join_classes(truth, found, options)
    objects, detections, sizes, lacks_sizes = in_common_units(truth, found, images, options)  # (n, 5) each
    if found.own_sizes is not None:
        detections[:, 4] = found.own_sizes
    flags = np.zeros(len(objects)) if truth.flags is None else truth.flags
    stored = np.full(len(objects), np.nan) if truth.areas is None or is_normalised(truth) else truth.areas
    areas = np.where(np.isnan(stored), objects[:, 4], stored)
    assert truth.box_format and found.box_format and found.scores is not None
    gts = GroundTruthTable(
        images.of_objects, classes.of_objects, objects[:, :4], objects[:, 4], truth.geometry, flags, areas
    )
    dets = DetectionTable(
        images.of_detections,
        classes.of_detections,
        detections[:, :4],
        detections[:, 4],
        found.geometry,
        found.scores,
    )
    dataset = Dataset(
        classes.names,
        id_array(images.ids),
        gts,
        dets.take(dets.classes >= 0),
        (truth.box_format, found.box_format),
        sizes,
        images.other,
        [truth.class_lists[id_] for id_ in images.ids] if truth.class_lists else (),
        (truth.source, found.source),
        Origin(ids_are_positions=truth.goes_by_position, from_files=not truth.goes_by_position),
    )
    return Joined(_narrowed(dataset, images.chosen), is_normalised(truth), lacks_sizes)


def _require_details(truth: Annotations, found: Annotations, options: ReadingOptions, iou_type: str) -> None:
    for side in (truth, found):
        if side.geometry is None:
            raise ValueError(f"{side.source}: holds only boxes, and iou_type {iou_type!r} needs COCO's JSON")
    if options.scale or options.detection_size:
        raise ValueError(f"scale and detection_size are for boxes, and do nothing for iou_type {iou_type!r}")


def _narrowed(dataset: Dataset, chosen: np.ndarray) -> Dataset:
    """The chosen images alone, with a warning if that leaves detections out."""
    if chosen.all():
        return dataset
    outside = dataset.dets.images[~chosen[dataset.dets.images]]
    if len(outside):
        warn(
            f"{len(outside):,} detections are on images outside the image set, and are left out "
            f"(the first is on {shown(dataset.image_ids.item(outside[0]))}).",
            InputWarning,
        )
    return dataset.of_images(chosen)
