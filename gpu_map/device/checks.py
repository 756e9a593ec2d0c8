"""Checks of the values, on the device. Their counts share the wait that sizes the grid."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from ..findings import Fault, Tally
from ..protocol import MAX_CLASS_ID
from .runtime import NDArray, nd
from .scene import Rows
from .segments import where_true
from .transfer import read_counts, to_host

# Normalised boxes stray a little past 1.
_NORMALISED_REACH = 1.5


class Survey(NamedTuple):
    """What one side of a chunk holds."""

    tally: Tally
    highest_class: int  # above MAX_CLASS_ID if any id is unusable
    finite: NDArray | None  # (n,) flags of the rows with finite boxes; None for no rows


def survey(*sides: Rows | None) -> list[Survey]:
    """Survey several sides with one wait."""
    finite = [None if rows is None else _finite_boxes(rows) for rows in sides]
    pending = [count for rows, flags in zip(sides, finite) if rows for count in _counts(rows, flags)]
    counts = iter(read_counts(*pending) if pending else ())
    surveys = []
    for rows, flags in zip(sides, finite):
        if rows is None:
            surveys.append(Survey(Tally(), 0, None))
            continue
        highest, boxes, normalised = next(counts), next(counts), next(counts)
        total = len(rows.classes)
        scores = total if rows.scores is None else next(counts)
        surveys.append(Survey(Tally(total, total - boxes, total - scores, normalised), highest, flags))
    return surveys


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
        yield Fault(image, f"{side} hold a NaN, an infinity or a coordinate too large to square")


def _counts(rows: Rows, finite: NDArray) -> Iterator[NDArray]:
    usable = _usable_ids(rows.classes)
    yield nd.max(nd.where(usable, rows.classes, usable + (MAX_CLASS_ID + 1)))
    yield nd.sum(finite)
    yield nd.sum(nd.broadcast_maximum(rows.corners[2], rows.corners[3]) <= _NORMALISED_REACH)
    if rows.scores is not None:
        yield nd.sum(_is_finite(rows.scores))


def _usable_ids(classes: NDArray) -> NDArray:
    return nd.floor(nd.clip(classes, 0, MAX_CLASS_ID)) == classes


def _finite_boxes(rows: Rows) -> NDArray:
    """Squares also catch coordinates so large that an area would overflow."""
    squares = nd.square(rows.corners)  # (4, n)
    others = [column for column in (rows.flags, rows.areas, rows.box_areas) if column is not None]
    return _is_finite(nd.add_n(squares[0], squares[1], squares[2], squares[3], *others))


def _is_finite(values: NDArray) -> NDArray:
    return values - values == 0


def _describe_id(value: float) -> str:
    if value != value:
        return "a NaN class id. Are the columns in the right order, and did the ops that made them succeed?"
    if value > MAX_CLASS_ID:
        return f"the class id {value:.10g}, above the limit of {MAX_CLASS_ID:,}"
    return f"the fractional class id {value:.7g}. Are the columns in the right order? The id comes first"
