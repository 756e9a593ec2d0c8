"""The rules of the Open Images challenge, as TensorFlow's Object Detection API has them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arguments import checked_iou
from ..device.matching import open_images
from ..device.matching.lvis_filter import ClassListKeys, is_verified
from ..device.ops.graph import Task
from ..device.ops.tensor import Tensor, logical_not, logical_or
from ..device.tables import MatchInput, RankedDetections, Rows
from ..records import Matches
from ..structures.curves import Curves
from ..structures.rules import Rules


@dataclass(frozen=True)
class OpenImagesRules(Rules):
    """VOC's matching, with group-of boxes, for the classes that are verified in each image."""

    iou_threshold: float = 0.5

    protocol = "openimages"
    flag_marks_groups = True
    ignored_overlap_is_ioa = True
    class_list_names = ("image_labels",)
    refusal_without_class_lists = (
        "Open Images' rules count a detection only if its class is verified in its image, and there are no "
        "image-level labels. With only the classes of an image's own boxes, the mAP would be too high. To "
        "fix it, give evaluate or update the image_labels (--image-labels), or choose another protocol."
    )

    def match(self, match_input: MatchInput) -> Task[list[Matches]]:
        return open_images.match(match_input)

    def average_precision(self, curves: Curves) -> np.ndarray:
        return curves.area_under_envelope()

    def exempt_dets(self, dets: RankedDetections, labels: Rows | None, lists: ClassListKeys) -> Tensor:
        """Those of a class that is not verified, and boxes without area, which the challenge discards."""
        x1, y1, x2, y2 = self.similarity().boxes(dets.geometry).T  # (D,) each
        is_empty = logical_or(x2 <= x1, y2 <= y1).astype(np.int32)
        return logical_or(is_empty, logical_not(is_verified(dets, labels, lists.negative)))

    @property
    def iou_thresholds(self) -> tuple[float, ...]:
        return (self.iou_threshold,)

    @property
    def ignores_crowd_or_difficult(self) -> bool:
        return False

    def __str__(self) -> str:
        overlap = f"{self.kind.words.overlap} >= {self.iou_threshold:g}"
        return f"Open Images all-point, {overlap}, a group-of box counts once, verified classes only"


def open_images_rules(iou_threshold: float = 0.5) -> OpenImagesRules:
    """Check a user's options and return their rules."""
    return OpenImagesRules(iou_threshold=checked_iou(iou_threshold, "iou_threshold"))
