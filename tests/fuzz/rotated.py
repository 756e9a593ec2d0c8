"""Rotated boxes of any shape, against shapely and plain loops."""

import numpy as np

import gpu_map

from ..kinds.rotated_scenes import corners, polygon, voc_aps
from .cases import pick


def trial(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 60))
    boxes = rng.uniform([0, 0, 1, 1, -7], [400, 400, 200, pick(rng, [2, 60]), 7], (count, 5))
    gts = corners(boxes)
    dets = corners(np.tile(boxes, (2, 1)) * rng.lognormal(0, [0.02, 0.02, 0.6, 0.3, 0.005], (2 * count, 5)))
    shape = pick(rng, ["rectangles", "wedges", "any"])
    if shape == "wedges":
        dets[:, 6:] = dets[:, :2]
    elif shape == "any":
        dets += rng.normal(0, 8, dets.shape)
        dets = dets[[polygon(det).is_valid for det in dets]]
    scale = pick(rng, [1, 1e-3, 1e3])
    labels = np.column_stack([rng.integers(2, size=count), gts * scale, rng.random(count) < 0.1])[None]
    preds = np.column_stack([rng.integers(2, size=len(dets)), rng.random(len(dets)), dets * scale])[None]
    options = {"iou_threshold": rng.uniform(0.02, 0.8), "memory_mb": pick(rng, [0.3, 256])}
    result = gpu_map.evaluate(
        labels, preds, "dota", pick(rng, [None, "cpu:1"]), check_inputs=False, **options
    )
    for class_id, ap in voc_aps(labels, preds, result.rules).items():
        np.testing.assert_allclose(result.ap[class_id], ap, rtol=0, atol=1e-12)
