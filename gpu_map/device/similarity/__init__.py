"""What a detection and an object look like, and how much they overlap. Rules name one of these."""

from __future__ import annotations

from ...structures.rules import Rules
from .base import Similarity
from .boxes import BoxIoU
from .keypoints import KeypointSimilarity
from .masks import MaskIoU

SIMILARITIES: dict[str, type[Similarity]] = {"bbox": BoxIoU, "segm": MaskIoU, "keypoints": KeypointSimilarity}


def similarity_for(rules: Rules) -> Similarity:
    return SIMILARITIES[rules.iou_type](rules)
