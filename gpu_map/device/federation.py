"""LVIS's federated rules: in each image, only the classes that it was annotated for take part."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from ..protocol import Rules
from ..records import ClassLists
from .ranking import best_first
from .scene import ChunkSide, Rows, take_rows
from .segments import count_up_to, differs_from, or_padding, where_true
from .similarity import similarity_for
from .steps import Steps, head, read, step
from .tensor import Tensor, concatenate, scatter
from .transfer import padded


class Keys(NamedTuple):
    """A chunk's lists, each as `image_and_class` in any order, with padding."""

    negative: np.ndarray
    not_exhaustive: np.ndarray

    @classmethod
    def of(cls, lists: Sequence[ClassLists]) -> Keys:
        keys = ([image * 2**16 + ids for image, ids in enumerate(kind)] for kind in zip(*lists))
        return cls(*(padded(np.concatenate(some).astype(np.int32)) for some in keys))


def taking_part(
    preds: ChunkSide | None, labels: ChunkSide | None, keys: Keys, rules: Rules
) -> Steps[tuple[ChunkSide | None, ChunkSide | None]]:
    if labels is not None:
        labels = yield from _narrowed(labels, *(yield from _objects_that_count(labels.rows, rules)))
    if preds is not None:
        cap = rules.cap if preds.most > (rules.cap or 0) else None
        found = yield from _detections_that_count(
            preds.rows, labels and labels.rows, keys.negative, cap, rules
        )
        preds = yield from _narrowed(preds._replace(most=min(preds.most, rules.cap or 0)), *found)
    return preds, labels


def among(groups: Tensor, keys: Tensor) -> Tensor:
    """(n,) int32 flags."""
    ascending = keys.take(keys.argsort())
    return ascending.take(count_up_to(groups, ascending) - 1) == groups


def _narrowed(side: ChunkSide, kept: Tensor, count: int) -> Steps[ChunkSide | None]:
    if count in (0, side.count):
        return side if count else None
    return side._replace(rows=(yield from _take(side.rows, head(kept, count))), count=count)


def _groups(rows: Rows) -> Tensor:
    return or_padding(rows.images * 2**16 + rows.classes.astype(np.int32), rows.images >= 0)


_take = step(take_rows)


@step
def _objects_that_count(labels: Rows, rules: Rules) -> tuple[Tensor, int]:
    """The LVIS API leaves out whatever has an area of 0."""
    areas = similarity_for(rules).areas(labels.shapes) if labels.areas is None else labels.areas
    kept, count = where_true((areas > 0).astype(np.int32) * (labels.images >= 0))
    return kept, read(count)


@step
def _detections_that_count(
    preds: Rows, labels: Rows | None, negative: Tensor, cap: int | None, rules: Rules
) -> tuple[Tensor, int]:
    similarity, real = similarity_for(rules), preds.images >= 0
    counts = (
        among(_groups(preds), negative if labels is None else concatenate([negative, _groups(labels)])) * real
    )
    # An inverted or a diverged box has an area of 0 too, but stays a false positive.
    corners = similarity.boxes(preds.shapes).T  # (4, D)
    is_empty = (similarity.areas(preds.shapes) == 0) * (corners[2] >= corners[0]) * (corners[3] >= corners[1])
    counts = counts > is_empty.astype(np.int32)
    if cap is not None:
        assert preds.scores is not None
        order = best_first(preds.images + 1, preds.scores, 2**16, exact=True)
        counts = counts * scatter(differs_from(preds.images.take(order), -cap), order, len(order))
    kept, count = where_true(counts)
    return kept, read(count)
