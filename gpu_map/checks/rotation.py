"""Rotated boxes that were read as upright ones, which may score well; and those that nothing can match."""

from __future__ import annotations

from typing import NamedTuple

from ..evidence import Tally
from ..structures.rotated import ANGLE_CHOICES
from .hypotheses import Hypothesis, fixed_by_hand

_REMEDY = "pass iou_type='rotated' to evaluate or DetectionMetric"


class RowShapes(NamedTuple):
    """How arrays came. Each pair has the labels first."""

    widths: tuple[int, int]
    box_formats: tuple[str, str]


def rotated_rows(shapes: RowShapes, labels: Tally) -> Hypothesis | None:
    """That both sides are just as wide as rotated boxes would make them."""
    label_width, pred_width = shapes.widths
    widths = f"The labels have {label_width} columns and the predictions {pred_width}"
    ending = "They were scored as upright boxes, so the mAP may be far off."
    if pred_width == 10 and 9 <= label_width <= 11:
        return fixed_by_hand(
            f"{widths}, as rotated boxes with four corners do. {ending}",
            f"{_REMEDY}; or, if they are upright, leave the further columns out",
        )
    # One further column is common, so it takes more: sizes for corners, or angles for flags.
    has_sizes = bool({"xywh", "cxcywh"}.intersection(shapes.box_formats)) or labels.inverted > labels.rows / 2
    if pred_width == 7 and 6 <= label_width <= 8 and (has_sizes or labels.odd_flags):
        return fixed_by_hand(
            f"{widths}, as rotated boxes with an angle do. {ending}",
            f"{_REMEDY}, with a centre, a size and an angle in a box_format of {ANGLE_CHOICES}; or, if they "
            "are upright, leave the predictions' last column out",
        )
    return None


def labels_without_area(labels: Tally) -> Hypothesis | None:
    if not labels.inverted:
        return None
    return fixed_by_hand(
        f"Of {labels.rows:,} labels, {labels.inverted:,} have no area: a side is 0 or negative, or the "
        "corners lie on a line. Nothing can match them.",
        "correct them or leave them out, and check the order of the columns",
    )
