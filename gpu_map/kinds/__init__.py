"""The kinds of detection: each with its options, words, cost, intake, reading and similarity."""

from ..structures.kind import register_kind
from .boxes import Boxes
from .keypoints import Keypoints
from .masks import Masks
from .rotated import RotatedBoxes

register_kind(Boxes)
register_kind(Masks)
register_kind(Keypoints)
register_kind(RotatedBoxes)
