"""The protocols: each with its options, its matcher and its integration."""

from .._compat.former_names import finder_for
from ..structures.rules import register_protocol
from .coco import coco_rules
from .dota import dota_rules
from .lvis import lvis_rules
from .open_images import open_images_rules
from .ultralytics import VERSIONS
from .voc import voc07_rules, voc_rules

register_protocol("voc", voc_rules)
register_protocol("voc07", voc07_rules)
register_protocol("coco", coco_rules)
register_protocol("lvis", lvis_rules)
for _name, _make in VERSIONS.items():
    register_protocol(_name, _make)
register_protocol("openimages", open_images_rules)
register_protocol("dota", dota_rules, iou_type="rotated")


__getattr__ = finder_for(__name__)
