"""Which objects are crowds or difficult, and what becomes of those that COCO's JSON marks ``ignore``."""

from __future__ import annotations

import numpy as np

from ..annotations import Annotations
from ..odd_rows import warn_of_rows


def crowd_or_difficult(gts: Annotations, ignore_as: str | None) -> np.ndarray:
    """(G,) above 0 for either."""
    flags = np.zeros(len(gts.boxes)) if gts.crowd_or_difficult is None else gts.crowd_or_difficult
    if gts.marked_ignore is None:
        if ignore_as is not None:
            raise ValueError(
                f"{gts.source}: ignore_as is for COCO's JSON, under rules that leave its 'ignore' aside"
            )
        return flags
    if ignore_as is None:
        warn_of_rows(
            gts,
            gts.marked_ignore & (flags == 0),
            "ignore",
            "are marked 'ignore', but count like any other, as in pycocotools",
            "pass ignore_as='crowd' (--ignore-as crowd) to ignore them as CityPersons does, or 'object' if "
            "they are meant to count",
        )
    return np.maximum(flags, gts.marked_ignore) if ignore_as == "crowd" else flags
