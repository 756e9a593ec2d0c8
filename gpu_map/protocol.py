"""The rules of an evaluation, as frozen values."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Callable, ClassVar, Iterable, Mapping, NamedTuple

import numpy as np

MAX_CLASS_ID = 65_535
# For the ground truth, whose areas must fit in float64.
MAX_COORDINATE = 1e150

# Spelt as the reference tools spell them: other spellings differ in the last bit.
VOC07_RECALL_GRID = np.arange(0, 1.1, 0.1)
COCO_RECALL_GRID = np.linspace(0, 1, 101)
COCO_IOU_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
COCO_MAX_DETS = (1, 10, 100)
COCO_AREA_RANGES = {
    "all": (0.0, 1e10),
    "small": (0.0, 32.0**2),
    "medium": (32.0**2, 96.0**2),
    "large": (96.0**2, 1e10),
}
_SIZE_SUFFIXES = {"small": "s", "medium": "m", "large": "l"}

# TIDE's line between a badly placed box and one on the background.
BACKGROUND_IOU = 0.1


class Statistic(NamedTuple):
    """One line of a summary: a mean over the classes."""

    key: str
    kind: str  # "AP" or "AR"
    iou: float | None  # None for the mean over all thresholds
    area: str
    cap: int


class Rules:
    """What a protocol tells the engine and the scoring. No other code asks which protocol it has."""

    similarity = "boxes"  # a key in `device.similarity`
    matcher: ClassVar[str]  # a key in `device.matchers`
    has_crowds = False  # whether a flagged object is a crowd, and not just difficult
    least_union = 0.0  # below it, the IoU is 0
    highest_threshold = 1.0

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

    @property
    def recall_grid(self) -> np.ndarray | None:
        """The recalls at which precision is averaged; None for the area under the whole envelope."""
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
    def ignores_flagged(self) -> bool:
        """Whether difficult boxes and crowds are left out of the recall."""
        return True

    @property
    def summary(self) -> tuple[Statistic, ...]:
        """The figures to report besides the mAP."""
        return ()

    @property
    def area_names(self) -> tuple[str, ...]:
        return tuple(name for name, _, _ in self.area_ranges) or ("all",)

    @property
    def cap(self) -> int | None:
        """How many detections of each image and class take part."""
        return max(self.max_dets, default=None)

    @property
    def matching_thresholds(self) -> tuple[float, ...]:
        return tuple(min(iou, self.highest_threshold) for iou in self.iou_thresholds)


@dataclass(frozen=True)
class VOCRules(Rules):
    """PASCAL VOC: one IoU threshold, no second choice, difficult boxes ignored."""

    iou_threshold: float
    convention: str
    pixel_offset: int
    use_difficult: bool
    eleven_point: bool

    matcher = "voc"
    least_union = 1e-12
    area_ranges = max_dets = ()

    @property
    def protocol(self) -> str:
        return "voc07" if self.eleven_point else "voc"

    @property
    def iou_thresholds(self) -> tuple[float, ...]:
        return (self.iou_threshold,)

    @property
    def recall_grid(self) -> np.ndarray | None:
        return VOC07_RECALL_GRID if self.eleven_point else None

    @property
    def strict_threshold(self) -> bool:
        return self.convention == "ssd"

    @property
    def scores_absent_classes(self) -> bool:
        return self.convention == "ssd"

    @property
    def ignores_flagged(self) -> bool:
        return not self.use_difficult

    def __str__(self) -> str:
        parts = [
            "VOC07 11-point" if self.eleven_point else "VOC all-point",
            f"convention {self.convention}",
            f"IoU {'>' if self.strict_threshold else '>='} {self.iou_threshold:g}",
            f"pixel offset {self.pixel_offset}",
            f"difficult {'counted' if self.use_difficult else 'ignored'}",
        ]
        return ", ".join(parts)


@dataclass(frozen=True)
class COCORules(Rules):
    """COCO: greedy matching for each IoU threshold and area range, with crowds and caps."""

    iou_thresholds: tuple[float, ...]
    max_dets: tuple[int, ...]  # ascending
    area_ranges: tuple[tuple[str, float, float], ...]  # name, low, high; "all" comes first

    protocol = "coco"
    matcher = "coco"
    has_crowds = True
    highest_threshold = 1 - 1e-10
    pixel_offset = 0

    @property
    def recall_grid(self) -> np.ndarray | None:
        return COCO_RECALL_GRID

    @property
    def summary(self) -> tuple[Statistic, ...]:
        """In pycocotools' order: twelve figures under the default rules."""
        largest = self.max_dets[-1]
        sizes = [(name, _SIZE_SUFFIXES.get(name, f"_{name}")) for name in self.area_names[1:]]
        return (
            Statistic("AP", "AP", None, "all", largest),
            Statistic("AP50", "AP", 0.5, "all", largest),
            Statistic("AP75", "AP", 0.75, "all", largest),
            *(Statistic(f"AP{suffix}", "AP", None, name, largest) for name, suffix in sizes),
            *(Statistic(f"AR{cap}", "AR", None, "all", cap) for cap in self.max_dets),
            *(Statistic(f"AR{suffix}", "AR", None, name, largest) for name, suffix in sizes),
        )

    def __str__(self) -> str:
        usual = self.iou_thresholds == COCO_IOU_THRESHOLDS
        thresholds = "0.50:0.95" if usual else "/".join(f"{iou:g}" for iou in self.iou_thresholds)
        return f"COCO 101-point, IoU {thresholds}, at most {self.max_dets[-1]} detections per image and class"


def voc_rules(
    iou_threshold: float = 0.5,
    convention: str = "voc",
    pixel_offset: int | None = None,
    use_difficult: bool = False,
    eleven_point: bool = False,
    *,
    threshold_name: str = "iou_threshold",
) -> VOCRules:
    """Check a user's options and return their rules. ``threshold_name`` is the name the user typed."""
    if convention not in ("ssd", "voc"):
        raise ValueError(f"convention must be 'ssd' or 'voc', got {convention!r}")
    if pixel_offset is None:
        pixel_offset = 1 if convention == "voc" else 0
    if pixel_offset not in (0, 1):
        raise ValueError(f"pixel_offset must be 0, 1 or None, got {pixel_offset!r}")
    if use_difficult not in (True, False):
        raise TypeError(f"use_difficult must be True or False, got {use_difficult!r}")
    threshold = _iou_threshold(iou_threshold, threshold_name)
    return VOCRules(threshold, convention, int(pixel_offset), bool(use_difficult), bool(eleven_point))


def coco_rules(
    iou_thresholds: Iterable[float] | float | None = None,
    max_dets: Iterable[int] | int | None = None,
    area_ranges: Mapping[str, tuple[float, float]] | None = None,
) -> COCORules:
    """Check a user's options and return their rules. None stands for COCO's default."""
    thresholds = COCO_IOU_THRESHOLDS if iou_thresholds is None else iou_thresholds
    caps = COCO_MAX_DETS if max_dets is None else max_dets
    ranges = COCO_AREA_RANGES if area_ranges is None else area_ranges
    if not isinstance(ranges, Mapping):
        raise TypeError(f"area_ranges must map names to (low, high), got {ranges!r}")
    ranges = {"all": COCO_AREA_RANGES["all"], **ranges}
    return COCORules(
        tuple(_iou_threshold(iou, "iou_thresholds") for iou in _distinct(thresholds, "iou_thresholds")),
        tuple(sorted(whole_number(cap, "max_dets", least=1) for cap in _distinct(caps, "max_dets"))),
        tuple(_area_range(name, bounds) for name, bounds in ranges.items()),
    )


class Protocol(NamedTuple):
    """How to make a protocol's rules from a user's options, and the names of those."""

    make: Callable[..., Rules]
    options: tuple[str, ...]


_VOC_OPTIONS = ("iou_threshold", "convention", "pixel_offset", "use_difficult")
PROTOCOLS = {
    "voc": Protocol(voc_rules, _VOC_OPTIONS),
    "voc07": Protocol(partial(voc_rules, eleven_point=True), _VOC_OPTIONS),
    "coco": Protocol(coco_rules, ("iou_thresholds", "max_dets", "area_ranges")),
}


def rules_from_options(name: Any, options: Mapping[str, Any], defaults: Mapping[str, Any]) -> Rules:
    """A protocol's rules. An option of None is not given, and a default may be for another protocol."""
    if not isinstance(name, str) or name not in PROTOCOLS:
        raise ValueError(f"protocol must be {', '.join(map(repr, PROTOCOLS))} or None, got {name!r}")
    protocol, given = PROTOCOLS[name], {key: value for key, value in options.items() if value is not None}
    if "iou" in given:  # the command's flag, for whichever the protocol has
        ious, takes_several = given.pop("iou"), "iou_thresholds" in protocol.options
        if len(ious) > 1 and not takes_several:
            raise ValueError(f"protocol {name!r} takes one IoU threshold, got {len(ious)}")
        given.update({"iou_thresholds": ious} if takes_several else {"iou_threshold": ious[0]})
    foreign = [key for key in given if key not in protocol.options]
    if foreign:
        hint = "".join(f" (it has {key}s)" for key in foreign if f"{key}s" in protocol.options)
        raise ValueError(f"protocol {name!r} does not take {', '.join(foreign)}{hint}")
    return protocol.make(**{**{key: defaults[key] for key in protocol.options if key in defaults}, **given})


def checked_memory_mb(memory_mb: Any) -> float:
    if not 0 < real_number(memory_mb, "memory_mb") < float("inf"):
        raise ValueError(f"memory_mb must be positive and finite, got {memory_mb}")
    return float(memory_mb)


def checked_class_names(names: Any) -> tuple[str, ...] | None:
    """Return the names as a tuple, or raise if they cannot label classes."""
    if names is None:
        return None
    if not isinstance(names, (list, tuple)):
        raise TypeError(f"class_names must be a list or tuple of strings, got {type(names).__name__}")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"class_names must all be strings, got {name!r}")
    if len(names) > MAX_CLASS_ID + 1:
        raise ValueError(f"class_names can hold at most {MAX_CLASS_ID + 1:,} names, got {len(names):,}")
    _refuse_repeats(names, "class_names")
    return tuple(map(str, names))


def whole_number(value: Any, argument: str, least: int | None) -> int:
    """Return ``value`` as an int, or raise if it is no integer or lies below ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{argument} must be an integer, got {value!r}")
    if least is not None and int(value) < least:
        raise ValueError(f"{argument} must be at least {least}, got {value}")
    return int(value)


def real_number(value: Any, argument: str) -> float:
    """Return ``value`` as a float, or raise if it is no number."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{argument} must be a number, got {value!r}")
    return float(value)


def _iou_threshold(value: Any, argument: str) -> float:
    if not 0 < real_number(value, argument) <= 1:
        raise ValueError(f"{argument} must lie in (0, 1], got {value}")
    return float(value)


def _area_range(name: Any, bounds: Any) -> tuple[str, float, float]:
    if not isinstance(name, str):
        raise TypeError(f"area_ranges must have strings as names, got {name!r}")
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        raise TypeError(f"area_ranges[{name!r}] must be two numbers (low, high), got {bounds!r}") from None
    if not 0 <= low <= high:
        raise ValueError(f"area_ranges[{name!r}] must have 0 <= low <= high, got {bounds!r}")
    return name, low, high


def _distinct(values: Any, argument: str) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not listed:
        raise ValueError(f"{argument} must not be empty")
    _refuse_repeats(listed, argument)
    return listed


def _refuse_repeats(values: Iterable[Any], argument: str) -> None:
    repeated = [value for value, count in Counter(values).items() if count > 1]
    if repeated:
        raise ValueError(f"{argument} must not repeat, got {repeated[0]!r} more than once")
