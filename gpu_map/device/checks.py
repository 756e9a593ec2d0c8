"""Checks of the values, on the device. Their counts share the wait that sizes the grid."""

from __future__ import annotations

from itertools import islice
from typing import Iterator, NamedTuple

from ..findings import Fault, Tally
from ..protocol import MAX_CLASS_ID, MAX_COORDINATE
from .runtime import NDArray, nd
from .scene import Rows
from .segments import where_true
from .transfer import constant, read_counts, to_host

# Normalised boxes stray a little past 1. A sample of them is enough to tell.
_NORMALISED_REACH = 1.5
_SAMPLE_ROWS = 4096

# What an integer id on the stage holds until a batch overwrites it. A float holds NaN.
UNWRITTEN_ID = 2**30


class Survey(NamedTuple):
    """What one side of a chunk holds."""

    tally: Tally = Tally()
    highest_class: int = 0  # above MAX_CLASS_ID if any id is unusable
    finite: NDArray | None = None  # (n,) flags of the finite boxes, unless all is finite


def survey(*sides: Rows | None) -> list[Survey]:
    """Survey several sides with one wait. Only where something is not finite does counting it take more."""
    pending = [count for rows in sides if rows is not None for count in _glance(rows)]
    counts = iter(read_counts(*pending) if pending else ())
    return [Survey() if rows is None else _survey(rows, *islice(counts, 4)) for rows in sides]


def faults(rows: Rows | None, found: Survey, side: str) -> Iterator[Fault]:
    """The first row of each kind that cannot be scored. Images are positions in the chunk."""
    if rows is None:
        return
    if found.highest_class > MAX_CLASS_ID:
        first = where_true(_usable_ids(rows.classes) == 0)[:1]
        image, value = to_host(nd.concat(rows.images.take(first), rows.classes.take(first), dim=0))
        yield Fault(int(image), f"{side} hold {_describe_id(float(value))}")
    if rows.scores is None and found.tally.bad_boxes:
        (image,) = read_counts(rows.images.take(where_true(found.finite == 0)[:1]))
        cause = f"hold a NaN, an infinity or a coordinate beyond {MAX_COORDINATE:g}"
        yield Fault(image, f"{side} {cause}, and ground truth must be finite.")


def _glance(rows: Rows) -> list[NDArray]:
    """The highest class, whether all is finite, and how many sampled boxes are normalised and not."""
    usable = _usable_ids(rows.classes)
    highest = nd.max(nd.where(usable, rows.classes, usable + (MAX_CLASS_ID + 1)))
    if rows.scores is None:
        finite = nd.min(_finite_boxes(rows))
    else:
        finite = nd.cast(nd.all_finite(rows.corners) * nd.all_finite(rows.scores), dtype="float64")
    sample = slice(0, min(_SAMPLE_ROWS, len(rows.classes)))
    reach = nd.broadcast_maximum(rows.corners[2][sample], rows.corners[3][sample])
    reach = reach + (reach - reach)  # An infinity becomes NaN, and counts as neither.
    return [highest, finite, nd.sum(reach <= _NORMALISED_REACH), nd.sum(reach > _NORMALISED_REACH)]


def _survey(rows: Rows, highest_class: int, all_finite: int, normalised: int, in_pixels: int) -> Survey:
    total = len(rows.classes)
    if all_finite:
        return Survey(Tally(total, 0, 0, normalised, in_pixels), highest_class)
    finite = _finite_boxes(rows)
    scores = rows.images if rows.scores is None else rows.scores
    boxes, scored = read_counts(nd.sum(finite), nd.sum(_is_finite(scores)))
    return Survey(Tally(total, total - boxes, total - scored, normalised, in_pixels), highest_class, finite)


def _usable_ids(classes: NDArray) -> NDArray:
    return nd.floor(nd.clip(classes, 0, MAX_CLASS_ID)) == classes


def _finite_boxes(rows: Rows) -> NDArray:
    if rows.scores is not None:
        return nd.min(_is_finite(rows.corners), axis=0)
    # The ground truth sizes the grid, so its arithmetic must not overflow either.
    limit = constant((MAX_COORDINATE,), rows.corners.context).reshape((1, 1))
    finite = nd.min(nd.abs(rows.corners) <= limit, axis=0)
    for column in (rows.flags, rows.areas):
        finite = finite if column is None else finite * _is_finite(column)
    return finite


def _is_finite(values: NDArray) -> NDArray:
    return values - values == 0


def _describe_id(value: float) -> str:
    if value != value:
        return "a NaN class id. Are the columns in the right order, and did the ops that made them succeed?"
    if value == UNWRITTEN_ID:
        return "no values. Did the ops that made them succeed?"
    if value > MAX_CLASS_ID:
        return f"the class id {value:.10g}, above the limit of {MAX_CLASS_ID:,}."
    return f"the fractional class id {value:.7g}. Are the columns in the right order? The id comes first."
