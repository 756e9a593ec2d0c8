"""From a data set on the host to the engine's batches, for each kind of detection."""

from __future__ import annotations

from typing import Any, Callable, Iterator, Sequence

import numpy as np

from .device.detailed_inputs import keypoint_batch, outline_batch
from .device.inputs import Batch, row_batch
from .device.runtime import Context
from .progress import progress
from .protocol import Rules
from .readers import masks
from .readers.dataset import Batches, Dataset, padded_rows
from .readers.text import shown

_BATCH_BYTES = 8 * 2**20


def batches_of(
    dataset: Dataset, rules: Rules, ctx: Context, diagnostics: bool, memory_mb: float
) -> Iterator[tuple[Batch, np.ndarray]]:
    """Each with its image ids."""
    for images, *rows in progress(
        Batches(dataset, int(min(_BATCH_BYTES, memory_mb * 2**20 / 8))), "Matching"
    ):
        tables = dataset.objects, dataset.detections
        labels, preds = (padded_rows(table.values, some) for table, some in zip(tables, rows))
        if rules.sigmas is not None:
            label_points, pred_points = (
                padded_rows(np.asarray(table.details), some) for table, some in zip(tables, rows)
            )
            batch = keypoint_batch((preds, pred_points, labels, label_points), len(rules.sigmas), ctx, True)
        elif rules.iou_type == "segm":
            edges = [_decoder(dataset, side, some) for side, some in enumerate(rows)]
            batch = host_mask_batch(labels, preds, edges, ctx, diagnostics)
        else:
            batch = row_batch(labels, preds, rules, ctx, carried_areas=diagnostics or bool(rules.area_ranges))
        yield batch._replace(lists=dataset.class_lists[images]), dataset.image_ids[images]


# From a row's image and its place there, to its mask's edges and height.
Edges = Callable[[int, int], "tuple[np.ndarray, int]"]


def host_mask_batch(
    labels: np.ndarray, preds: np.ndarray, edges: Sequence[Edges], ctx: Context, diagnostics: bool
) -> Batch:
    """Decoding is slow, so only masks whose class the other side has in their image are asked for."""
    keys = [np.arange(len(rows))[:, None] * 2**17 + rows[..., 0] for rows in (labels, preds)]
    sides = []
    for rows, boxes, edges_at, ours, theirs in zip((labels, preds), (1, 2), edges, keys, keys[::-1]):
        wanted = (rows[..., 0] >= 0) & (diagnostics | np.isin(ours, theirs))
        found = [edges_at(*at) for at in np.argwhere(wanted).tolist()]
        outlines = np.concatenate([rows[..., boxes : boxes + 4], np.zeros((*wanted.shape, 3))], axis=2)
        outlines[wanted], runs = _outlines(found)
        sides.append((outlines, runs))
    (label_outlines, label_runs), (pred_outlines, pred_runs) = sides
    return outline_batch((preds, pred_outlines, labels, label_outlines), (pred_runs, label_runs), ctx, True)


def _decoder(dataset: Dataset, side: int, rows: np.ndarray) -> Edges:
    table: Any = (dataset.objects, dataset.detections)[side]

    def edges_at(image: int, place: int) -> tuple[np.ndarray, int]:
        row = rows[image, place]
        try:
            return masks.decoded_edges(table.details[row]), table.details[row]["size"][0]
        except ValueError as error:
            image_id = shown(dataset.image_ids.item(table.images[row]))
            raise ValueError(
                f"{dataset.sources[side]}: a mask of image {image_id} is damaged: {error}"
            ) from None

    return edges_at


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
