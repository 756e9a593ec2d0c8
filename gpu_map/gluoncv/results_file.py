"""COCO's results file, as GluonCV's metrics leave it."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any, Sequence

from ..storage.atomic import check_replaceable, replacing


def results_paths(save_prefix: str, use_time: bool, suffixes: Sequence[str]) -> list[Path]:
    """A path that cannot be written fails now, with GluonCV's kind of error."""
    stamp = time.strftime("_%Y_%m_%d_%H_%M_%S") if use_time else ""
    paths = [Path(f"{save_prefix}{stamp}{suffix}.json").expanduser().absolute() for suffix in suffixes]
    try:
        for path in paths:
            check_replaceable(path)
    except OSError as error:
        raise RuntimeError(f"save_prefix must lead to a file that can be written: {error}") from error
    return paths


def write_results(path: Path, entries: list[dict[str, Any]]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(entries).encode())
