"""What the checks found in the values, and how to say it."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from .protocol import COCO_AREA_RANGES, Rules


class Tally(NamedTuple):
    """Counts over the rows of the labels or of the predictions."""

    rows: int = 0
    bad_boxes: int = 0
    bad_scores: int = 0
    normalised: int = 0  # among a sample of the finite boxes
    in_pixels: int = 0

    def plus(self, other: Tally) -> Tally:
        return Tally(*(ours + theirs for ours, theirs in zip(self, other)))

    @property
    def units(self) -> str | None:
        """What nearly all boxes look like; None if they disagree or there are none."""
        boxes = self.normalised + self.in_pixels
        if self.normalised > 0.9 * boxes:
            return "normalised"
        return "in pixels" if self.normalised < 0.1 * boxes else None


class Fault(NamedTuple):
    """Input that cannot be scored."""

    image: int
    cause: str


class Findings(NamedTuple):
    preds: Tally = Tally()
    labels: Tally = Tally()
    fault: Fault | None = None  # the one in the earliest image

    def plus(self, other: Findings) -> Findings:
        fault = min(filter(None, (self.fault, other.fault)), default=None)
        return Findings(self.preds.plus(other.preds), self.labels.plus(other.labels), fault)

    def warnings(self, rules: Rules) -> Iterator[tuple[str, str]]:
        """A kind and a message for each thing that deserves a warning."""
        preds, labels = self.preds, self.labels
        if preds.bad_scores or preds.bad_boxes:
            yield "diverged", (
                f"Of {preds.rows} detections, {preds.bad_scores} have a NaN or infinite score and "
                f"{preds.bad_boxes} a NaN or infinite box. Has the network diverged? A NaN score ranks last, "
                "and a non-finite box overlaps nothing."
            )  # fmt: skip
        if preds.units and labels.units and preds.units != labels.units:
            yield "units", (
                f"The predicted boxes look {preds.units} but the labels look {labels.units}, so little can "
                "match. Scale one side by the image size; no option does it for you."
            )  # fmt: skip
        elif labels.units == "normalised" and rules.pixel_offset:
            yield "units", (
                "The boxes look normalised, but 1 is added to each side as if they were in pixels, which "
                "inflates every IoU. Pass pixel_offset=0, or scale the boxes to pixels."
            )  # fmt: skip
        elif labels.units == "normalised" and _has_pixel_ranges(rules):
            yield "units", (
                "The boxes look normalised, but the area ranges are in pixels, so every box is small. "
                "Scale the boxes to pixels, or pass area_ranges in their units."
            )  # fmt: skip


def _has_pixel_ranges(rules: Rules) -> bool:
    unlimited = COCO_AREA_RANGES["all"][1]
    return any(1 < end < unlimited for _, *ends in rules.area_ranges for end in ends)
