"""Rows that are there twice, as a second run leaves them where files are appended to."""

from __future__ import annotations

import numpy as np

from ...exceptions import InputWarning, warn
from ..annotations import Annotations

# Files are judged by so many of their rows, which keeps the check nearly free.
_SAMPLED_ROWS = 20_000
# Rounding and careless labelling make a few copies in sound files.
_USUAL_SHARE = 0.1


def warn_of_repeated_rows(side: Annotations) -> None:
    """Warn if many rows are copies, or if all rows of some image are."""
    if side.ids_are_positions:  # Arrays are not appended to, and may be padded with copies.
        return
    images = side.images.indices
    has_area = np.flatnonzero((side.boxes[:, 2] != 0) & (side.boxes[:, 3] != 0))
    sample = has_area[images[has_area] % (len(images) // _SAMPLED_ROWS + 1) == 0]  # whole images
    first_rows, counts = _distinct_rows(side, sample)
    if len(first_rows) == len(sample):
        return
    num_distinct = np.bincount(images[first_rows])  # (I,)
    num_repeated = np.bincount(images[first_rows], weights=counts > 1)  # (I,)
    has_repeated_image = ((num_repeated == num_distinct) & (num_distinct > 1)).any()
    if not has_repeated_image and len(sample) - len(first_rows) <= _USUAL_SHARE * len(sample):
        return
    copies = np.setdiff1d(has_area, _distinct_rows(side, has_area)[0])
    if side.scores is None:
        noun = "objects"
        effect = "Each copy needs a detection of its own. To fix it, remove them."
    else:
        noun = "detections"
        effect = (
            "Each copy counts as a false positive. To fix it, remove them, or write the detections anew into "
            "an empty folder: Ultralytics' save_txt appends to what an earlier run left."
        )
    warn(
        f"Of {len(images):,} {noun}, {len(copies):,} repeat an earlier one exactly, such as "
        f"{side.locate(int(copies[0]), 'box')}. {effect}",
        InputWarning,
    )


def _distinct_rows(side: Annotations, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Among some rows, the first of each set of equal ones, and the size of that set."""
    columns = [side.images.indices, side.classes.indices, side.boxes, side.scores, side.crowd_or_difficult]
    table = np.column_stack([column[rows] for column in columns if column is not None])  # (n, width)
    as_bytes = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}")[:, 0]  # (n,)
    _, firsts, counts = np.unique(as_bytes, return_index=True, return_counts=True)
    return rows[firsts], counts
