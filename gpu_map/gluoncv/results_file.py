"""COCO's results file, as GluonCV's metrics leave it."""

from __future__ import annotations

import json
import re
import time
from pathlib import Path
from typing import Any, Sequence

from ..storage.atomic import FileKind, check_replaceable, local_path, replacing

# GluonCV's files begin alike. Their first score may follow a whole mask.
_BEGINNING = re.compile(rb'\[(\]|{"image_id": .*"score": )')
_RESULTS = FileKind("a results file", lambda file: _BEGINNING.match(file.read(2**20)))


def results_paths(save_prefix: str, use_time: bool, suffixes: Sequence[str]) -> list[Path]:
    """A path that cannot be written fails now, with GluonCV's kind of error."""
    stamp = time.strftime("_%Y_%m_%d_%H_%M_%S") if use_time else ""
    names = (f"{save_prefix}{stamp}{suffix}.json" for suffix in suffixes)
    paths = [local_path(name, "save_prefix").expanduser().absolute() for name in names]
    try:
        for path in paths:
            check_replaceable(path, kind=_RESULTS)
    except OSError as error:
        raise RuntimeError(f"save_prefix must lead to a file that can be written: {error}") from error
    return paths


def write_results(path: Path, entries: list[dict[str, Any]]) -> None:
    with replacing(path, _RESULTS) as file:
        file.write(json.dumps(entries).encode())
