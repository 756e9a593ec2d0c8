"""Other ways to read the same input."""

from __future__ import annotations

from typing import Any, Callable, Iterator, NamedTuple

import numpy as np

from ..findings import Boxes
from .sample import Sample

Change = Callable[[Boxes], Boxes]


def unchanged(boxes: Boxes) -> Boxes:
    return boxes


class Fix(NamedTuple):
    """One step of a remedy."""

    options: dict[str, Any]  # those of `evaluate` that do it
    by_hand: str = ""  # where there are none, or they cannot be given


class Reading(NamedTuple):
    """What may have happened to the input, and how to undo it. Without fixes, it is evidence alone."""

    cause: str
    fixes: tuple[Fix, ...] = ()
    truth: Change = unchanged
    found: Change | None = unchanged  # None if the sample does not show all that would be right

    @property
    def options(self) -> dict[str, Any]:
        return {name: value for fix in self.fixes for name, value in fix.options.items()}

    def applied(self, sample: Sample) -> Sample:
        return sample._replace(truth=self.truth(sample.truth), found=(self.found or unchanged)(sample.found))

    def then(self, other: Reading) -> Reading:
        """``other`` changes only the detections."""
        first, second = self.found, other.found
        found = None if first is None or second is None else lambda boxes: second(first(boxes))
        return Reading(f"{self.cause} {other.cause}".strip(), self.fixes + other.fixes, self.truth, found)


AS_READ = Reading("")


def evidence_alone(evidence: str) -> Reading:
    return Reading(evidence, found=None)


def fixed_by_hand(cause: str, remedy: str) -> Reading:
    return Reading(cause, (Fix({}, remedy),), found=None)


def other_images(sample: Sample) -> Iterator[Reading]:
    if sample.other_images is not None:
        match_images, positions = sample.other_images
        yield Reading(
            "The detections seem to be on the wrong images: what names them fits both the images' ids and "
            "their file names, and differently.",
            (Fix({"match_images": match_images}),),
            found=lambda boxes: boxes._replace(images=positions[boxes.images]),
        )
    for shift, word in ((1, "next"), (-1, "previous")):
        yield Reading(
            f"The images look off by one: the detections fit the {word} image's objects.",
            (Fix({}, "number and order the images alike on both sides"),),
            found=_shifted("images", shift),
        )


def shifted_classes(shift: int) -> Reading:
    return Reading(
        f"The detections' classes look shifted: each is one {'lower' if shift > 0 else 'higher'} than its "
        "object's, as when only one side counts a background class or an unused category 0.",
        (
            Fix(
                {"class_map": shift},
                f"{'add 1 to' if shift > 0 else 'subtract 1 from'} the detections' class ids",
            ),
        ),
        found=_shifted("classes", shift),
    )


def mapped_classes(meant: dict[int, int]) -> Reading:
    def change(boxes: Boxes) -> Boxes:
        ids, places = np.unique(boxes.classes, return_inverse=True)
        return boxes._replace(classes=np.array([meant.get(id_, id_) for id_ in ids.tolist()], int)[places])

    examples = [f"{read} on {right}" for read, right in meant.items() if read != right]
    return Reading(
        "The two sides seem to list their classes in different orders: counting from 0, the detections put "
        f"class {', '.join(examples[:3])}{', and so on' if len(examples) > 3 else ''}.",
        (Fix({"names": ...}, "number the classes alike on both sides"),),
        found=change,
    )


def corners_in_order(boxes: Boxes) -> Boxes:
    return boxes._replace(corners=np.sort(boxes.corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4))


def _shifted(column: str, shift: int) -> Change:
    return lambda boxes: boxes._replace(**{column: getattr(boxes, column) + shift})
