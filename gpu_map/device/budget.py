"""How the working memory of one context is shared out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..protocol import Rules, real_number

DEFAULT_MEMORY_MB = 256

# Enough images for each op to outweigh its dispatch. With several lanes, each image brings more work.
_CHUNK_IMAGES_IN_ONE_LANE = 1792
_CHUNK_IMAGES = 1024

# Bytes of temporaries at their peak, for one item of each kind.
STAGED_ROW_BYTES = 20  # finding the rows that are not padding, on top of the row itself
_BOX_BYTES = 300
_PAIR_BYTES = 200
_LANE_BYTES = 100
_TAKEN_BYTES = 24


@dataclass(frozen=True)
class Budget:
    """A third for the stage, a third for a chunk's boxes, a quarter for the pairs in hand."""

    total_bytes: int
    lanes: int  # area ranges times IoU thresholds

    @classmethod
    def of(cls, memory_mb: Any, rules: Rules) -> Budget:
        if not 0 < real_number(memory_mb, "memory_mb") < float("inf"):
            raise ValueError(f"memory_mb must be positive and finite, got {memory_mb}")
        return cls(int(float(memory_mb) * 2**20), len(rules.area_names) * len(rules.iou_thresholds))

    @property
    def chunk_images(self) -> int:
        return _CHUNK_IMAGES_IN_ONE_LANE if self.lanes == 1 else _CHUNK_IMAGES

    @property
    def stage_bytes(self) -> int:
        return self.total_bytes // 3

    @property
    def pairs(self) -> int:
        """How many pairs of boxes, or cells of the grid, can be in hand at once."""
        return max(self.total_bytes // 4 // _PAIR_BYTES, 1)

    @property
    def edges(self) -> int:
        """How many edges COCO can match at once, each in every lane."""
        return max(self.total_bytes // 4 // (_LANE_BYTES * self.lanes), 1)

    def chunks_for(self, detections: int, objects: int) -> int:
        """Into how many chunks these boxes must be split."""
        needed = detections * _BOX_BYTES + objects * (_BOX_BYTES + self.lanes * _TAKEN_BYTES)
        return 1 + needed // max(self.total_bytes // 3, 1)
