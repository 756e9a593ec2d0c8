"""A large file of COCO results for boxes, parsed straight into typed rows.

Most of the time of a general parser goes to making a dict for each detection. This one takes only what is
plain, and leaves all else (NaN, numbers in quotes, other encodings, and every error) to `text.parse_json`.
"""

from __future__ import annotations

import itertools
from operator import attrgetter
from typing import Iterator, List, Tuple, Union

import msgspec
import numpy as np

from ..annotations import Annotations, IdColumn
from .coco_entries import json_locator


# msgspec evaluates these annotations, so they are spelt as Python 3.8 needs.
class _Detection(msgspec.Struct, gc=False):
    image_id: Union[int, str]  # noqa: UP007
    category_id: Union[int, str]  # noqa: UP007
    bbox: Tuple[float, float, float, float]  # noqa: UP006
    score: float


def read_plain_results(data: bytes, source: str) -> Annotations | None:
    """The detections in a file's bytes; None unless they are a list of plain boxes in strict JSON."""
    try:
        dets = msgspec.json.decode(data, type=List[_Detection])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None

    def column(key: str) -> Iterator:
        return map(attrgetter(key), dets)

    coordinates = np.fromiter(itertools.chain.from_iterable(column("bbox")), np.float64, 4 * len(dets))
    return Annotations(
        source,
        json_locator(source, ""),
        IdColumn.of(list(column("image_id"))),
        IdColumn.of(list(column("category_id"))),
        coordinates.reshape(-1, 4),
        "xywh",
        scores=np.fromiter(column("score"), np.float64, len(dets)),
        in_pixels=True,
    )
