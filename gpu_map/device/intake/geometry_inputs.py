"""Batches whose rows each come with keypoints or a mask."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, Sequence

from ..budget import Budget
from ..ops.runtime import Context, Description, mxnet, runtime_for
from ..similarity.rle import outlined
from .inputs import (
    LABEL_ROW,
    PRED_ROW,
    Batch,
    Field,
    Format,
    Layout,
    checked_arrays,
    describe,
    home_of,
    layout_of,
    row_shape,
    staged_dtype,
    upload_context,
    with_area,
)

_BOXLESS_LABEL_ROW = (Field("classes", 0, (0,)), Field("flags", 0, (1,)), Field("areas", 0, (2,)))


def keypoint_batch(
    arrays: Sequence[Any], num_points: int, ctx: Context | None, carried_areas: bool = False
) -> Batch:
    """From preds, their points (B, N, K, 2 or 3), labels, and theirs (B, M, K, 3)."""
    names = "preds", "pred_points", "labels", "label_points"
    arrays = checked_arrays(arrays, names)
    described = describe(arrays)
    row_shape(described[2][0], "labels", 5, "id, x1, y1, x2, y2")
    for at, widths in ((1, (2, 3)), (3, (3,))):
        expected = [(*described[at - 1][0][:-1], num_points, width) for width in widths]
        if described[at][0] not in expected:
            raise ValueError(
                f"{names[at]} must have shape {' or '.join(map(str, expected))}, with a point for each of "
                f"the {num_points} sigmas; got shape {described[at][0]}"
            )
    return Batch(_layout(described, names, upload_context(described, ctx), carried_areas), arrays)


def mask_batch(arrays: Sequence[Any], budget: Budget, ctx: Context | None) -> Batch:
    """From preds, their masks (B, N, H, W), labels, and theirs. This waits for the masks."""
    names = "preds", "pred_masks", "labels", "label_masks"
    preds, pred_masks, labels, label_masks = arrays = checked_arrays(arrays, names)
    for rows, masks, at in ((preds, pred_masks, 1), (labels, label_masks, 3)):
        if masks.shape[:-2] != rows.shape[:-1] or masks.ndim < 3:
            raise ValueError(
                f"{names[at]} must have a whole mask for each row of {names[at - 1]} {rows.shape}, "
                f"got shape {masks.shape}"
            )
    if pred_masks.shape[-2:] != label_masks.shape[-2:] and preds.size and labels.size:
        raise ValueError(
            f"pred_masks and label_masks must have one size, got {pred_masks.shape[-2:]} and "
            f"{label_masks.shape[-2:]}. Paste masks that are relative to boxes into the image first."
        )
    described = describe(arrays)
    ctx = upload_context(described[1:], ctx) or home_of(described[1])
    _layout(described, names, ctx, False)  # Bad rows fail before the work.
    (ours, our_runs), (theirs, their_runs) = (
        runtime_for(ctx).isolated(outlined, masks, budget, ctx) for masks in arrays[1::2]
    )
    return outline_batch([preds, ours, labels, theirs], (our_runs, their_runs), ctx)


def outline_batch(
    arrays: Sequence[Any], runs: Sequence[Any], ctx: Context | None, carried_areas: bool = False
) -> Batch:
    """From preds, their outlines, labels, and theirs. `outlining` says what outlines and runs are."""
    ctx = ctx or mxnet().current_context()
    layout = _layout(describe(arrays), ("preds", "pred_masks", "labels", "label_masks"), ctx, carried_areas)
    return Batch(layout._replace(runs=tuple(map(len, runs)), is_ready=False), arrays, runs)


@lru_cache(maxsize=1024)
def _layout(
    described: tuple[Description, ...], names: tuple[str, ...], upload_to: Context | None, carried_areas: bool
) -> Layout:
    images, detections, pred_width = row_shape(described[0][0], "preds", 2, "id, score, and perhaps a box")
    label_images, objects, label_width = row_shape(described[2][0], "labels", 1, "id, and perhaps more")
    if images != label_images:
        raise ValueError(f"labels and preds must have the same batch size, got {label_images} and {images}")
    if pred_width in (3, 4, 5) or label_width == 4:
        raise ValueError(
            "a row must have a whole box or none: preds need 2 columns, or 6 or more, and labels 1 to 3, "
            f"or 5 or more; got {pred_width} and {label_width}"
        )
    pred_fields = PRED_ROW if pred_width > 2 else PRED_ROW[:2]
    label_fields = LABEL_ROW[: label_width - 3] if label_width > 4 else _BOXLESS_LABEL_ROW[:label_width]
    if carried_areas:
        pred_fields, label_fields = with_area(pred_fields, 6), with_area(label_fields, 7)
    formats = _format(pred_fields, described[:2], names[:2]), _format(label_fields, described[2:], names[2:])
    return layout_of(described, upload_to or home_of(described[0]), images, (detections, objects), formats)


def _format(fields: tuple[Field, ...], described: Sequence[Description], names: Sequence[str]) -> Format:
    rows, details = (shape for shape, *_ in described)
    width = math.prod(details[len(rows) - 1 :])
    dtypes = tuple(map(staged_dtype, described, names))
    return Format((*fields, Field("details", 1, range(width))), (rows[-1], width), dtypes)
