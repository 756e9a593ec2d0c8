"""What a protocol must provide, and the one registry of protocols. `gpu_map.protocol` has our own."""

from __future__ import annotations

import inspect
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, ClassVar, Mapping, NamedTuple

from .._compat.rules import upgraded_rules
from ..public import public
from .kind import KINDS, Kind

if TYPE_CHECKING:
    import numpy as np

    from ..device.matching.lvis_filter import ClassListKeys
    from ..device.ops.graph import Task
    from ..device.ops.tensor import Tensor
    from ..device.similarity.base import Similarity
    from ..device.tables import MatchInput, RankedDetections, Rows
    from ..records import Matches
    from .curves import Curves

# TIDE's line between a badly placed box and one on the background.
BACKGROUND_IOU = 0.1
UNLIMITED_AREA = 1e10  # COCO's end for a range that has none


class Statistic(NamedTuple):
    """One line of a summary: a mean over the classes."""

    key: str
    kind: str  # "AP" or "AR"
    iou: float | None  # None for the mean over all thresholds
    area: str
    max_dets: int | None  # the most detections that count in an image and class, for AR
    class_ids: tuple[int, ...] | None = None  # None for all


@public
@dataclass(frozen=True)
class Rules(ABC):
    """A protocol with its options, for one kind of detection. ``str`` puts them in words.

    Each option of the protocol is an attribute. ``protocol`` and ``iou_type`` are as in `evaluate`.

    Examples
    --------
    >>> import gpu_map
    >>> rules = gpu_map.evaluate([[[0, 0, 0, 90, 90]]], [[[0, 0.9, 0, 0, 90, 90]]], "voc07").rules
    >>> rules.protocol, rules.iou_thresholds
    ('voc07', (0.5,))
    """

    kind: Kind = field(default_factory=lambda: KINDS["bbox"].of())

    # The engine and the scoring go by what follows. No other code asks which protocol it has.
    least_union: ClassVar[float] = 0.0  # below it, the IoU is 0
    highest_threshold: ClassVar[float] = 1.0
    ignored_gts_are_reusable: ClassVar[bool] = False  # whether any number of detections may match a crowd
    ignored_overlap_is_ioa: ClassVar[bool] = False  # whether its overlap is divided by the detection's area
    overlap_takes_given_areas: ClassVar[bool] = False  # a file's w * h, in place of what the corners give
    ignored_gts_can_match: ClassVar[bool] = True  # if not, a detection on one is a false positive
    flag_marks_groups: ClassVar[bool] = False  # whether a flagged object is a group, with one TP among many
    last_gt_wins_ties: ClassVar[bool] = True  # among equal overlaps, in `coco.match`
    # The arguments of `update` that list classes for each image, in the order of `ClassLists`.
    class_list_names: ClassVar[tuple[str, ...]] = ()
    refusal_without_class_lists: ClassVar[str] = ""  # if there is none, even check_inputs=False needs them
    drops_unlisted_dets: ClassVar[bool] = False  # those of a class that their image neither holds nor lists
    limits_dets_per_image: ClassVar[bool] = False  # whether `det_limit` holds across classes
    drops_zero_areas: ClassVar[bool] = False
    coco_ignore_key: ClassVar[str] = "iscrowd"  # the field of COCO's JSON that makes an object ignored

    if TYPE_CHECKING:  # Each is a field in some protocols, and a constant or a property in others.

        @property
        def protocol(self) -> str: ...
        @property
        def iou_thresholds(self) -> tuple[float, ...]: ...
        @property
        def max_dets(self) -> tuple[int, ...]: ...
        @property
        def area_ranges(self) -> tuple[tuple[str, float, float], ...]: ...
        @property
        def pixel_offset(self) -> int: ...

    else:
        max_dets = ()  # ascending
        area_ranges = ()  # name, low, high
        pixel_offset = 0  # what is added to a box's sides

    @abstractmethod
    def match(self, match_input: MatchInput) -> Task[list[Matches]]:
        """The matcher, which pairs a chunk's detections with its ground truth on the device."""

    @abstractmethod
    def average_precision(self, curves: Curves) -> np.ndarray:
        """The integration: (L,) each curve's AP, or NaN where it is undefined."""

    @abstractmethod
    def __str__(self) -> str: ...

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded_rules(state))

    def exempt_dets(self, dets: RankedDetections, labels: Rows | None, lists: ClassListKeys) -> Tensor | None:
        """(D,) flags of the detections that are no false positives when unmatched, for rules with lists."""
        return None

    def options(self) -> dict[str, Any]:
        """What the protocol's function takes to give these rules, in values that JSON can hold."""
        return {name: getattr(self, name) for name in option_names(self.protocol)}

    def defaults_for_rescoring(self) -> dict[str, Any]:
        """What stays as it is under other rules, where those have an option of its name."""
        return {"pixel_offset": self.pixel_offset, **self.options()}

    def frequency_of(self, class_id: int) -> str | None:
        """Such as "rare", where the rules sort the classes by how often they occur."""
        return None

    def similarity(self) -> Similarity:
        """How the engine measures an overlap under these rules."""
        return self.kind.similarity(self)

    @property
    def iou_type(self) -> str:
        return self.kind.name

    @property
    def recall_grid(self) -> np.ndarray | None:
        """The recalls at which `average_precision` averages the envelope, if it does. Plots mark them."""
        return None

    @property
    def strict_threshold(self) -> bool:
        """Whether an overlap must exceed the threshold, not just reach it."""
        return False

    @property
    def scores_absent_classes(self) -> bool:
        """Whether a class with detections but no ground truth has AP 0, not NaN."""
        return False

    @property
    def ignores_crowd_or_difficult(self) -> bool:
        """Whether difficult boxes and crowds are left out of the recall."""
        return True

    @property
    def summary(self) -> tuple[Statistic, ...]:
        """The values to report besides the mAP."""
        return ()

    @property
    def needs_class_lists(self) -> bool:
        """Whether each image says which classes count in it."""
        return bool(self.class_list_names)

    @property
    def can_rematch(self) -> bool:
        """Whether the boxes that diagnostics keep are all that matching needs."""
        return (self.kind.is_box or self.kind.has_corners) and not self.drops_unlisted_dets

    @property
    def area_names(self) -> tuple[str, ...]:
        return tuple(name for name, _, _ in self.area_ranges) or ("all",)

    @property
    def det_limit(self) -> int | None:
        """The largest of ``max_dets``: how many detections of each image and class are matched."""
        return max(self.max_dets, default=None)

    @property
    def matching_thresholds(self) -> tuple[float, ...]:
        return tuple(min(iou, self.highest_threshold) for iou in self.iou_thresholds)

    def to_json(self) -> dict[str, Any]:
        """The saved form. A history's checksum depends on the order of its keys."""
        kind = {} if self.iou_type == "bbox" else {"iou_type": self.iou_type, **self.kind.options()}
        return json.loads(json.dumps({"protocol": self.protocol, **self.options(), **kind}, allow_nan=False))

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> Rules:
        """The reverse of `to_json`."""
        options = dict(saved)
        rules = make_rules(options.pop("protocol"), options)
        # No default may stand in for a lost option, and the order of the ranges is that of the columns.
        again = rules.to_json()
        if again != saved or list(again.get("area_ranges", ())) != list(saved.get("area_ranges", ())):
            raise ValueError("its rules are not those of any protocol")
        return rules

    def __reduce__(self) -> tuple[Any, ...]:
        return Rules.from_json, (self.to_json(),)


Rules.from_json.__module__ = Rules.__module__

# By name, a function that checks a user's options, which are its parameters, and returns rules for boxes.
PROTOCOLS: dict[str, Callable[..., Rules]] = {}
_ONLY_KINDS: dict[str, str] = {}


def register_protocol(name: str, make: Callable[..., Rules], iou_type: str | None = None) -> None:
    """``iou_type`` names the only kind that it takes, which users then need not give."""
    PROTOCOLS[name] = make
    if iou_type is not None:
        _ONLY_KINDS[name] = iou_type


def option_names(protocol: str) -> tuple[str, ...]:
    return tuple(inspect.signature(PROTOCOLS[protocol]).parameters)


def kind_named(iou_type: Any) -> type[Kind]:
    """None stands for boxes."""
    name = "bbox" if iou_type is None else iou_type
    if not isinstance(name, str) or name not in KINDS:
        raise ValueError(f"iou_type must be {', '.join(map(repr, KINDS))}, got {iou_type!r}")
    return KINDS[name]


def make_rules(protocol: Any, options: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Rules:
    """A protocol's rules for the kind ``options["iou_type"]``. An option of None is not given.

    ``options`` that neither the protocol nor the kind takes are refused, and such ``defaults`` left out.
    """
    if not isinstance(protocol, str) or protocol not in PROTOCOLS:
        raise ValueError(f"protocol must be {', '.join(map(repr, PROTOCOLS))} or None, got {protocol!r}")
    given = {name: value for name, value in options.items() if value is not None}
    kind = kind_named(given.pop("iou_type", _ONLY_KINDS.get(protocol)))
    if _ONLY_KINDS.get(protocol, kind.name) != kind.name:
        raise ValueError(
            f"protocol {protocol!r} is for iou_type {_ONLY_KINDS[protocol]!r}, not {kind.name!r}; "
            "give another protocol"
        )
    kind_options = {name: given.pop(name) for name in kind.option_names() if name in given}
    given = _with_own_threshold_name(protocol, given)
    names = option_names(protocol)
    for name in given:
        if name not in names:
            raise ValueError(_refusal(name, protocol, kind))
    usable = {
        name: value for name, value in {**(defaults or {}), **kind.protocol_defaults}.items() if name in names
    }
    return kind.of(**kind_options).applied_to(PROTOCOLS[protocol](**{**usable, **given}))


def changed_rules(old: Rules, protocol: Any, options: Mapping[str, Any]) -> Rules:
    """``old`` with another protocol or other options. What is None stays as it was."""
    protocol = old.protocol if protocol is None else protocol
    given = {name: value for name, value in options.items() if value is not None}
    if given.setdefault("iou_type", old.iou_type) == old.iou_type:
        given = {**old.kind.options(), **given}
    defaults = old.defaults_for_rescoring()
    usual = make_rules(protocol, given)
    if not usual.area_ranges and type(usual) is not type(old):  # COCO's sizes are no part of VOC's rules.
        defaults.pop("area_ranges", None)
    return make_rules(protocol, given, defaults)


def _with_own_threshold_name(protocol: str, given: dict[str, Any]) -> dict[str, Any]:
    """``iou_threshold`` serves every protocol, as one number or a list."""
    if "iou_threshold" not in given:
        return given
    given = dict(given)
    threshold = given.pop("iou_threshold")
    if "iou_thresholds" in option_names(protocol):
        return {**given, "iou_thresholds": threshold}
    if isinstance(threshold, (list, tuple)):
        if len(threshold) != 1:
            raise ValueError(f"protocol {protocol!r} takes one IoU threshold, got {len(threshold)}")
        (threshold,) = threshold
    return {**given, "iou_threshold": threshold}


def _refusal(option: str, protocol: str, kind: type[Kind]) -> str:
    owners = [name for name, other in KINDS.items() if option in other.option_names()]
    if owners:
        return f"{option} are for iou_type {owners[0]!r}, not {kind.name!r}"
    taken = ", ".join(option_names(protocol)) or "no options"
    return f"protocol {protocol!r} does not take {option}; it takes {taken}"
