"""Files scored by the same engine as the metrics."""

from __future__ import annotations

import os
import warnings
from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from .datasets import score, working_context
from .protocol import checked_class_names, checked_memory_mb, rules_from_options
from .readers import reader_for
from .readers.dataset import Dataset
from .readers.ids import ImageSet
from .result import Result


def evaluate(
    truth: str | os.PathLike | dict,
    detections: str | os.PathLike | list,
    protocol: str | None = None,
    ctx: Any = None,
    *,
    image_set: ImageSet | None = None,
    class_names: Sequence[str] | None = None,
    iou_threshold: float | None = None,
    convention: str | None = None,
    pixel_offset: int | None = None,
    use_difficult: bool | None = None,
    iou_thresholds: Iterable[float] | float | None = None,
    max_dets: Iterable[int] | int | None = None,
    area_ranges: Mapping[str, tuple[float, float]] | None = None,
    diagnostics: bool = False,
    memory_mb: float = 256,
) -> Result:
    """Score COCO or PASCAL VOC files.

    Parameters
    ----------
    truth, detections
        COCO's ground truth and results, as JSON files or parsed. Or a folder of VOC's XML
        annotations and a folder of ``comp4_det_test_<class>.txt`` files.
    protocol : "voc", "voc07" or "coco"
        By default "coco" for COCO files and "voc" (all-point) for VOC files. Any protocol takes
        either format: a crowd is a difficult box, and the reverse.
    ctx : Context, or a string such as "gpu:0"
        Where the matching runs; by default the current context.
    image_set : path or list of ids
        The images to score; by default all of the ground truth's.
    class_names : list of str
        For VOC files, the classes and their order; by default the annotations' names, sorted.
    iou_threshold, convention, pixel_offset, use_difficult
        VOC's rules. The defaults are the devkit's (0.5, "voc", 1, False), except that nothing is
        added to the sides of COCO's boxes.
    iou_thresholds, max_dets, area_ranges
        COCO's rules, as for `COCOMApMetric`.
    diagnostics, memory_mb
        As for the metrics.

    Raises
    ------
    ValueError
        For a bad file, with its name, the place and the cause.
    """
    reader = reader_for(truth, detections)
    options = {
        "iou_threshold": iou_threshold,
        "convention": convention,
        "pixel_offset": pixel_offset,
        "use_difficult": use_difficult,
        "iou_thresholds": iou_thresholds,
        "max_dets": max_dets,
        "area_ranges": area_ranges,
    }
    rules = rules_from_options(reader.protocol if protocol is None else protocol, options, reader.options)
    names = checked_class_names(class_names)

    ctx = working_context(ctx)
    memory_mb = checked_memory_mb(memory_mb)
    dataset = reader.read(truth, detections, image_set, names)
    if image_set is None:
        _warn_of_bare_images(dataset)
    return Result(score(dataset, rules, ctx, diagnostics, memory_mb))


def _warn_of_bare_images(dataset: Dataset) -> None:
    total = len(dataset.image_ids)
    bare = total - np.count_nonzero(np.bincount(dataset.detections.images))
    if bare > total / 4:
        warnings.warn(
            f"{bare:,} of {total:,} images have no detection, and their objects count as missed. If the "
            "ground truth holds more than the set you ran (such as trainval beside test), "
            "give the image set (image_set, --image-set).",
            stacklevel=3,
        )
