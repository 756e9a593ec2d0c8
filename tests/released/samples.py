"""Things that a user may pickle, made by public calls alone.

Release 2 pickled them into format2/more/, with each path made relative. The tests make them again to compare.
"""

from types import SimpleNamespace

import numpy as np

import gpu_map

from ..scenes import NAMES, SmallDataset, columns, random_scene

LABELS, PREDS = random_scene(0)
IDS = [f"image {number:02}" for number in range(len(LABELS))]
HALVED = np.float32([1, 1, 0.5, 0.5, 0.5, 0.5])  # times preds: at the size of `dataset_metric`'s network


def evaluated(metric, preds=PREDS):
    metric.update(LABELS, preds, image_ids=IDS)
    return metric.result()


def answers():
    """One or more of each type that a result returns."""
    voc = evaluated(gpu_map.MApMetric(class_names=NAMES, diagnostics=True))
    coco = evaluated(gpu_map.COCOMApMetric(NAMES, diagnostics=True))
    worse = evaluated(gpu_map.COCOMApMetric(NAMES), PREDS[:, :10])
    return {
        "VOC rules": voc.rules,
        "VOC07 rules": gpu_map.gluoncv.VOC07MApMetric().result().rules,
        "COCO rules": gpu_map.COCOMApMetric(max_dets=[5, 50], area_ranges={"tiny": (0, 9)}).result().rules,
        "mask rules": gpu_map.COCOMaskMetric().result().rules,
        "keypoint rules": gpu_map.COCOKeypointMetric(sigmas=[0.1, 0.2]).result().rules,
        "LVIS rules": gpu_map.LVISMetric(NAMES, frequencies=["r", "c", "f"]).result().rules,
        "curve": coco.curve("a"),
        "operating point": voc.operating_point(),
        "operating points": voc.operating_points(precision=0.5),
        "interval": coco.interval(draws=20, iou_threshold=0.75),
        "comparison": gpu_map.compare(coco, worse, draws=20),
        "groups": voc.by(lambda image_id: image_id[-2], draws=20),
        "calibration": voc.calibration(bins=4),
        "errors": voc.errors(),
        "confusion": voc.confusion(0.5),
        "explanation": voc.explain(voc.mean_ap),
        "table": voc.worst_images(0.5),
        "row": voc.false_positives("a")[0],
        "part": voc.select(IDS[:6], classes=["a", "b"], min_score=0.25, max_dets=3),
    }


def dataset():
    """Of built-in types, so that its pickle names no module of the tests."""
    small = SmallDataset(LABELS)
    return SimpleNamespace(classes=NAMES, contiguous_id_to_json=small.contiguous_id_to_json, coco=small.coco)


def dataset_metric(save_prefix):
    """Five images into a pass."""
    metric = gpu_map.gluoncv.COCODetectionMetric(dataset(), save_prefix, False, data_shape=(250, 200))
    metric.update(*columns(PREDS[:5] * HALVED))
    return metric


def logging_metric():
    """At step 7, five images into a pass, of which the last two are in the window."""
    outputs = {"history": "history", "roc_output_path": "roc", "tensorboard_path": "logs"}
    metric = gpu_map.MApMetric(class_names=NAMES, step=7, **outputs)
    metric.update(LABELS[:3], PREDS[:3], image_ids=IDS[:3])
    metric.reset_local()
    metric.update(LABELS[3:5], PREDS[3:5], image_ids=IDS[3:5])
    return metric
