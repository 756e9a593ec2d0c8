"""Files as people have them. A reader gives one side's `Annotations`, and two join as a `Dataset`."""

from __future__ import annotations

import os
from typing import Any

from .annotations import Reader
from .formats import arrays, coco, spreadsheet, text_folder, voc
from .text import is_path

READERS = (
    spreadsheet.READER,
    arrays.READER,
    coco.READER,
    voc.ANNOTATIONS,
    voc.RESULTS,
    text_folder.READER,
)


def reader_for(given: Any, argument: str) -> Reader:
    """The first reader that recognises it. A path must exist."""
    if is_path(given):
        os.stat(given)  # noqa: PTH116 (Path would read "" as the current folder)
    for reader in READERS:
        if reader.recognises(given):
            return reader
    raise TypeError(
        f"{argument} must be a path, parsed COCO JSON, a DataFrame or a list of arrays, "
        f"got {type(given).__name__}"
    )
