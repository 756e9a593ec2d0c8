"""Small pictures of the worst images, and where their boxes lie."""

from __future__ import annotations

import base64
import io
from typing import Any

import numpy as np

from ..exceptions import OutputWarning, warn
from ..extras import require
from ..plots.orientation import Orientations
from ..plots.picture import frame_of, pixels_of
from ..readers.pictures import picture_source, require_real_ids
from ..records import Records
from ..scoring.scorecard import origin_of

MOST_PICTURES = 400  # of about 10 kB each
_SIDE = 280


class Thumbnails:
    """Each picture is held once, however many classes and results show it."""

    def __init__(self, images: Any, size: Any) -> None:
        self._picture_of = None if images is None else picture_source(images)
        self._size = size
        self._indices: dict[tuple[Any, bool | None], int | None] = {}  # by `_key`
        self._failures: list[str] = []
        self._orientations = Orientations()
        self.pictures: list[dict[str, Any]] = []

    def check(self, records: Records) -> None:
        """Raise unless the pictures of these records can be found by their ids."""
        require_real_ids(self._picture_of, origin_of(records).ids_are_positions)

    def index_of(self, records: Records, image: int, normalised: bool, allowed: int) -> int | None:
        """Where the picture stands in `pictures`, which take in a new one while fewer than ``allowed``."""
        image_id = records.image_ids.item(image)
        from_files = origin_of(records).from_files
        is_new = self._key(image_id, from_files) not in self._indices
        if self._picture_of and is_new and len(self.pictures) < allowed:
            index = None
            try:
                picture = self._picture_of(image_id)
                size = self._size(image_id) if callable(self._size) else self._size
                gt_boxes = None
                if size is None and records.objects.boxes is not None:
                    gt_boxes = records.objects.boxes[records.objects.images == image]
                pixels = pixels_of(self._orientations.suited(picture, image_id, gt_boxes, from_files))
            except (LookupError, OSError, ValueError) as error:
                self._failures.append(f"image {image_id!r}: {error}")
            else:
                index = len(self.pictures)
                self.pictures.append({"frame": frame_of(pixels, size, normalised), "url": _jpeg_url(pixels)})
            self._indices[self._key(image_id, from_files)] = index
        return self._indices.get(self._key(image_id, from_files))

    def _key(self, image_id: Any, from_files: bool) -> tuple[Any, bool | None]:
        """A photo with an orientation may lie one way for a metric's boxes, and another for a file's."""
        return image_id, from_files if image_id in self._orientations.tagged else None

    def warn_of_failures(self) -> None:
        self._orientations.warn()
        if self._failures:
            warn(
                f"{len(self._failures):,} of {len(self._indices):,} pictures could not be read, and show as "
                f"ids. The first is {self._failures[0]}",
                OutputWarning,
            )


def _jpeg_url(pixels: np.ndarray) -> str:
    levels = (pixels * 255).round().astype(np.uint8)
    pillow = require("PIL.Image", "plot", "Thumbnails")
    picture = pillow.fromarray(levels[..., 0] if levels.shape[2:] == (1,) else levels).convert("RGB")
    picture.thumbnail((_SIDE, _SIDE))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=70)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode('ascii')}"
