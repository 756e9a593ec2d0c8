"""A folder with a text file for each image, and a line for each box. YOLO's are of this kind."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...arguments import shown
from ...progress import progress
from ..annotations import ARGUMENT_ORDER, Annotations, Image, Labels, Reader, Request
from ..fields import flag, is_heading, is_number, numbers, split
from ..names import names_in_folder
from ..text import files_by_image, is_folder, read_lines

MAX_FILE_BYTES = 64 * 2**20

# Where Ultralytics and CVAT put them.
_SUBFOLDERS = ("labels", "obj_train_data")


class _Line(NamedTuple):
    path: Path
    number: int
    name: str
    values: list[Any]

    @property
    def place(self) -> str:
        return f"{self.path}: line {self.number}"


def read(given: Any, request: Request) -> Annotations:
    root = Path(given)
    folder = next((root / name for name in _SUBFOLDERS if (root / name).is_dir()), root)
    files = {id_: path for id_, path in files_by_image(folder, ".txt").items() if id_.lower() != "classes"}
    if not files:
        inside = sorted(path.name for path in folder.iterdir() if path.is_dir())
        raise ValueError(
            f"{folder}: holds no .xml annotations, no comp4_det_test_<class>.txt files and no .txt file for "
            f"each image{f'. Is it one of the folders in it, {shown(inside)}?' if inside else ''}"
        )
    lines = [
        line
        for path in progress(list(files.values()), f"Reading {request.argument}")
        for line in _read_file(path, request.is_truth)
    ]
    values = numbers([line.values for line in lines], 5, lambda row: lines[row].place)  # (n, 5)
    if request.is_truth and not np.isin(values[:, 4], (0, 1)).all():
        line = lines[int(np.isin(values[:, 4], (0, 1)).argmin())]
        raise ValueError(
            f"{line.place}: has five numbers, and the last is not 0 or 1 for difficult. {ARGUMENT_ORDER}"
        )
    names = names_in_folder(root) or names_in_folder(folder)
    return Annotations(
        str(given),
        lambda row, field: lines[row].place,
        Labels.of([line.path.stem for line in lines]),
        Labels.of([line.name for line in lines]),
        values[:, :4] if request.is_truth else values,
        None,
        flags=values[:, 4] if request.is_truth else None,
        known_images=dict.fromkeys(files, Image()),
        known_classes=dict(enumerate(names))
        if names and all(line.name.isdecimal() for line in lines)
        else None,
        ids_are_file_names=True,
        pictures=_pictures_of(folder),
    )


def _read_file(path: Path, is_truth: bool) -> list[_Line]:
    lines: list[_Line] = []
    for number, text in read_lines(path, MAX_FILE_BYTES):
        fields = split(text)
        if not fields or text.startswith("#") or (not lines and is_heading(fields)):
            continue
        words = next((at for at in range(1, len(fields)) if is_number(fields[at])), len(fields))
        values: list[Any] = fields[words:]
        if is_truth and len(values) in (4, 5):
            values = [*values[:4], flag(values[4]) if values[4:] else 0]
        if len(values) != 5:
            expected = "a class, a box and perhaps difficult" if is_truth else "a class, a score and a box"
            hint = f" Ultralytics writes scores with save_conf=True. {ARGUMENT_ORDER}" * (len(values) == 4)
            raise ValueError(f"{path}: line {number}: expected {expected}, got {shown(text)}.{hint}")
        lines.append(_Line(path, number, " ".join(fields[:words]), values))
    return lines


def _pictures_of(folder: Path) -> Path:
    """Darknet keeps them beside the labels, and Ultralytics under "images" in place of "labels"."""
    parts = list(folder.absolute().parts)
    if "labels" in parts:
        parts[-1 - parts[::-1].index("labels")] = "images"
    return Path(*parts) if Path(*parts).is_dir() else folder


READER = Reader(is_folder, read, None)
