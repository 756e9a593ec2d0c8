"""MXNet metrics that take labels and predictions as padded rows, as mxnet-ssd's do."""

from .coco import COCOMApMetric
from .detection import DetectionMetric
from .early_stopping import EarlyStopping
from .keypoints import COCOKeypointMetric
from .lvis import LVISMetric
from .masks import COCOMaskMetric
from .voc import MApMetric, VOC07MApMetric

__all__ = [
    "COCOKeypointMetric",
    "COCOMApMetric",
    "COCOMaskMetric",
    "DetectionMetric",
    "EarlyStopping",
    "LVISMetric",
    "MApMetric",
    "VOC07MApMetric",
]
