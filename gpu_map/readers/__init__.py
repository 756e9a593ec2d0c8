"""Ground truth and detections from files. Each format has a reader, and all give one `Dataset`."""

from __future__ import annotations

import os
from typing import Any

from . import coco, voc
from .dataset import Reader

READERS = (voc.READER, coco.READER)


def reader_for(truth: Any, detections: Any) -> Reader:
    """The first reader that recognises both. They must exist."""
    names = []
    for argument, value in (("truth", truth), ("detections", detections)):
        is_path = isinstance(value, (str, os.PathLike))
        if is_path:
            os.stat(value)  # noqa: PTH116 (Path would read "" as the current folder)
        if not any(reader.recognises(value) for reader in READERS):
            raise TypeError(f"{argument} must be a path or parsed COCO JSON, got {type(value).__name__}")
        names.append(os.fspath(value) if is_path else "parsed JSON")
    for reader in READERS:
        if reader.recognises(truth) and reader.recognises(detections):
            return reader
    formats = ", and ".join(reader.description for reader in READERS)
    raise ValueError(f"{names[1]}: is not in the same format as {names[0]}. {formats}.")
