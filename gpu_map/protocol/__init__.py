"""The rules of an evaluation, as frozen values. Pickles of format 1 look for their classes here."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Mapping, NamedTuple

from ..arguments import (
    MAX_CLASS_ID,
    MAX_COORDINATE,
    checked_class_names,
    checked_memory_mb,
    real_number,
    whole_number,
)
from ..structures.rules import BACKGROUND_IOU, Rules, Statistic
from .coco import COCO_AREA_RANGES, COCO_IOU_THRESHOLDS, COCO_RECALL_GRID, COCORules, coco_rules
from .keypoints import keypoint_rules
from .lvis import lvis_rules
from .voc import VOC07_RECALL_GRID, VOCRules, voc_rules

__all__ = [
    "BACKGROUND_IOU",
    "COCO_AREA_RANGES",
    "COCO_IOU_THRESHOLDS",
    "COCO_RECALL_GRID",
    "IOU_TYPES",
    "MAX_CLASS_ID",
    "MAX_COORDINATE",
    "PROTOCOLS",
    "VOC07_RECALL_GRID",
    "COCORules",
    "Protocol",
    "Rules",
    "Statistic",
    "VOCRules",
    "checked_class_names",
    "checked_memory_mb",
    "coco_rules",
    "keypoint_rules",
    "lvis_rules",
    "real_number",
    "rules_from_options",
    "voc_rules",
    "whole_number",
]

IOU_TYPES = ("bbox", "segm", "keypoints")


class Protocol(NamedTuple):
    """How to make a protocol's rules from a user's options, and the names of those."""

    make: Callable[..., Rules]
    options: tuple[str, ...]


def _coco_rules_of_any_type(iou_type: str = "bbox", sigmas: Any = None, **options: Any) -> Rules:
    if iou_type == "keypoints":
        return keypoint_rules(sigmas, **options)
    if sigmas is not None:
        raise ValueError(f"sigmas are for iou_type 'keypoints', not {iou_type!r}")
    return coco_rules(**options, iou_type=iou_type)


_COCO_OPTIONS = ("iou_type", "iou_thresholds", "max_dets", "area_ranges")
_VOC_OPTIONS = ("iou_threshold", "convention", "pixel_offset", "use_difficult")
PROTOCOLS = {
    "voc": Protocol(voc_rules, _VOC_OPTIONS),
    "voc07": Protocol(partial(voc_rules, eleven_point=True), _VOC_OPTIONS),
    "coco": Protocol(_coco_rules_of_any_type, (*_COCO_OPTIONS, "sigmas")),
    "lvis": Protocol(lvis_rules, (*_COCO_OPTIONS, "frequencies")),
}


def rules_from_options(name: Any, options: Mapping[str, Any], defaults: Mapping[str, Any]) -> Rules:
    """A protocol's rules. An option of None is not given, and a default may be for another protocol."""
    if not isinstance(name, str) or name not in PROTOCOLS:
        raise ValueError(f"protocol must be {', '.join(map(repr, PROTOCOLS))} or None, got {name!r}")
    protocol, given = PROTOCOLS[name], {key: value for key, value in options.items() if value is not None}
    if given.get("iou_type", "bbox") not in IOU_TYPES:
        raise ValueError(f"iou_type must be {', '.join(map(repr, IOU_TYPES))}, got {given['iou_type']!r}")
    if given.get("iou_type") == "bbox":  # Every protocol takes boxes.
        del given["iou_type"]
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
