"""Files scored by the same engine as the metrics."""

from __future__ import annotations

import os
import re
import warnings
from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from .progress import progress
from .protocol import PROTOCOLS, Rules, checked_class_names
from .readers import reader_for
from .readers.dataset import Batches, Dataset, Reader
from .readers.ids import ImageSet
from .result import Result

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
    reader = reader_for(truth, detections)
    rules = _rules(
        protocol,
        reader,
        iou_threshold=iou_threshold,
        convention=convention,
        pixel_offset=pixel_offset,
        use_difficult=use_difficult,
        iou_thresholds=iou_thresholds,
        max_dets=max_dets,
        area_ranges=area_ranges,
    )
    names = checked_class_names(class_names)

    # Imported here, so that importing gpu_map does not import MXNet.
    from .device.evaluator import Evaluator
    from .device.inputs import row_batch

    ctx = _working_context(ctx)
    Evaluator(rules, names, ctx, diagnostics, memory_mb)  # a bad option fails before the files are read
    dataset = reader.read(truth, detections, image_set, names)
    if image_set is None:
        _warn_of_bare_images(dataset)

    evaluator = Evaluator(rules, dataset.class_names, ctx, diagnostics, memory_mb)
    batches = Batches(dataset, max_bytes=int(min(_BATCH_BYTES, memory_mb * 2**20 / 8)))
    for labels, preds, image_ids in progress(batches, "Matching"):
        batch = row_batch(labels, preds, rules, ctx, carried_areas=bool(rules.area_ranges))
        evaluator.add([batch], image_ids)
    return Result(evaluator.scorecard())


def _rules(name: Any, reader: Reader, **options: Any) -> Rules:
    name = reader.protocol if name is None else name
    if not isinstance(name, str) or name not in PROTOCOLS:
        raise ValueError(f"protocol must be {', '.join(map(repr, PROTOCOLS))} or None, got {name!r}")
    protocol, given = PROTOCOLS[name], {key: value for key, value in options.items() if value is not None}
    foreign = [key for key in given if key not in protocol.options]
    if foreign:
        hint = "".join(f" (it has {key}s)" for key in foreign if f"{key}s" in protocol.options)
        raise ValueError(f"protocol {name!r} does not take {', '.join(foreign)}{hint}")
    defaults = {key: value for key, value in reader.options.items() if key in protocol.options}
    return protocol.make(**{**defaults, **given})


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
