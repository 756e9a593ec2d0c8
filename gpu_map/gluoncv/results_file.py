"""COCO's results file, as GluonCV's metric leaves it."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any, Iterator, Mapping

import numpy as np

from ..storage.atomic import check_replaceable, replacing


class ResultsFile:
    """Gathers in ``rows`` each image id's rows of class id, score, x, y, width and height."""

    def __init__(self, path: Path, categories: Mapping[int, Any], rows: dict[Any, np.ndarray]) -> None:
        self.path, self._categories, self.rows = path, dict(categories), rows

    def add(self, ids: np.ndarray, images: np.ndarray, rows: np.ndarray) -> None:
        """``images`` holds each row's position in ``ids``, ascending. An image's first copy stays."""
        for id_, some in zip(ids.tolist(), np.split(rows, np.searchsorted(images, np.arange(1, len(ids))))):
            self.rows.setdefault(id_, some)

    def write(self) -> None:
        with replacing(self.path) as file:
            file.write(json.dumps(list(self._entries())).encode())

    def _entries(self) -> Iterator[dict[str, Any]]:
        for id_ in sorted(self.rows):
            for class_id, score, *box in self.rows[id_].tolist():
                if class_id in self._categories:
                    yield {
                        "image_id": id_,
                        "category_id": self._categories[class_id],
                        "bbox": box,
                        "score": score,
                    }


def checked_path(save_prefix: str, use_time: bool, suffix: str = "") -> Path:
    stamp = time.strftime("_%Y_%m_%d_%H_%M_%S") if use_time else ""
    path = Path(f"{save_prefix}{stamp}{suffix}.json").expanduser().absolute()
    try:
        check_replaceable(path)
    except OSError as error:
        raise RuntimeError(f"save_prefix must lead to a file that can be written: {error}") from error
    return path
