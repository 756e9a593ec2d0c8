"""Whole precision and recall arrays, against pycocotools and the LVIS API."""

import gzip
import json

import numpy as np
import pytest

import gpu_map
from gpu_map import COCOKeypointMetric, COCOMaskMetric, LVISMetric

from ..scenes import assert_same_records
from .scenes import (
    NAMES,
    RANGES,
    SIGMAS,
    as_json,
    assert_agrees,
    by_lvis,
    by_pycocotools,
    class_lists,
    feed,
    mask_scene,
    point_scene,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*outside their images", "ignore::DeprecationWarning")

TWO_RANGES = {name: RANGES[name] for name in ("medium", "large")}


@pytest.mark.parametrize("seed", range(6))
def test_masks(seed, ctx):
    scene = mask_scene(seed, boxes=seed % 2, size=[(29, 18), (64, 8), (7, 40)][seed % 3], empty_labels=0.08)
    files, options = as_json(scene), {"area_ranges": RANGES, "check_inputs": False}
    reference = by_pycocotools(*files, "segm", ranges=RANGES)
    assert_agrees(feed(COCOMaskMetric(NAMES, **options), scene, ctx).result(), reference)
    assert_agrees(gpu_map.evaluate(*files, ctx=ctx, iou_type="segm", **options), reference)


@pytest.mark.parametrize("seed", range(6))
def test_keypoints(seed, ctx):
    scene, options = (
        point_scene(seed, boxes=seed % 2, detections=25 + 60 * (seed > 3)),
        {"sigmas": SIGMAS, "area_ranges": TWO_RANGES},
    )
    files = as_json(scene)
    reference = by_pycocotools(*files, "keypoints", SIGMAS, RANGES)
    assert_agrees(feed(COCOKeypointMetric(NAMES, **options), scene, ctx).result(), reference)
    assert_agrees(gpu_map.evaluate(*files, ctx=ctx, iou_type="keypoints", **options), reference)


@pytest.mark.parametrize(("iou_type", "boxes"), [("bbox", True), ("segm", True), ("segm", False)])
@pytest.mark.parametrize("seed", range(3))
def test_lvis(seed, iou_type, boxes, ctx):
    scene, lists = mask_scene(seed, boxes=boxes), class_lists(seed, 12)
    scene.labels[::3, 0, 6] = 0
    scene.preds[::2, 0, 4:] = scene.preds[::2, 0, 2:4]
    files, options = (
        as_json(scene, lists),
        {"iou_type": iou_type, "max_dets": [300, 5, 2][seed], "area_ranges": RANGES},
    )
    reference = by_lvis(*files, iou_type, options["max_dets"], RANGES)
    assert_agrees(
        feed(LVISMetric(NAMES, frequencies="rcc", **options), scene, ctx, lists=lists).result(), reference
    )
    assert_agrees(gpu_map.evaluate(*files, "lvis", ctx, **options), reference)


@pytest.mark.parametrize(
    ("make", "scene"),
    [
        (COCOMaskMetric, mask_scene(7, images=30, size=(70, 50))),
        (lambda **options: COCOKeypointMetric(sigmas=SIGMAS, **options), point_scene(7, images=60)),
    ],
    ids=["masks", "keypoints"],
)
def test_no_budget_batch_or_place_moves_a_record(make, scene, ctx):
    expected = feed(make(diagnostics=True), scene, ctx, batch=60).result()
    for memory_mb, batch, place in ((0.5, 60, ctx), (2, 1, ctx), (256, 7, None)):
        assert_same_records(
            feed(make(diagnostics=True, memory_mb=memory_mb), scene, place, batch).result(), expected
        )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "bool"])
def test_masks_of_any_type(dtype, ctx):
    scene = mask_scene(0)
    soft = scene.pred_details * 0.2 + 0.5 if "float" in dtype else scene.pred_details * 255
    other = scene._replace(pred_details=soft.astype(dtype))
    expected = feed(COCOMaskMetric(), scene, ctx).result()
    for place in (None,) if dtype == "bool" else (None, ctx):
        assert_same_records(feed(COCOMaskMetric(), other, place).result(), expected)


@pytest.mark.parametrize(
    ("folder", "results", "options", "ap"),
    [
        ("coco100", "dt_masks", {"iou_type": "segm"}, 0.3195452758576433),
        ("keypoints", "dt", {"iou_type": "keypoints"}, 0.8608896054440609),
        ("lvis100", "dt", {"protocol": "lvis", "iou_type": "bbox"}, 0.3996490070751645),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning:(gpu_map|tests)")
@pytest.mark.slow
def test_real_files(shared_data, folder, results, options, ap):
    paths = [next((shared_data / folder).glob(f"{name}.json*")) for name in ("gt", results)]
    files = [
        json.loads(gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes()) for p in paths
    ]
    result = gpu_map.evaluate(*files, **options)
    assert result.mean_ap == pytest.approx(ap, abs=1e-12)
    assert_agrees(result, (by_lvis if "protocol" in options else by_pycocotools)(*files, options["iou_type"]))
    assert np.isfinite(result.interval(draws=5).low)
