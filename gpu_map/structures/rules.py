"""What all rules have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

# TIDE's line between a badly placed box and one on the background.
BACKGROUND_IOU = 0.1


class Statistic(NamedTuple):
    """One line of a summary: a mean over the classes."""

    key: str
    kind: str  # "AP" or "AR"
    iou: float | None  # None for the mean over all thresholds
    area: str
    cap: int
    class_ids: tuple[int, ...] | None = None  # None for all


class Rules:
    """What a protocol tells the engine and the scoring. No other code asks which protocol it has."""

    iou_type = "bbox"  # what a detection is; a key in `device.similarity`
    sigmas: tuple[float, ...] | None = None  # one for each keypoint
    is_federated = False  # whether each image says which classes count in it, and the cap is across classes
    matcher: ClassVar[str]  # a key in `device.matchers`
    has_crowds = False  # whether a flagged object is a crowd, and not just difficult
    least_union = 0.0  # below it, the IoU is 0
    highest_threshold = 1.0

    if TYPE_CHECKING:  # Each is a field in some protocols, and a constant or a property in others.

        @property
        def protocol(self) -> str: ...
        @property
        def iou_thresholds(self) -> tuple[float, ...]: ...
        @property
        def max_dets(self) -> tuple[int, ...]: ...
        @property
        def area_ranges(self) -> tuple[tuple[str, float, float], ...]: ...
        @property
        def pixel_offset(self) -> int: ...

    @property
    def recall_grid(self) -> np.ndarray | None:
        """The recalls at which precision is averaged; None for the area under the whole envelope."""
        return None

    @property
    def strict_threshold(self) -> bool:
        """Whether an overlap must exceed the threshold, not just reach it."""
        return False

    @property
    def scores_absent_classes(self) -> bool:
        """Whether a class with detections but no ground truth has AP 0, not NaN."""
        return False

    @property
    def ignores_flagged(self) -> bool:
        """Whether difficult boxes and crowds are left out of the recall."""
        return True

    @property
    def summary(self) -> tuple[Statistic, ...]:
        """The figures to report besides the mAP."""
        return ()

    @property
    def can_rematch(self) -> bool:
        """Whether the boxes that diagnostics keep are all that matching needs."""
        return self.iou_type == "bbox" and not self.is_federated

    @property
    def area_names(self) -> tuple[str, ...]:
        return tuple(name for name, _, _ in self.area_ranges) or ("all",)

    @property
    def cap(self) -> int | None:
        """How many detections of each image and class take part."""
        return max(self.max_dets, default=None)

    @property
    def matching_thresholds(self) -> tuple[float, ...]:
        return tuple(min(iou, self.highest_threshold) for iou in self.iou_thresholds)
