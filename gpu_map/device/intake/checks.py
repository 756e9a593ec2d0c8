"""Checks of the values, on the device. Good rows cost a few counts; only bad ones are looked at twice."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...arguments import MAX_CLASS_ID, MAX_COORDINATE
from ...evidence import Evidence, Fault, Tally
from ...structures.rules import Rules
from ..ops.graph import Task, graph, host_int
from ..ops.segments import flatnonzero, total
from ..ops.tensor import Tensor, and_not, isfinite, logical_and, where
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


class CheckedChunk(NamedTuple):
    preds: CheckedSide
    labels: CheckedSide

    @property
    def evidence(self) -> Evidence:
        """With the fault in the earliest image, if any."""
        faults = [side.fault for side in (self.labels, self.preds) if side.fault is not None]
        return Evidence(self.preds.tally, self.labels.tally, min(faults, default=None))


class _QuickCheck(NamedTuple):
    highest_class: int
    all_good: int
    normalised: int
    in_pixels: int
    inverted: int = 0  # for labels only, as are the next two
    zero_areas: int = 0
    odd_flags: int = 0


class _BadRows(NamedTuple):
    count: int  # type: ignore[assignment]
    first_image: int


def check_values(preds: ChunkSide | None, labels: ChunkSide | None, rules: Rules) -> Task[CheckedChunk]:
    """Count what is suspect, and find the first image that cannot be scored."""
    if preds is None and labels is None:
        return CheckedChunk(CheckedSide(), CheckedSide())
    rows = tuple(None if side is None else side.rows for side in (preds, labels))
    of_preds, of_labels = yield from _quick_checks(rows, rules)
    checked_preds = yield from _checked_side(preds, of_preds, "preds", rules)
    checked_labels = yield from _checked_side(labels, of_labels, "labels", rules)
    return CheckedChunk(checked_preds, checked_labels)


def _checked_side(
    side: ChunkSide | None, quick: _QuickCheck | None, name: str, rules: Rules
) -> Task[CheckedSide]:
    if side is None or quick is None:
        return CheckedSide()
    tally = Tally(
        rows=side.count,
        normalised=quick.normalised,
        in_pixels=quick.in_pixels,
        inverted=quick.inverted,
        zero_areas=quick.zero_areas,
        odd_flags=quick.odd_flags,
    )
    if quick.all_good and quick.highest_class <= MAX_CLASS_ID:
        return CheckedSide(tally, quick.highest_class)

    # The quick check may have been alarmed by padding alone.
    first_bad_id, bad_ids, bad_geometry, num_bad_scores = yield from _inspect(side.rows, rules)
    faults = []
    if bad_ids.count:
        cause = _describe_id(float(fetch(first_bad_id, 1)[0]))
        faults.append(Fault(bad_ids.first_image, f"{name} hold {cause}"))
    if bad_geometry.count and side.rows.scores is None:
        cause = f"hold a NaN, an infinity or a coordinate beyond {MAX_COORDINATE:g}"
        faults.append(Fault(bad_geometry.first_image, f"{name} {cause}, and ground truth must be finite."))
    tally = tally._replace(bad_boxes=bad_geometry.count, bad_scores=num_bad_scores)
    return CheckedSide(tally, quick.highest_class, min(faults, default=None), all_finite=False)


@graph
def _quick_checks(sides: tuple[Rows | None, ...], rules: Rules) -> tuple[_QuickCheck | None, ...]:
    return tuple(None if rows is None else _quick_check(rows, rules) for rows in sides)


def _quick_check(rows: Rows, rules: Rules) -> _QuickCheck:
    # A cast of NaN differs between devices, but on none does it give NaN back.
    ids = rows.classes.astype(np.int32)
    ids_are_whole = (ids.astype(rows.classes.dtype) == rows.classes).all()
    if rows.scores is None:
        all_good = logical_and(ids_are_whole, _usable_rows(rows, rules).all())
    else:
        all_good = logical_and(ids_are_whole, rows.geometry.all_finite(), rows.scores.all_finite())
    corners = rules.similarity().boxes(rows.geometry[:_SAMPLE_ROWS])  # (n, 4)
    reach = corners.column(2).maximum(corners.column(3))  # (n,)
    tells_units = logical_and(isfinite(reach), reach != 0, rows.images[:_SAMPLE_ROWS] >= 0)
    return _QuickCheck(
        highest_class=host_int(ids.max()),
        all_good=host_int(all_good),
        normalised=host_int(total(logical_and(reach <= _NORMALISED_REACH, tells_units))),
        in_pixels=host_int(total(logical_and(reach > _NORMALISED_REACH, tells_units))),
        **(_suspect_labels(rows, rules) if rows.scores is None else {}),
    )


def _suspect_labels(rows: Rows, rules: Rules) -> dict[str, int]:
    """Counts, by their fields in `_QuickCheck`."""
    # A rotated box's negative side has become 0. Masks with stored areas may be a data set's, whose
    # reader has checked them, and which come without pixels where they can meet no detection.
    if rules.kind.has_corners or (rules.kind.has_pixels and rows.areas is None):
        suspect = {"inverted": rules.similarity().areas(rows.geometry) == 0}
    else:
        x1, y1, x2, y2 = rules.similarity().boxes(rows.geometry).T  # (G,) each
        suspect = {"inverted": (x2 - x1).minimum(y2 - y1) < -rules.pixel_offset}
    if rows.areas is not None:
        suspect["zero_areas"] = rows.areas == 0
    if rows.crowd_or_difficult is not None:
        suspect["odd_flags"] = logical_and(rows.crowd_or_difficult > 0, rows.crowd_or_difficult != 1)
    is_real = rows.images >= 0
    return {
        name: host_int(total(logical_and(flags.astype(np.int32), is_real))) for name, flags in suspect.items()
    }


@graph
def _inspect(rows: Rows, rules: Rules) -> tuple[Tensor, _BadRows, _BadRows, int]:
    """The first bad id, the rows with a bad id, those with bad geometry, and the number of bad scores."""
    is_real = rows.images >= 0
    ids = where(abs(rows.classes) <= MAX_CLASS_ID, rows.classes, 0)
    bad_ids, num_bad_ids = flatnonzero(ids.astype(np.int32) != rows.classes)
    bad_geometry, num_bad_geometry = flatnonzero(and_not(is_real, _usable_rows(rows, rules)))
    return (
        rows.classes.take(bad_ids[:1]),
        _BadRows(host_int(num_bad_ids), host_int(rows.images.take(bad_ids[:1]))),
        _BadRows(host_int(num_bad_geometry), host_int(rows.images.take(bad_geometry[:1]))),
        0 if rows.scores is None else host_int(total(and_not(is_real, isfinite(rows.scores)))),
    )


def finite_rows(table: Tensor) -> Tensor:
    """(n,) flags, for (n, width)."""
    return isfinite(table).min(1)


def _usable_rows(rows: Rows, rules: Rules) -> Tensor:
    """(n,) flags, which leave ids and scores aside."""
    if rows.scores is not None:
        return finite_rows(rows.geometry)
    # The ground truth sizes the grid, so its arithmetic must not overflow either.
    conditions = [(abs(rules.similarity().boxes(rows.geometry)) <= MAX_COORDINATE).min(1)]
    if not rules.kind.is_box:
        conditions.append(finite_rows(rows.geometry))
    conditions += [isfinite(column) for column in (rows.crowd_or_difficult, rows.areas) if column is not None]
    return logical_and(*conditions)


def _describe_id(value: float) -> str:
    if value != value:
        return "a NaN class id. Are the columns in the right order?"
    if value > MAX_CLASS_ID:
        return f"the class id {value:.10g}, above the limit of {MAX_CLASS_ID:,}."
    return f"the fractional class id {value:.7g}. Are the columns in the right order? The id comes first."
