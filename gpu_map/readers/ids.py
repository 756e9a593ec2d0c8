"""Ids that one file defines and another refers to, and the lists that choose among images."""

from __future__ import annotations

import os
import re
import unicodedata
import warnings
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Iterable, Sequence, Union

import numpy as np

from .dataset import Dataset
from .text import read_lines, shown

ImageSet = Union[str, os.PathLike, Iterable[Union[int, str]]]

_PICTURE = re.compile(r"\.(jpe?g|png|bmp|tiff?|webp|xml)$", re.IGNORECASE)
# The devkit's lists for one class say whether the image shows it. All their images count.
_CLASS_FLAG = re.compile(r"\s(-1|0|1)$")


class Index:
    """Finds an id's position, also where it is spelt another way that fits no other id.

    ``file_names`` says that the ids are the names of pictures, without folder and extension.

    >>> index = Index(["000042", "cat"], file_names=True)
    >>> index.find("000042"), index.find(42), index.find("images/Cat.jpg"), index.find("dog")
    (0, 0, 1, None)
    """

    def __init__(self, ids: Sequence[int | str], file_names: bool = False) -> None:
        self._ids, self._file_names = ids, file_names
        self._exact: dict[Any, int | None] = {id_: position for position, id_ in enumerate(ids)}

    def __len__(self) -> int:
        return len(self._ids)

    def find(self, id_: Any) -> int | None:
        if isinstance(id_, bool) or not isinstance(id_, (str, int, Real)):
            return None
        if id_ not in self._exact:
            spelling = _plain(id_)
            if self._file_names and spelling not in self._by_spelling and _PICTURE.search(spelling):
                spelling = _plain(_PICTURE.sub("", re.split(r"[/\\]", spelling)[-1]))
            self._exact[id_] = self._by_spelling.get(spelling)
        return self._exact[id_]

    @cached_property
    def _by_spelling(self) -> dict[str, int | None]:
        positions: dict[str, int | None] = {}
        for position, spelling in enumerate(map(_plain, self._ids)):
            positions[spelling] = None if spelling in positions else position
        return positions


def _plain(id_: Any) -> str:
    """An id without its case, outer spaces, leading zeros or ``.0``."""
    text = unicodedata.normalize("NFC", str(id_).strip()).casefold()
    whole = re.fullmatch(r"(\d+)(\.0+)?", text)
    return (whole[1].lstrip("0") or "0") if whole else text


def chosen_images(image_set: ImageSet | None, index: Index) -> np.ndarray:
    """The (I,) mask of the images in a file with an id on each line, or in a list. None chooses all."""
    if image_set is None:
        return np.ones(len(index), bool)
    if isinstance(image_set, (str, os.PathLike)):
        source = os.fspath(image_set)
        entries: list[tuple[str, Any]] = [(f"line {n}", line) for n, line in read_lines(Path(image_set))]
    elif isinstance(image_set, Iterable):
        source, entries = "image_set", [(f"item {n}", id_) for n, id_ in enumerate(image_set)]
    else:
        raise TypeError(f"image_set must be a path or a list of image ids, got {type(image_set).__name__}")
    chosen = np.zeros(len(index), bool)
    for place, entry in entries:
        position = index.find(entry)
        if position is None and isinstance(entry, str):
            if entry.startswith("#"):
                continue
            position = index.find(_CLASS_FLAG.sub("", entry))
        if position is None:
            raise ValueError(f"{source}: {place}: image {shown(entry)} is not in the ground truth")
        chosen[position] = True
    if not chosen.any():
        raise ValueError(f"{source}: lists no images")
    return chosen


def narrowed(dataset: Dataset, chosen: np.ndarray) -> Dataset:
    """The chosen images alone, with a warning if that leaves detections out."""
    if chosen.all():
        return dataset
    outside = dataset.detections.images[~chosen[dataset.detections.images]]
    if len(outside):
        warnings.warn(
            f"{len(outside):,} detections are on images outside the image set, and are left out "
            f"(the first is on {shown(dataset.image_ids.item(outside[0]))}).",
            stacklevel=4,
        )
    return dataset.of_images(chosen)
