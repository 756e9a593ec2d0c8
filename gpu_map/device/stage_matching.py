"""A full stage, matched chunk by chunk."""

from __future__ import annotations

from typing import List, Protocol, Tuple

import numpy as np

from ..findings import Fault, Findings
from ..records import Records
from .chunk import ChunkOptions, match_chunk
from .intake.staging import Stage
from .intake.unpadding import chunk_bounds, count_rows, gather_rows
from .matching.lvis_filter import Keys
from .matching.preparation import with_shapes
from .ops.graph import Task
from .ops.runtime import Context
from .tables import ChunkSide

MatchedChunks = List[Tuple[Records, Findings]]


class LabelSource(Protocol):
    """Ground truth that is looked up by image id, for batches that bring none."""

    def counts(self, ids: np.ndarray) -> np.ndarray:
        """How many objects each image has."""

    def pair(
        self, preds: ChunkSide | None, ids: np.ndarray, ctx: Context
    ) -> Task[tuple[ChunkSide | None, ChunkSide | None]]:
        """The predictions in the terms of the labels, and the labels, for a chunk of these images."""


def match_stage(stage: Stage, options: ChunkOptions, source: LabelSource | None) -> Task[MatchedChunks]:
    ids = np.concatenate(stage.ids) if stage.ids else np.array(stage.arrivals, np.int64)
    sides = yield from count_rows(stage.preds, stage.labels)
    starts = [np.zeros(len(ids) + 1, int) if side is None else side.starts for side in sides]
    if source is not None:
        starts.append(np.append(0, np.cumsum(source.counts(ids))))

    parts, rules, (label_format, pred_format) = [], options.rules, options.box_formats
    for first, stop in chunk_bounds(starts, options.budget.rows):
        preds, labels = yield from gather_rows(sides, first, stop)
        (pred_runs, first_pred_runs), (label_runs, first_label_runs) = stage.runs_of(first, stop)
        labels = yield from with_shapes(
            labels and labels._replace(runs=label_runs), label_format, first_label_runs, rules
        )
        preds = yield from with_shapes(
            preds and preds._replace(runs=pred_runs), pred_format, first_pred_runs, rules
        )
        if source is not None:
            preds, labels = yield from source.pair(preds, ids[first:stop], stage.ctx)
        sampled = np.array(
            [n for n in stage.arrivals[first:stop][: options.sampled_images] if n < options.sampled_images]
        )
        keys = Keys.of(stage.lists[first:stop]) if stage.lists else None
        records, findings = yield from match_chunk(
            preds, labels, ids[first:stop], bool(stage.ids), options, sampled, keys
        )
        if findings.fault is not None:
            image = first + findings.fault.image
            name = f"id {ids.item(image)!r}" if stage.ids else f"{ids[image]} (counting from 0 since reset)"
            findings = findings._replace(
                fault=Fault(stage.arrivals[image], f"In image {name}, {findings.fault.cause}")
            )
        parts.append((records, findings))
    return parts
