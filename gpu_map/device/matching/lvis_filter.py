"""LVIS's federated rules: in each image, only the classes that it was annotated for take part."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from ...records import ClassLists
from ...structures.rules import Rules
from ..ops.graph import Task, graph, host_int, trim
from ..ops.segments import differs_from, flatnonzero, or_padding, searchsorted
from ..ops.tensor import Tensor, concatenate, scatter
from ..ops.transfer import padded
from ..tables import ChunkSide, Rows, take_or_pad
from .ranking import best_first


class Keys(NamedTuple):
    """A chunk's lists, each as `image_and_class` in any order, with padding."""

    negative: np.ndarray
    not_exhaustive: np.ndarray

    @classmethod
    def of(cls, lists: Sequence[ClassLists]) -> Keys:
        keys = ([image * 2**16 + ids for image, ids in enumerate(kind)] for kind in zip(*lists))
        return cls(*(padded(np.concatenate(some).astype(np.int32)) for some in keys))


def lvis_filter(
    preds: ChunkSide | None, labels: ChunkSide | None, keys: Keys, rules: Rules
) -> Task[tuple[ChunkSide | None, ChunkSide | None]]:
    if labels is not None:
        labels = yield from _narrowed(labels, *(yield from _objects_that_count(labels.rows, rules)))
    if preds is not None:
        cap = rules.det_limit if preds.most > (rules.det_limit or 0) else None
        found = yield from _detections_that_count(
            preds.rows, labels and labels.rows, keys.negative, cap, rules
        )
        preds = yield from _narrowed(preds._replace(most=min(preds.most, rules.det_limit or 0)), *found)
    return preds, labels


def among(groups: Tensor, keys: Tensor) -> Tensor:
    """(n,) int32 flags."""
    ascending = keys.take(keys.argsort())
    return ascending.take(searchsorted(groups, ascending) - 1) == groups


def _narrowed(side: ChunkSide, kept: Tensor, count: int) -> Task[ChunkSide | None]:
    if count in (0, side.count):
        return side if count else None
    return side._replace(rows=(yield from _take(side.rows, trim(kept, count))), count=count)


def _groups(rows: Rows) -> Tensor:
    return or_padding(rows.images * 2**16 + rows.classes.astype(np.int32), rows.images >= 0)


_take = graph(take_or_pad)


@graph
def _objects_that_count(labels: Rows, rules: Rules) -> tuple[Tensor, int]:
    """The LVIS API leaves out whatever has an area of 0."""
    areas = rules.similarity().areas(labels.geometry) if labels.areas is None else labels.areas
    kept, count = flatnonzero((areas > 0).astype(np.int32) * (labels.images >= 0))
    return kept, host_int(count)


@graph
def _detections_that_count(
    preds: Rows, labels: Rows | None, negative: Tensor, cap: int | None, rules: Rules
) -> tuple[Tensor, int]:
    similarity, real = rules.similarity(), preds.images >= 0
    counts = (
        among(_groups(preds), negative if labels is None else concatenate([negative, _groups(labels)])) * real
    )
    # An inverted or a diverged box has an area of 0 too, but stays a false positive.
    corners = similarity.boxes(preds.geometry).T  # (4, D)
    is_empty = (
        (similarity.areas(preds.geometry) == 0) * (corners[2] >= corners[0]) * (corners[3] >= corners[1])
    )
    counts = counts > is_empty.astype(np.int32)
    if cap is not None:
        assert preds.scores is not None
        order = best_first(preds.images + 1, preds.scores, 2**16, exact=True)
        counts = counts * scatter(differs_from(preds.images.take(order), -cap), order, len(order))
    kept, count = flatnonzero(counts)
    return kept, host_int(count)
