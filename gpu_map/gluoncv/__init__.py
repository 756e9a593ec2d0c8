"""Drop-in replacements for GluonCV 0.10's detection metrics. GluonCV itself is not needed."""

from .coco import COCODetectionMetric
from .voc import VOC07MApMetric, VOCMApMetric

__all__ = ["COCODetectionMetric", "VOC07MApMetric", "VOCMApMetric"]
