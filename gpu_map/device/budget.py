"""How the working memory of one context is shared out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..protocol import real_number

DEFAULT_MEMORY_MB = 256

# Enough images for each op to outweigh its dispatch.
CHUNK_IMAGES = 1024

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

    @classmethod
    def from_megabytes(cls, memory_mb: Any) -> Budget:
        if not 0 < real_number(memory_mb, "memory_mb") < float("inf"):
            raise ValueError(f"memory_mb must be positive and finite, got {memory_mb}")
        return cls(int(float(memory_mb) * 2**20))

    @property
    def stage_bytes(self) -> int:
        return self.total_bytes // 3

    @property
    def pairs(self) -> int:
        """How many pairs of boxes, or cells of the grid, can be in hand at once."""
        return max(self.total_bytes // 4 // _PAIR_BYTES, 1)

    def edges(self, lanes: int) -> int:
        """How many edges COCO can match at once, each in ``lanes`` ranges and thresholds."""
        return max(self.total_bytes // 4 // (_LANE_BYTES * lanes), 1)

    def chunks_for(self, detections: int, objects: int, lanes: int) -> int:
        """Into how many chunks these boxes must be split."""
        needed = detections * _BOX_BYTES + objects * (_BOX_BYTES + lanes * _TAKEN_BYTES)
        return 1 + needed // max(self.total_bytes // 3, 1)
