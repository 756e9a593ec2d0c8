"""MXNet metrics that take labels and predictions as padded rows, as mxnet-ssd's do."""

from .coco import COCOMApMetric
from .voc import MApMetric, VOC07MApMetric

__all__ = ["COCOMApMetric", "MApMetric", "VOC07MApMetric"]
