"""Small pictures of the worst images, and where their boxes lie."""

from __future__ import annotations

import base64
import io
import warnings
from typing import Any

import numpy as np

from ..extras import require
from ..plots.picture import frame_of, pixels_of
from ..readers.pictures import picture_source

MOST_PICTURES = 400  # of about 10 kB each
_SIDE = 280


class Thumbnails:
    """Each picture is held once, however many classes and results show it."""

    def __init__(self, images: Any, size: Any) -> None:
        self._picture_of, self._size = None if images is None else picture_source(images), size
        self._places: dict[Any, int | None] = {}
        self._failures: list[str] = []
        self.pictures: list[dict[str, Any]] = []

    def place_of(self, image_id: Any, normalised: bool, allowed: int) -> int | None:
        """Where the picture stands in `pictures`, which take in a new one while fewer than ``allowed``."""
        if self._picture_of and image_id not in self._places and len(self.pictures) < allowed:
            try:
                pixels = pixels_of(self._picture_of(image_id))
            except (LookupError, OSError, ValueError) as error:
                self._places[image_id] = None
                self._failures.append(f"image {image_id!r}: {error}")
            else:
                size = self._size(image_id) if callable(self._size) else self._size
                self._places[image_id] = len(self.pictures)
                self.pictures.append({"frame": frame_of(pixels, size, normalised), "url": _jpeg_url(pixels)})
        return self._places.get(image_id)

    def warn_of_failures(self) -> None:
        if self._failures:
            warnings.warn(
                f"{len(self._failures):,} of {len(self._places):,} pictures could not be read, and show as "
                f"ids. The first is {self._failures[0]}",
                stacklevel=5,
            )


def _jpeg_url(pixels: np.ndarray) -> str:
    levels = (pixels * 255).round().astype(np.uint8)
    pillow = require("PIL.Image", "plot", "Thumbnails")
    picture = pillow.fromarray(levels[..., 0] if levels.shape[2:] == (1,) else levels).convert("RGB")
    picture.thumbnail((_SIDE, _SIDE))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=70)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode('ascii')}"
