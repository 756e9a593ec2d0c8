"""PASCAL VOC's files: a folder of XML annotations, and a folder with a results file for each class."""

from __future__ import annotations

import os
import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from ..progress import progress
from ..protocol import MAX_CLASS_ID
from ..records import id_array
from .annotation import AnnotatedObject, read_objects
from .dataset import ARGUMENT_ORDER, BoxTable, Dataset, Reader
from .ids import ImageSet, Index, chosen_images, narrowed
from .text import read_lines, shown

# comp4_det_test_<class>, with any competition, set or salt: comp3_1f0c_det_val_<class>.
_RESULTS_NAME = re.compile(r"(?:.*?[_-])??det_[^_]+_(.+)", re.IGNORECASE)
_RESULTS_EXAMPLE = "comp4_det_test_<class>.txt"
_LINE = "image score xmin ymin xmax ymax"


def read(
    truth: Any, results: Any, image_set: ImageSet | None = None, class_names: tuple[str, ...] | None = None
) -> Dataset:
    """An image's id is its annotation's file name. Classes are sorted by name, unless they are given."""
    truth, results = Path(truth), Path(results)
    annotations, results_files = _annotation_files(truth), _results_files(results)
    image_ids, paths = list(annotations), list(annotations.values())
    images = Index(image_ids, file_names=True)
    chosen = chosen_images(image_set, images)
    objects = _read_annotations(paths, chosen, skip_others=class_names is not None)
    if class_names is None:
        class_names = _names_in(objects, truth)
    object_rows = _object_rows(objects, paths, class_names)
    detections = _detection_rows(results_files, images, class_names)
    detected = set(np.unique(detections.values[:, 0]).tolist())
    missing = [name for class_id, name in enumerate(class_names) if class_id not in detected]
    if missing:
        warnings.warn(
            f"{results} has no detections of {shown(missing)}: the results file is missing or empty.",
            stacklevel=3,
        )
    return narrowed(Dataset(class_names, id_array(image_ids), object_rows, detections), chosen)


def _is_folder(given: Any) -> bool:
    return isinstance(given, (str, os.PathLike)) and Path(given).is_dir()


READER = Reader("VOC takes two folders (annotations, results)", _is_folder, read, "voc", {})


def _files_in(folder: Path, suffix: str) -> list[Path]:
    """Without hidden files, such as the ``._`` twins that macOS leaves."""
    paths = [path for path in folder.iterdir() if path.suffix.lower() == suffix]
    return sorted((path for path in paths if not path.name.startswith(".")), key=lambda path: path.stem)


def _annotation_files(folder: Path) -> dict[str, Path]:
    """By ascending image id."""
    if (folder / "Annotations").is_dir():
        folder /= "Annotations"
    files: dict[str, Path] = {}
    for path in _files_in(folder, ".xml"):
        if files.setdefault(path.stem, path) != path:
            raise ValueError(f"{path}: is the same image as {files[path.stem].name}; keep one of them")
    if not files:
        swapped = any(_RESULTS_NAME.fullmatch(path.stem) for path in _files_in(folder, ".txt"))
        hint = f", but results. {ARGUMENT_ORDER}" if swapped else ""
        raise ValueError(f"{folder}: holds no .xml annotations{hint}")
    return files


def _results_files(folder: Path) -> list[tuple[str, Path]]:
    """Each file with the class in its name."""
    named = [(_RESULTS_NAME.fullmatch(path.stem), path) for path in _files_in(folder, ".txt")]
    files = [(name[1], path) for name, path in named if name]
    if not files:
        hint = f", but annotations. {ARGUMENT_ORDER}" if _files_in(folder, ".xml") else ""
        raise ValueError(f"{folder}: holds no {_RESULTS_EXAMPLE} files{hint}")
    return sorted(files, key=lambda file: file[0].casefold())


def _read_annotations(
    paths: Sequence[Path], chosen: np.ndarray, skip_others: bool
) -> list[list[AnnotatedObject]]:
    """Images outside the set lend their class names, so that all shards of a folder can be merged."""
    objects: list[list[AnnotatedObject]] = [[] for _ in paths]
    for image in progress(np.flatnonzero(chosen | (not skip_others)).tolist(), "Reading annotations"):
        try:
            objects[image] = read_objects(paths[image])
        except (OSError, ValueError):
            if chosen[image]:
                raise
    return objects


def _names_in(objects: list[list[AnnotatedObject]], folder: Path) -> tuple[str, ...]:
    names = sorted({found.name for image in objects for found in image})
    if len(names) > MAX_CLASS_ID + 1:
        raise ValueError(f"{folder}: has {len(names):,} classes, and the limit is {MAX_CLASS_ID + 1:,}")
    spellings = Counter(name.casefold() for name in names)
    alike = [name for name in names if spellings[name.casefold()] > 1]
    if alike:
        warnings.warn(
            f"{folder} has class names that differ only in case, and are scored apart: {shown(alike)}. "
            "To join them, list the classes (class_names, --classes).",
            stacklevel=4,
        )
    return tuple(names)


def _object_rows(
    objects: list[list[AnnotatedObject]], paths: Sequence[Path], class_names: tuple[str, ...]
) -> BoxTable:
    classes, images, rows = Index(class_names), [], []
    for image, found in enumerate(objects):
        for name, corners, difficult, line in found:
            class_id = classes.find(name)
            if class_id is None:
                raise ValueError(f"{paths[image]}: line {line}: {shown(name)} is not among the classes given")
            images.append(image)
            rows.append((class_id, *corners, difficult))
    values = np.array(rows, np.float64).reshape(-1, 6)  # (G, 6)
    areas = _areas(values[:, 1:5])
    return BoxTable(np.array(images, np.int64), np.column_stack([values, areas, areas]))


def _detection_rows(files: list[tuple[str, Path]], images: Index, class_names: tuple[str, ...]) -> BoxTable:
    classes = Index(class_names)
    file_of: dict[int, Path] = {}
    parts = [BoxTable(np.empty(0, np.int64), np.empty((0, 7)))]
    for name, path in progress(files, "Reading detections"):
        class_id = classes.find(name)
        positions, values = _read_results(path, images)
        if class_id is None and not len(values):
            continue
        if class_id is None:
            raise ValueError(
                f"{path}: class {shown(name)} is not among the ground truth's {shown(class_names)}. "
                "If it is a class without objects, list the classes (class_names, --classes)."
            )
        if file_of.setdefault(class_id, path) != path:
            raise ValueError(f"{path}: is for the same class as {file_of[class_id].name}; keep one of them")
        ids = np.full(len(values), class_id)
        parts.append(BoxTable(positions, np.column_stack([ids, values, _areas(values[:, 1:])])))
    return BoxTable(*map(np.concatenate, zip(*parts)))


def _read_results(path: Path, images: Index) -> BoxTable:
    """One class's rows of score and corners."""
    positions, rows = [], []
    for number, line in read_lines(path):
        image, *fields = line.rsplit(None, 5)  # from the right, since an id may hold spaces
        position = images.find(image)
        if position is None and line.startswith("#"):
            continue
        try:
            score, x1, y1, x2, y2 = map(float, fields)
        except ValueError:
            hint = " Use spaces between fields and a point in decimals." if "," in line else ""
            raise ValueError(f"{path}: line {number}: expected {_LINE!r}, got {shown(line)}.{hint}") from None
        if position is None:
            hint = f", or the line has more than {_LINE!r}" if len(image.split()) > 1 else ""
            raise ValueError(f"{path}: line {number}: image {shown(image)} is not in the ground truth{hint}")
        positions.append(position)
        rows.append((score, x1, y1, x2, y2))
    return BoxTable(np.array(positions, np.int64), np.array(rows, np.float64).reshape(-1, 5))


def _areas(corners: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
