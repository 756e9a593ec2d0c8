"""Pictures by image id."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Callable

from ..extras import require
from .ids import Index
from .text import shown

_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
_ORIENTATION = 274  # the EXIF tag


def picture_source(images: Any) -> Callable[[Any], Any]:
    """A function from an image id to its picture, given such a function or a folder.

    In a folder, a file's name is the id, or for an integer id ends in it: ``COCO_val2014_000000000042.jpg``.
    """
    if callable(images):
        return images
    if not isinstance(images, (str, os.PathLike)):
        raise TypeError(
            f"images must be a folder, or a function from image id to picture; got {type(images).__name__}"
        )
    # Listed, so that no id is ever made part of a path.
    paths = [
        path for path in Path(images).iterdir() if path.suffix.lower() in _SUFFIXES and path.name[0] != "."
    ]
    by_name = Index([path.stem for path in paths], file_names=True)
    by_number = Index([re.sub(r"(?s).*\D", "", path.stem) for path in paths])

    def find(image_id: Any) -> Path:
        place = by_name.find(image_id)
        place = by_number.find(image_id) if place is None and isinstance(image_id, int) else place
        if place is None:
            raise ValueError(f"{os.fspath(images)}: no one picture is named for image {shown(image_id)}")
        return paths[place]

    return find


def picture_size(picture: Any) -> tuple[int, int]:
    """Width and height, as the picture is shown. Of a file, only the header is read."""
    if not isinstance(picture, (str, os.PathLike)):
        return picture.shape[1::-1] if hasattr(picture, "shape") else picture.size
    pillow = require("PIL.Image", "yolo", "Reading the sizes of pictures")
    try:
        with pillow.open(picture) as opened:
            # For a PNG, the method of the same name would decode it all.
            is_turned = pillow.Image.getexif(opened).get(_ORIENTATION) in (5, 6, 7, 8)
            return opened.size[::-1] if is_turned else opened.size
    except (OSError, pillow.DecompressionBombError) as error:
        raise ValueError(f"{os.fspath(picture)}: cannot be read as a picture ({error})") from None
