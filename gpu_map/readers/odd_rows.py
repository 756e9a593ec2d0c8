"""One warning for all the rows of a side that have the same fault."""

from __future__ import annotations

from typing import Callable

import numpy as np

from ..exceptions import InputWarning, warn
from .annotations import Annotations

# Where more than this share of the rows disagree with their boxes, the file is at fault, and not a few rows.
# A network's doubtful detections often disagree.
_TOLERATED_SHARE = {"objects": 0.1, "detections": 0.5}


def described(
    noun: str, is_odd: np.ndarray, locate: Callable[[int, str], str], field: str, fault: str, fix: str
) -> str:
    """Their count, the first one's place and the fix. ``is_odd`` is (n,); ``fault`` begins with a verb."""
    return (
        f"Of {len(is_odd):,} {noun}, {np.count_nonzero(is_odd):,} {fault}. "
        f"The first is at {locate(int(is_odd.argmax()), field)}. To fix it, {fix}."
    )


def warn_of_rows(side: Annotations, is_odd: np.ndarray, field: str, fault: str, fix: str) -> None:
    if is_odd.any():
        warn(described(_noun(side), is_odd, side.locate, field, fault, fix), InputWarning)


def warn_of_many_rows(
    side: Annotations, is_odd: np.ndarray, is_tested: np.ndarray, field: str, fault: str, fix: str
) -> None:
    """For a fault that some rows of a sound file have too."""
    is_odd = is_odd & is_tested
    if np.count_nonzero(is_odd) > _TOLERATED_SHARE[_noun(side)] * np.count_nonzero(is_tested):
        warn_of_rows(side, is_odd, field, fault, fix)


def is_to_be_found(gts: Annotations) -> np.ndarray:
    """(G,) whether each object is no crowd, and not difficult."""
    flags = gts.crowd_or_difficult
    return np.ones(len(gts.boxes), bool) if flags is None else flags <= 0


def own_corners(side: Annotations) -> np.ndarray:
    """(n, 4) the box that stands beside each mask or pose; NaN unless it is COCO's, and has an area."""
    if not (side.has_boxes and side.in_pixels and side.box_format == "xywh"):
        return np.full((len(side.boxes), 4), np.nan)
    low, sides = side.boxes[:, :2], side.boxes[:, 2:]
    with np.errstate(all="ignore"):
        return np.where((sides > 0).all(axis=1, keepdims=True), np.hstack([low, low + sides]), np.nan)


def _noun(side: Annotations) -> str:
    return "objects" if side.scores is None else "detections"
