"""Files scored by the same engine as the metrics."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from .files import coco, voc
from .files.dataset import Batches, Dataset
from .files.ids import ImageSet
from .files.text import read_json
from .progress import progress
from .protocol import COCORules, Rules, checked_class_names, coco_rules, voc_rules
from .result import Result

PROTOCOLS = ("voc", "voc07", "coco")

_BATCH_BYTES = 8 * 2**20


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
    is_voc = _is_voc(truth, detections)
    voc_options = _given(
        iou_threshold=iou_threshold,
        convention=convention,
        pixel_offset=pixel_offset,
        use_difficult=use_difficult,
    )
    coco_options = _given(iou_thresholds=iou_thresholds, max_dets=max_dets, area_ranges=area_ranges)
    rules = _rules(protocol, is_voc, voc_options, coco_options)
    names = checked_class_names(class_names)
    if names is not None and not is_voc:
        raise ValueError("class_names is for VOC files; COCO files name their own categories")

    # Imported here, so that importing gpu_map does not import MXNet.
    from .device.evaluator import Evaluator
    from .device.inputs import row_batch

    ctx = _working_context(ctx)
    Evaluator(rules, names, ctx, diagnostics, memory_mb)  # a bad option fails before the files are read
    if is_voc:
        dataset = voc.read(Path(truth), Path(detections), image_set, names)  # type: ignore[arg-type]
    else:
        dataset = _read_coco(truth, detections, image_set)
    if image_set is None:
        _warn_of_bare_images(dataset)

    evaluator = Evaluator(rules, dataset.class_names, ctx, diagnostics, memory_mb)
    batches = Batches(dataset, max_bytes=int(min(_BATCH_BYTES, memory_mb * 2**20 / 8)))
    for labels, preds, image_ids in progress(batches, "Matching"):
        batch = row_batch(labels, preds, rules, ctx, carried_areas=isinstance(rules, COCORules))
        evaluator.add([batch], image_ids)
    return Result(evaluator.scorecard())


def _is_path(value: Any) -> bool:
    return isinstance(value, (str, os.PathLike))


def _is_voc(truth: Any, detections: Any) -> bool:
    """Whether both are folders. They must exist, and be of one format."""
    for argument, value in (("truth", truth), ("detections", detections)):
        if _is_path(value):
            os.stat(value)  # noqa: PTH116 (Path would read "" as the current folder)
        elif not isinstance(value, (dict, list, tuple)):
            raise TypeError(f"{argument} must be a path or parsed COCO JSON, got {type(value).__name__}")
    folders = [_is_path(value) and Path(value).is_dir() for value in (truth, detections)]
    if folders[0] != folders[1]:
        folder, other = (truth, detections) if folders[0] else (detections, truth)
        raise ValueError(
            f"{_source(other, 'parsed JSON')}: is not a folder, and {os.fspath(folder)} is. "
            "VOC takes two folders (annotations, results), and COCO two JSON files."
        )
    return folders[0]


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _rules(protocol: Any, is_voc: bool, voc_options: dict[str, Any], coco_options: dict[str, Any]) -> Rules:
    if protocol is None:
        protocol = "voc" if is_voc else "coco"
    if protocol not in PROTOCOLS:
        raise ValueError(f"protocol must be 'voc', 'voc07', 'coco' or None, got {protocol!r}")
    foreign = voc_options if protocol == "coco" else coco_options
    if foreign:
        hint = " (it has iou_thresholds)" if "iou_threshold" in foreign else ""
        raise ValueError(f"protocol {protocol!r} does not take {', '.join(foreign)}{hint}")
    if protocol == "coco":
        return coco_rules(**coco_options)
    # The devkit adds 1 because its corners are whole pixels. COCO's widths are true widths already.
    defaults: dict[str, Any] = {} if is_voc else {"pixel_offset": 0}
    return voc_rules(**{**defaults, **voc_options}, eleven_point=protocol == "voc07")


def _working_context(ctx: Any) -> Any:
    """The Context that ``ctx`` names, once it is known to exist."""
    from .device.runtime import Context, mx

    if ctx is None:
        return mx.context.current_context()
    if isinstance(ctx, str):
        named = re.fullmatch(r"(cpu|gpu)(?::(\d{1,4})|\((\d{1,4})\))?", ctx.strip().lower())
        if not named:
            raise ValueError(f"ctx must be like 'cpu' or 'gpu:0', got {ctx!r}")
        ctx = Context(named[1], int(named[2] or named[3] or 0))
    if not isinstance(ctx, Context):
        raise TypeError(f"ctx must be an MXNet Context or a string such as 'gpu:0', got {ctx!r}")
    if ctx.device_type == "gpu" and ctx.device_id >= mx.context.num_gpus():
        raise ValueError(f"ctx is {ctx}, but this MXNet sees {mx.context.num_gpus()} GPUs")
    return ctx


def _source(value: Any, otherwise: str) -> str:
    return os.fspath(value) if _is_path(value) else otherwise


def _read_coco(truth: Any, detections: Any, image_set: ImageSet | None) -> Dataset:
    sources = _source(truth, "truth"), _source(detections, "detections")
    truth, detections = (
        read_json(Path(value)) if _is_path(value) else value
        for value in progress((truth, detections), "Reading JSON")
    )
    return coco.parse(truth, detections, sources, image_set)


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
