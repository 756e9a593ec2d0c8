"""A GluonCV data set's masks or keypoints, read as those of a file are."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..readers.annotations import Request
from ..readers.formats import coco
from ..readers.joining import join
from ..readers.joining.options import ReadingOptions
from ..structures.rules import Rules


class Truth:
    """
    Attributes
    ----------
    dataset
        Without detections.
    class_ids, places
        By category id, and by image id.
    """

    def __init__(self, source: Any, rules: Rules) -> None:
        side = coco.read(source.coco.dataset, Request(True, rules=rules))
        self.dataset = join(
            side, coco.read([], Request(False, rules=rules)), ReadingOptions(), rules.kind
        ).dataset
        self.class_ids = {category: class_id for class_id, category in enumerate(side.known_classes or ())}
        self.places = {id_: place for place, id_ in enumerate(self.dataset.image_ids.tolist())}

    def image_indices_of(self, image_ids: list[Any], argument: str) -> np.ndarray:
        unknown = [id_ for id_ in image_ids if id_ not in self.places]
        if unknown:
            raise ValueError(f"{argument} must hold ids of the dataset's images, got {unknown[0]!r}")
        return np.array([self.places[id_] for id_ in image_ids], np.int64)
