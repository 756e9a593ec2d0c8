"""Other ways to read the same input."""

from __future__ import annotations

from typing import Any, Callable, Iterator, NamedTuple

import numpy as np

from ..box_formats import BOX_FORMATS, from_corners, to_corners
from ..findings import Boxes
from .sample import Sample

Change = Callable[[Boxes], Boxes]


def unchanged(boxes: Boxes) -> Boxes:
    return boxes


class Reading(NamedTuple):
    """What may have happened to the input, and how to undo it."""

    cause: str
    options: dict[str, Any]  # those of `evaluate` that read it so
    by_hand: str = ""  # the remedy where they cannot be given
    truth: Change = unchanged
    found: Change | None = (
        unchanged  # None if the sample shows what is wrong, but not all that would be right
    )

    def applied(self, sample: Sample) -> Sample:
        return sample._replace(truth=self.truth(sample.truth), found=(self.found or unchanged)(sample.found))

    def then(self, other: Reading) -> Reading:
        first, second = self.found, other.found
        return Reading(
            f"{self.cause} {other.cause}".strip(),
            {**self.options, **other.options},
            ", and ".join(filter(None, (self.by_hand, other.by_hand))),
            self.truth,
            first and second and (lambda boxes: second(first(boxes))),
        )


AS_READ = Reading("", {})


def other_formats(sample: Sample) -> Iterator[Reading]:
    """For the detections, for the ground truth, and for both."""
    formats = sample.formats
    for truth_read, found_read in [formats] if formats else [(name, name) for name in BOX_FORMATS]:
        for meant in BOX_FORMATS:
            if meant != found_read:
                options: dict[str, Any] = {"box_format": (formats and truth_read, meant)}
                cause = _misread("detections", meant, found_read)
                yield Reading(cause, options, found=reformatted(found_read, meant))
            if formats and meant != truth_read:
                options = {"box_format": (meant, found_read)}
                yield Reading(
                    _misread("labels", meant, truth_read), options, truth=reformatted(truth_read, meant)
                )
    # Corners read as sizes grow, and so hit more. Hits alone are thus no evidence for both sides at once.
    truth, found = sample.truth.corners, sample.found.corners
    if all(np.mean((corners[:, 2:] < corners[:, :2]).any(axis=1)) > 0.05 for corners in (truth, found)):
        can_be_centres = np.mean((truth[:, :2] >= 0.49 * truth[:, 2:]).all(axis=1)) > 0.98
        yield on_both_sides("xyxy", "cxcywh" if can_be_centres else "xywh")


def on_both_sides(read: str, meant: str) -> Reading:
    change = reformatted(read, meant)
    cause = _misread("labels and the detections", meant, read)
    return Reading(cause, {"box_format": (meant, meant)}, truth=change, found=change)


def reformatted(read: str, meant: str) -> Change:
    def change(boxes: Boxes) -> Boxes:
        corners = to_corners(from_corners(list(boxes.corners.T), read), meant)[:4]
        return boxes._replace(corners=np.column_stack(corners))

    return change


def other_images(sample: Sample) -> Iterator[Reading]:
    if sample.other_images is not None:
        match_images, positions = sample.other_images
        yield Reading(
            "The detections seem to be on the wrong images: what names them fits both the images' ids and "
            "their file names, and differently.",
            {"match_images": match_images},
            found=lambda boxes: boxes._replace(images=positions[boxes.images]),
        )
    for shift, word in ((1, "next"), (-1, "previous")):
        yield Reading(
            f"The images look off by one: the detections fit the {word} image's objects.",
            {},
            "number and order the images alike on both sides",
            found=_shifted("images", shift),
        )


def shifted_classes(shift: int) -> Reading:
    return Reading(
        f"The detections' classes look shifted: each is one {'lower' if shift > 0 else 'higher'} than its "
        "object's, as when only one side counts a background class or an unused category 0.",
        {"class_map": shift},
        f"{'add 1 to' if shift > 0 else 'subtract 1 from'} the detections' class ids",
        found=_shifted("classes", shift),
    )


def mapped_classes(meant: dict[int, int]) -> Reading:
    def change(boxes: Boxes) -> Boxes:
        ids, places = np.unique(boxes.classes, return_inverse=True)
        return boxes._replace(classes=np.array([meant.get(id_, id_) for id_ in ids.tolist()], int)[places])

    examples = [f"{read} on {right}" for read, right in meant.items() if read != right]
    return Reading(
        "The two sides seem to list their classes in different orders: counting from 0, the detections put "
        f"class {', '.join(examples[:3])}{', and so on' * (len(examples) > 3)}.",
        {"names": ...},
        "number the classes alike on both sides",
        found=change,
    )


def corners_in_order(boxes: Boxes) -> Boxes:
    return boxes._replace(corners=np.sort(boxes.corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4))


def _shifted(column: str, shift: int) -> Change:
    return lambda boxes: boxes._replace(**{column: getattr(boxes, column) + shift})


def _misread(side: str, meant: str, read: str) -> str:
    return f"The {side} look like {BOX_FORMATS[meant]}, but were read as {BOX_FORMATS[read]}."
