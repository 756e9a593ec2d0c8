"""The annotations of a GluonCV data set, read as those of a COCO file are."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Sequence

import numpy as np

from ..readers.annotations import Request
from ..readers.formats import coco
from ..readers.joining import join
from ..readers.joining.options import ReadingOptions
from ..structures.rules import Rules


class DatasetGroundTruth:
    """As in pycocotools, annotations of an image or a category that is not listed are left out.

    Attributes
    ----------
    dataset
        Without detections. Its images are by ascending id.
    class_ids
        By COCO's category id.
    images
        Each image's entry in the JSON.
    """

    def __init__(self, source: Any, rules: Rules, keeps_class_ids: bool = False) -> None:
        """With ``keeps_class_ids``, classes are numbered as ``source`` has them, and not by category id."""
        content = source.coco.dataset
        entries = {image["id"]: image for image in content["images"]}
        if keeps_class_ids:
            categories = [{"id": category} for category in source.contiguous_id_to_json.values()]
        else:
            categories = content["categories"]
        category_ids = {category["id"] for category in categories}
        annotations = [
            annotation
            for annotation in content.get("annotations", ())
            if annotation["image_id"] in entries and annotation["category_id"] in category_ids
        ]
        document = {"images": content["images"], "categories": categories, "annotations": annotations}
        gts, no_dets = (
            coco.read(document, Request(True, rules=rules)),
            coco.read([], Request(False, rules=rules)),
        )
        as_pycocotools = ReadingOptions(ignore_as="object")
        self.dataset = join(gts, no_dets, as_pycocotools, rules.kind).dataset
        self.class_ids = {category: class_id for class_id, category in enumerate(gts.known_classes or ())}
        if keeps_class_ids:
            self._renumber(source)
        self._indices = {image_id: index for index, image_id in enumerate(self.dataset.image_ids.tolist())}
        self.images = [entries[image_id] for image_id in self._indices]

    def __len__(self) -> int:
        return len(self._indices)

    def image_indices_of(self, image_ids: Sequence[Any], argument: str = "image_ids") -> np.ndarray:
        unknown = [image_id for image_id in image_ids if image_id not in self._indices]
        if unknown:
            raise ValueError(f"{argument} must be ids of the dataset's images, got {unknown[0]!r}")
        return np.array([self._indices[image_id] for image_id in image_ids], np.int64)

    def _renumber(self, source: Any) -> None:
        own_ids = {category: class_id for class_id, category in source.contiguous_id_to_json.items()}
        new_ids = np.array([own_ids[category] for category in self.class_ids], np.int64)
        gts = replace(self.dataset.gts, classes=new_ids[self.dataset.gts.classes])
        self.dataset = self.dataset._replace(class_names=tuple(source.classes), gts=gts)
        self.class_ids = own_ids
