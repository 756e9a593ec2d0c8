"""What a kind of detection must provide, and the one registry of kinds. `gpu_map.kinds` has our own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Mapping, NamedTuple, Sequence

import numpy as np

from .rotated import ANGLE_FORMATS

if TYPE_CHECKING:
    from ..device.evaluator import Evaluator
    from ..device.intake.inputs import Batch
    from ..device.similarity.base import Similarity
    from ..readers.annotations import Annotations
    from ..readers.formats.coco_entries import Entries
    from ..readers.joining.images import Images
    from ..readers.joining.options import ReadingOptions
    from .dataset import Dataset, PaddedRows
    from .rules import Rules


class Words(NamedTuple):
    """What messages, plots and pages call a kind's things."""

    overlap: str  # such as "OKS"
    noun: str  # such as "pose"
    plural: str
    empty: str = "no area"  # what an object has that nothing can match


@dataclass(frozen=True)
class Kind(ABC):
    """What a detection is: a box, a mask, a pose. A subclass's fields are its options, which are saved."""

    name: ClassVar[str]  # what users pass as ``iou_type``
    words: ClassVar[Words]
    # Whether an upright box is the whole geometry. Then diagnostics keep all that matching needs, and
    # input checks may try other box formats.
    is_box: ClassVar[bool] = False
    # Whether four points, (n, 4, 2), are. Then they are scaled like boxes, kept by diagnostics, and drawn.
    has_corners: ClassVar[bool] = False
    # The keywords of ``update`` that bring the labels' and the predictions' geometry, if their rows do not.
    geometry_arguments: ClassVar[tuple[str, ...]] = ()
    default_protocol: ClassVar[str | None] = None  # None leaves it to the ground truth's format
    protocol_defaults: ClassVar[Mapping[str, Any]] = {}  # for the options of any protocol that has them
    is_tied_to_image: ClassVar[bool] = False  # whether its geometry cannot be moved to another image
    is_in_most_images: ClassVar[bool] = True  # whether many images without detections are suspect
    overlap_uses_area: ClassVar[bool] = False  # whether an object's stored area enters the overlap
    gts_need_boxes: ClassVar[bool] = True  # in files; otherwise they may follow from the geometry

    @classmethod
    def option_names(cls) -> tuple[str, ...]:
        return tuple(field.name for field in fields(cls))

    @classmethod
    def of(cls, **options: Any) -> Kind:
        """From a user's options, which a kind that has any checks here."""
        return cls(**options)

    def options(self) -> dict[str, Any]:
        """What `of` takes to give this kind, in values that JSON can hold."""
        return {name: getattr(self, name) for name in self.option_names()}

    def applied_to(self, rules: Rules) -> Rules:
        """A protocol's rules for this kind; a ValueError if the two do not go together."""
        return replace(rules, kind=self)

    @property
    def extra_bytes(self) -> int:
        """The working memory of a row or a pair, beyond that of a box."""
        return 0

    @abstractmethod
    def similarity(self, rules: Rules) -> Similarity:
        """How the engine measures its overlap."""

    def box_width(self, box_format: str | None) -> int:
        """How many numbers of a row are its box; a ValueError for a format that this kind does not take."""
        if box_format in ANGLE_FORMATS:
            raise ValueError(f"box_format {box_format!r} is for iou_type 'rotated', not {self.name!r}")
        return 4

    def require_row_width(  # noqa: B027 (most kinds have nothing to add)
        self, name: str, is_ground_truth: bool, width: int, box_format: str | None
    ) -> None:
        """Raise if an array's number of columns shows that it is in another format."""

    @abstractmethod
    def batch(self, labels: Any, preds: Any, geometry: Sequence[Any], evaluator: Evaluator) -> Batch:
        """From one device's arguments of ``update``. ``geometry`` follows `geometry_arguments`."""

    @abstractmethod
    def batch_of_dataset(self, dataset: Dataset, rows: PaddedRows, evaluator: Evaluator) -> Batch:
        """From some images of a data set on the host."""

    def read_coco(self, entries: Entries, is_ground_truth: bool) -> Any:
        """Each row's geometry, from the entries of COCO's JSON; None if the box is all."""
        return None

    def require_geometry(self, gts: Annotations, dets: Annotations, options: ReadingOptions) -> None:
        """Raise unless both sides hold this kind, and the options apply to it."""
        if self.is_box:
            return
        for side in (gts, dets):
            if side.geometry is None:
                raise ValueError(
                    f"{side.source}: holds only boxes, and iou_type {self.name!r} needs {self.words.plural}"
                )
        if options.scale or options.detection_size:
            raise ValueError(
                f"scale and detection_size are for boxes, and do nothing for iou_type {self.name!r}"
            )

    def completed(
        self, gts: Annotations, dets: Annotations, images: Images
    ) -> tuple[Annotations, Annotations]:
        """Both sides with their geometry checked against the images, and with boxes where they had none."""
        return gts, dets

    def object_areas(
        self, gts: Annotations, box_areas: np.ndarray, area_from_box: float | None
    ) -> np.ndarray:
        """(G,) each object's stored area, or else its box's."""
        if area_from_box is not None:
            raise ValueError(f"area_from_box is for iou_type 'keypoints', not {self.name!r}")
        return box_areas if gts.areas is None else np.where(np.isnan(gts.areas), box_areas, gts.areas)


KINDS: dict[str, type[Kind]] = {}


def register_kind(kind: type[Kind]) -> None:
    KINDS[kind.name] = kind
