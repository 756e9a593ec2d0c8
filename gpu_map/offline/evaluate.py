"""Files scored by the same engine as the metrics."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, Iterable, Mapping, Sequence, Union

import numpy as np

from ..arguments import checked_memory_mb
from ..exceptions import InputWarning, warn
from ..input_checks.labels import has_pixel_ranges
from ..readers import reader_for
from ..readers.annotations import Request
from ..readers.ids import ImageSet
from ..readers.joining import join
from ..readers.joining.options import ReadingOptions
from ..result import Result
from ..scoring.scorecard import with_origin
from ..structures.boxes import BoxFormat
from ..structures.dataset import Dataset
from ..structures.rules import Rules, kind_named, make_rules
from .diagnose import in_words, mixups, quiet_scorer
from .engine import score_and_check, working_context

Names = Union[str, os.PathLike, Sequence[str], Mapping[int, str]]
Size = Union[float, Sequence[float]]


def evaluate(
    truth: Any,
    detections: Any,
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
    box_format: BoxFormat | None = None,
    score_column: str | None = None,
    names: Names | None = None,
    truth_names: Names | None = None,
    class_map: int | Mapping[int | str, int | str | None] | None = None,
    match_images: str | None = None,
    images: Any = None,
    image_size: Size | None = None,
    detection_size: Size | None = None,
    scale: Size | None = None,
    iou_type: str = "bbox",
    sigmas: Sequence[float] | None = None,
) -> Result:
    """Score detections from files, tables or arrays. Input that looks mixed up gets a warning.

    Parameters
    ----------
    truth, detections
        Each in any of these forms: COCO JSON, as a file or parsed; a folder of VOC's XML annotations, or of
        its ``comp4_det_test_<class>.txt`` files; a folder with a text file for each image, such as YOLO's;
        a CSV file or a DataFrame; a list with an array for each image.
    protocol : "voc", "voc07", "coco" or "lvis"
        By default "coco" for COCO's and YOLO's ground truth, and otherwise "voc" (all-point). Any protocol
        takes any format: a crowd is a difficult box, and the reverse.
    ctx : Context, or a string such as "gpu:0"
        Where the matching runs; by default the current context.
    image_set : path or list of ids
        The images to score; by default all of the ground truth's.
    class_names : list of str
        For ground truth that has only names, the classes and their order; by default sorted.
    iou_threshold, convention, pixel_offset, use_difficult
        VOC's rules. The defaults are the devkit's (0.5, "voc", 1, False), except that nothing is
        added to the sides of COCO's boxes or of normalised ones.
    iou_thresholds, max_dets, area_ranges
        COCO's rules, as for `COCOMApMetric`.
    diagnostics, memory_mb
        As for the metrics.
    box_format : "xyxy", "xywh", "cxcywh" or "yxyx"
        For the sides whose files do not say, or else for the detections. A pair is for one side each.
    score_column : "first" or "last"
        Where the score stands in text files, if the numbers leave that open.
    names, truth_names : list, or a .names, .txt or .yaml file
        The names that the detections' class ids stand for, and the ground truth's if they differ.
    class_map : int or dict
        What to add to the detections' class ids; or the ground truth's class for some of theirs, or None.
    match_images : "id" or "file_name"
        What the detections name their images by, if both would fit.
    images, image_size
        A folder of pictures, or one (width, height), for images whose size neither side gives.
    detection_size, scale
        The (width, height) that the detections refer to, such as the network's; or factors for x and y.
    iou_type : "bbox", "segm" or "keypoints"
        What to score in COCO's or LVIS's JSON. Masks need the extra ``masks``.
    sigmas
        One for each keypoint; by default COCO's 17.

    Raises
    ------
    ValueError
        For a bad file, with its name, the place and the cause.
    """
    options = {
        "iou_threshold": iou_threshold,
        "convention": convention,
        "pixel_offset": pixel_offset,
        "use_difficult": use_difficult,
        "iou_thresholds": iou_thresholds,
        "max_dets": max_dets,
        "area_ranges": area_ranges,
        "iou_type": iou_type,
        "sigmas": sigmas,
    }
    reading = ReadingOptions(
        *(image_set, class_names, box_format, score_column, names, truth_names, class_map, match_images),
        *(images, image_size, detection_size, scale),
    )
    ctx, memory_mb = working_context(ctx), checked_memory_mb(memory_mb)
    return scored(*read_pair(truth, detections, protocol, options, reading), ctx, diagnostics, memory_mb)


def read_pair(
    truth: Any, detections: Any, protocol: str | None, options: Mapping[str, Any], reading: ReadingOptions
) -> tuple[Dataset, Rules]:
    """The boxes, and the rules to score them by."""
    reader, detections_reader = reader_for(truth, "truth"), reader_for(detections, "detections")
    if protocol is None:
        protocol = kind_named(options.get("iou_type")).default_protocol or reader.protocol
    # A bad option fails before the files are read.
    rules = make_rules("voc", {}) if protocol is None else make_rules(protocol, options, {})
    reading = reading.checked()
    request = Request(True, reading.image_set, reading.class_names, rules)
    sides = reader.read(truth, request), detections_reader.read(detections, replace(request, is_truth=False))
    if rules.needs_class_lists and sides[0].class_lists is None:
        raise ValueError(f"{sides[0].source}: lists no classes for its images, as LVIS's JSON does")
    dataset, is_normalised, lacks_sizes = join(*sides, reading, rules.kind)

    protocol = protocol or ("coco" if is_normalised else "voc")
    defaults = {
        **reader.options,
        "frequencies": sides[0].frequencies,
        **({"pixel_offset": 0} if is_normalised else {}),
    }
    rules = make_rules(protocol, options, defaults)
    if lacks_sizes and has_pixel_ranges(rules) and options.get("area_ranges") is None:
        rules = make_rules(protocol, {**options, "area_ranges": {}}, defaults)
        warn(
            "The figures for small, medium and large objects are undefined and left out, since some boxes "
            "are normalised and nothing gives their images' sizes. The others do not depend on that. To get "
            "all, give the pictures' folder (images, --images) or one size (image_size, --image-size).",
            InputWarning,
        )
    if reading.image_set is None and rules.kind.is_in_most_images:
        _warn_of_bare_images(dataset)
    return dataset, rules


def scored(dataset: Dataset, rules: Rules, ctx: Any, diagnostics: bool, memory_mb: float) -> Result:
    card, findings = score_and_check(dataset, rules, ctx, diagnostics, memory_mb)
    for diagnosis, figure in mixups(dataset, card, findings, quiet_scorer(ctx, memory_mb)):
        warn(in_words(diagnosis, figure, card.mean_ap), InputWarning)
    return Result(with_origin(card, dataset.origin))


def _warn_of_bare_images(dataset: Dataset) -> None:
    total = len(dataset.image_ids)
    bare = total - np.count_nonzero(np.bincount(dataset.dets.images))
    if bare > total / 4:
        warn(
            f"{bare:,} of {total:,} images have no detection, and their objects count as missed. If the "
            "ground truth holds more than the set you ran (such as trainval beside test), "
            "give the image set (image_set, --image-set).",
            InputWarning,
        )
