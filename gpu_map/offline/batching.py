"""From a data set on the host to the engine's batches, for each kind of detection."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from ..arguments import shown
from ..device.evaluator import Evaluator
from ..device.intake.geometry_inputs import keypoint_batch, outline_batch
from ..device.intake.inputs import row_batch
from ..device.ops.mxnet_runtime import Context
from ..structures import rle
from ..structures.dataset import Dataset

_BATCH_BYTES = 8 * 2**20


def batches_for(engine: Evaluator, dataset: Dataset) -> Batches:
    return Batches(dataset, min(_BATCH_BYTES, engine.budget.total_bytes // 8))


def feed(engine: Evaluator, dataset: Dataset, some: PaddedRows, ctx: Context) -> None:
    rules, tables = engine.rules, ((dataset.objects, some.objects), (dataset.detections, some.detections))
    labels, preds = (padded_rows(table.values, rows) for table, rows in tables)
    if rules.sigmas is not None:
        label_points, pred_points = (padded_rows(np.asarray(table.details), rows) for table, rows in tables)
        batch = keypoint_batch((preds, pred_points, labels, label_points), len(rules.sigmas), ctx, True)
    elif rules.iou_type == "segm":
        outlines, runs = zip(*_outlined(dataset, some, labels, preds, engine.has_diagnostics))
        batch = outline_batch((preds, outlines[1], labels, outlines[0]), runs[::-1], ctx, True)
    else:
        batch = row_batch(labels, preds, rules, ctx, engine.has_diagnostics or bool(rules.area_ranges))
    engine.add([batch._replace(lists=dataset.class_lists[some.images])], dataset.image_ids[some.images])


def _outlined(
    dataset: Dataset, some: PaddedRows, labels: np.ndarray, preds: np.ndarray, across_classes: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each side's outlines and runs. Decoding is slow, so a mask that can meet no other gets no pixels."""
    keys = [np.arange(len(rows))[:, None] * 2**17 + rows[..., 0] for rows in (labels, preds)]
    for side, (rows, boxes) in enumerate(
        ((some.objects, labels[..., 1:5]), (some.detections, preds[..., 2:6]))
    ):
        wanted = (rows >= 0) & (across_classes | np.isin(keys[side], keys[1 - side]))
        outlines = np.concatenate([boxes, np.zeros((*rows.shape, 3))], axis=2)
        outlines[wanted], runs = _outlines([_decoded(dataset, side, row) for row in rows[wanted].tolist()])
        yield outlines, runs


def _decoded(dataset: Dataset, side: int, row: int) -> tuple[np.ndarray, int]:
    """A mask's edges, and its height."""
    table: Any = (dataset.objects, dataset.detections)[side]
    mask = table.details[row]
    try:
        edges = mask["edges"] if "edges" in mask else rle.decoded_edges(mask)
    except ValueError as error:
        image_id = shown(dataset.image_ids.item(table.images[row]))
        raise ValueError(f"{dataset.sources[side]}: a mask of image {image_id} is damaged: {error}") from None
    if table is dataset.objects:  # The next epoch needs it again.
        mask["edges"] = edges
    return edges, mask["size"][0]


def _outlines(found: list[tuple[np.ndarray, int]]) -> tuple[np.ndarray, np.ndarray]:
    """As in `device.outlining`, for runs that go down the columns."""
    if not found:
        return np.empty((0, 7)), np.empty((0, 2), np.int32)
    edges = [some if len(some) else np.zeros(2, int) for some, _ in found]
    runs, counts = (
        np.concatenate(edges).astype(np.int32).reshape(-1, 2),
        np.array([len(some) // 2 for some in edges]),
    )
    firsts, heights = (
        np.cumsum(counts) - counts,
        np.repeat(np.array([height for _, height in found], np.int32), counts),
    )
    (left, top), (right, bottom) = np.divmod(runs[:, 0], heights), np.divmod(runs[:, 1] - 1, heights)
    top, bottom = np.where(left == right, top, 0), np.where(left == right, bottom + 1, heights)
    pixels = np.add.reduceat(runs[:, 1] - runs[:, 0], firsts)
    sides = (
        left[firsts],
        np.minimum.reduceat(top, firsts),
        right[firsts + counts - 1] + 1,
        np.maximum.reduceat(bottom, firsts),
    )
    return np.column_stack([np.column_stack(sides) * (pixels > 0)[:, None], pixels, firsts, counts]), runs
