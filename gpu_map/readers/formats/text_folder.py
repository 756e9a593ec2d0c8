"""A folder with a text file for each image, and a line for each box. YOLO's are of this kind."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...arguments import shown
from ...progress import progress
from ..annotations import ARGUMENT_ORDER, Annotations, IdColumn, Image, Reader, Request
from ..fields import flag, is_heading, is_number, numbers, split
from ..names import names_in_folder
from ..text import files_by_image, files_in, is_folder, read_lines, subfolder_hint

MAX_FILE_BYTES = 64 * 2**20

# Where Ultralytics and CVAT put them.
_SUBFOLDERS = ("labels", "obj_train_data")


class _Line(NamedTuple):
    path: Path
    number: int
    name: str
    values: list[Any]

    @property
    def location(self) -> str:
        return f"{self.path}: line {self.number}"


def read(given: Any, request: Request) -> Annotations:
    root = Path(given)
    folder = _labels_folder(root)
    files = {id_: path for id_, path in files_by_image(folder, ".txt").items() if id_.lower() != "classes"}
    if not files:
        raise ValueError(f"{folder}: holds no .txt file for each image.{subfolder_hint(folder)}")
    lines = [
        line
        for path in progress(list(files.values()), f"Reading {request.argument}")
        for line in _read_file(path, request.is_truth)
    ]
    values = numbers([line.values for line in lines], 5, lambda row: lines[row].location)  # (n, 5)
    if request.is_truth and not np.isin(values[:, 4], (0, 1)).all():
        line = lines[int(np.isin(values[:, 4], (0, 1)).argmin())]
        raise ValueError(
            f"{line.location}: has five numbers, and the last is not 0 or 1 for difficult. {ARGUMENT_ORDER}"
        )
    names = names_in_folder(root) or names_in_folder(folder)
    has_class_ids = all(line.name.isdecimal() for line in lines)
    return Annotations(
        str(given),
        lambda row, field: lines[row].location,
        IdColumn.of([line.path.stem for line in lines]),
        IdColumn.of([line.name for line in lines]),
        values[:, :4] if request.is_truth else values,
        None,
        crowd_or_difficult=values[:, 4] if request.is_truth else None,
        known_images=dict.fromkeys(files, Image()),
        known_classes=dict(enumerate(names)) if names and has_class_ids else None,
        ids_are_file_names=True,
        pictures=_pictures_of(folder),
    )


def _labels_folder(root: Path) -> Path:
    return next((root / name for name in _SUBFOLDERS if (root / name).is_dir()), root)


def _is_text_folder(given: Any) -> bool:
    if not is_folder(given):
        return False
    folder = _labels_folder(Path(given))
    return folder != Path(given) or bool(files_in(folder, ".txt"))


def _read_file(path: Path, is_truth: bool) -> list[_Line]:
    lines: list[_Line] = []
    for number, text in read_lines(path, MAX_FILE_BYTES):
        fields = split(text)
        if not fields or text.startswith("#") or (not lines and is_heading(fields)):
            continue
        # A class name may have several words.
        num_words = next((index for index in range(1, len(fields)) if is_number(fields[index])), len(fields))
        values: list[Any] = fields[num_words:]
        if is_truth and len(values) in (4, 5):
            values = [*values[:4], flag(values[4]) if values[4:] else 0]
        if len(values) != 5:
            expected = "a class, a box and perhaps difficult" if is_truth else "a class, a score and a box"
            hint = (
                f" Ultralytics writes scores with save_conf=True. {ARGUMENT_ORDER}"
                if len(values) == 4
                else ""
            )
            raise ValueError(f"{path}: line {number}: expected {expected}, got {shown(text)}.{hint}")
        lines.append(_Line(path, number, " ".join(fields[:num_words]), values))
    return lines


def _pictures_of(folder: Path) -> Path:
    """Darknet keeps them beside the labels, and Ultralytics under "images" instead of "labels"."""
    parts = list(folder.absolute().parts)
    if "labels" in parts:
        last = max(index for index, part in enumerate(parts) if part == "labels")
        parts[last] = "images"
    return Path(*parts) if Path(*parts).is_dir() else folder


READER = Reader(
    "a folder with a .txt file for each image, such as YOLO's", _is_text_folder, read, is_generic=True
)
