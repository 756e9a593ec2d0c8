"""Checks of the values, on the device. Good rows cost a few counts; only bad ones are looked at twice."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...arguments import MAX_CLASS_ID, MAX_COORDINATE
from ...findings import Fault, Tally
from ...structures.rules import Rules
from ..ops.graph import Task, graph, host_int
from ..ops.segments import flatnonzero, total
from ..ops.tensor import Tensor, where
from ..ops.transfer import fetch
from ..tables import ChunkSide, Rows

# Normalised boxes stray a little past 1. A sample of them is enough to tell.
_NORMALISED_REACH = 1.5
_SAMPLE_ROWS = 4096


class CheckedSide(NamedTuple):
    """What the checks found in a chunk's labels or predictions."""

    tally: Tally = Tally()
    highest_class: int = 0
    fault: Fault | None = None  # its image is a position in the chunk
    all_finite: bool = True  # the padding too


class _QuickCheck(NamedTuple):
    highest_class: int
    all_good: int
    normalised: int
    in_pixels: int
    suspect: tuple[int, ...]  # the last three of a `Tally`


def check(preds: ChunkSide | None, labels: ChunkSide | None, rules: Rules) -> Task[list[CheckedSide]]:
    sides = {"preds": preds, "labels": labels}
    rows = tuple(None if side is None else side.rows for side in sides.values())
    quick_checks = (yield from _quick_checks(rows, rules)) if any(sides.values()) else (None, None)
    checked = []
    for (name, side), quick_check in zip(sides.items(), quick_checks):
        if side is None or quick_check is None:
            checked.append(CheckedSide())
            continue
        found = CheckedSide(
            Tally(side.count, 0, 0, quick_check.normalised, quick_check.in_pixels, *quick_check.suspect),
            quick_check.highest_class,
        )
        if not quick_check.all_good or quick_check.highest_class > MAX_CLASS_ID:
            found = yield from _with_details(found, side.rows, name, rules)
        checked.append(found)
    return checked


@graph
def _quick_checks(sides: tuple[Rows | None, ...], rules: Rules) -> tuple[_QuickCheck | None, ...]:
    return tuple(None if rows is None else _quick_check(rows, rules) for rows in sides)


def _quick_check(rows: Rows, rules: Rules) -> _QuickCheck:
    # A cast of NaN differs between devices, but on none does it give NaN back.
    ids = rows.classes.astype(np.int32)
    all_good = (ids.astype(rows.classes.dtype) == rows.classes).all()
    if rows.scores is None:
        all_good = all_good * _usable_shapes(rows, rules).all()
    else:
        all_good = all_good * rows.geometry.all_finite() * rows.scores.all_finite()
    corners = rules.similarity().boxes(rows.geometry[:_SAMPLE_ROWS])
    reach = corners.column(2).maximum(corners.column(3))
    counts = _is_finite(reach) * (reach != 0) * (rows.images[:_SAMPLE_ROWS] >= 0)
    normalised, in_pixels = (reach <= _NORMALISED_REACH) * counts, (reach > _NORMALISED_REACH) * counts
    suspect = _suspect_labels(rows, rules) if rows.scores is None else ()
    return _QuickCheck(
        host_int(ids.max()),
        host_int(all_good),
        host_int(total(normalised)),
        host_int(total(in_pixels)),
        suspect,
    )


def _suspect_labels(rows: Rows, rules: Rules) -> tuple[int, ...]:
    corners = rules.similarity().boxes(rows.geometry).T  # (4, G)
    inverted = (corners[2] - corners[0]).minimum(corners[3] - corners[1]) < -rules.pixel_offset
    zero_areas = None if rows.areas is None else rows.areas == 0
    odd_flags = None if rows.flags is None else (rows.flags > 0) * (rows.flags != 1)
    real = rows.images >= 0
    return tuple(
        0 if flags is None else host_int(total(flags.astype(np.int32) * real))
        for flags in (inverted, zero_areas, odd_flags)
    )


def _with_details(found: CheckedSide, rows: Rows, name: str, rules: Rules) -> Task[CheckedSide]:
    """The glance may have been alarmed by padding alone."""
    bad_id, (bad_ids, id_image), (bad_shapes, shape_image), bad_scores = yield from _inspect(rows, rules)
    faults = []
    if bad_ids:
        faults.append(Fault(id_image, f"{name} hold {_describe_id(float(fetch(bad_id, 1)[0]))}"))
    if bad_shapes and rows.scores is None:
        cause = f"hold a NaN, an infinity or a coordinate beyond {MAX_COORDINATE:g}"
        faults.append(Fault(shape_image, f"{name} {cause}, and ground truth must be finite."))
    tally = found.tally._replace(bad_boxes=bad_shapes, bad_scores=bad_scores)
    return CheckedSide(tally, found.highest_class, min(faults, default=None), all_finite=False)


@graph
def _inspect(rows: Rows, rules: Rules) -> tuple[Tensor, tuple[int, int], tuple[int, int], int]:
    """The first bad id, and the count and first image of each kind of bad row."""
    real, finite = rows.images >= 0, _usable_shapes(rows, rules)
    ids = where(abs(rows.classes) <= MAX_CLASS_ID, rows.classes, 0)
    bad_ids, num_bad_ids = flatnonzero(ids.astype(np.int32) != rows.classes)
    bad_shapes, num_bad_shapes = flatnonzero(real > finite)
    return (
        rows.classes.take(bad_ids[:1]),
        (host_int(num_bad_ids), host_int(rows.images.take(bad_ids[:1]))),
        (host_int(num_bad_shapes), host_int(rows.images.take(bad_shapes[:1]))),
        0 if rows.scores is None else host_int(total(real > _is_finite(rows.scores))),
    )


def finite_rows(table: Tensor) -> Tensor:
    """(n,) flags, for (n, width)."""
    return _is_finite(table).min(1).reshape(-1)


def _usable_shapes(rows: Rows, rules: Rules) -> Tensor:
    if rows.scores is not None:
        return finite_rows(rows.geometry)
    # The ground truth sizes the grid, so its arithmetic must not overflow either.
    finite = (abs(rules.similarity().boxes(rows.geometry)) <= MAX_COORDINATE).min(1).reshape(-1)
    finite = finite * finite_rows(rows.geometry) if rows.geometry.shape[1] > 5 else finite
    for column in (rows.flags, rows.areas):
        finite = finite if column is None else finite * _is_finite(column)
    return finite


def _is_finite(values: Tensor) -> Tensor:
    return values - values == 0


def _describe_id(value: float) -> str:
    if value != value:
        return "a NaN class id. Are the columns in the right order?"
    if value > MAX_CLASS_ID:
        return f"the class id {value:.10g}, above the limit of {MAX_CLASS_ID:,}."
    return f"the fractional class id {value:.7g}. Are the columns in the right order? The id comes first."
