"""Seeded scenes of masks, keypoints and LVIS's lists: as arrays, as JSON, and scored by the references."""

import contextlib
import copy
import io
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from ..scenes import on

CLASSES, NAMES = 3, ["a", "b", "c"]
SIGMAS = (0.05, 0.1, 0.07, 0.2)
RANGES = {"small": (0, 40), "medium": (40, 150), "large": (150, 1e10)}
# A warnings filter, since the scenes have empty and full masks on purpose.
ODD_MASKS = "ignore:.*(an empty mask|does not fit their own bbox)"


class Scene(NamedTuple):
    labels: np.ndarray  # (I, M, 7) id, corners, flag, area
    preds: np.ndarray  # (I, N, 6) or (I, N, 2)
    label_details: np.ndarray
    pred_details: np.ndarray

    def images(self, some):
        return Scene(*(array[some] for array in self))


def _rows(rng, images, objects, detections, size):
    """Detections near objects, with crowds, tied scores, and padding anywhere."""
    low = rng.integers(-2, np.array(size) * 0.6, (images, objects, 2))
    boxes = np.concatenate([low, low + rng.integers(1, max(size), low.shape)], axis=2).astype(float)
    boxes[:, 1] = boxes[:, 0]
    ids = rng.integers(-1, CLASSES, (images, objects))
    areas = np.prod(boxes[..., 2:] - boxes[..., :2], axis=2) * rng.choice([1, 0.5], ids.shape)
    labels = np.dstack([ids, boxes, rng.random(ids.shape) < 0.15, areas])
    owners = np.arange(images)[:, None], rng.integers(objects, size=(images, detections))
    guesses = np.where(
        rng.random(owners[1].shape) < 0.8, ids[owners], rng.integers(-1, CLASSES, owners[1].shape)
    )
    near = boxes[owners] + rng.integers(0, 2, (images, detections, 4)) * [-1, -1, 1, 1]
    return labels, np.dstack([guesses, rng.integers(1, 9, guesses.shape) / 8, near]), owners


def mask_scene(seed, images=12, objects=5, detections=9, size=(29, 18), boxes=True, empty_labels=0.0):
    """With empty, full and ragged masks. Many empty labels need ``check_inputs=False``."""
    rng = np.random.default_rng(seed)
    labels, preds, _ = _rows(rng, images, objects, detections, size)
    x, y = np.arange(size[0]), np.arange(size[1])[:, None]

    def drawn(corners, empty=0.08):
        x1, y1, x2, y2 = np.moveaxis(corners, -1, 0)[..., None, None]
        inside = (x >= x1) & (x < x2) & (y >= y1) & (y < y2)
        kind = rng.random(x1.shape)
        holes = rng.random(inside.shape) < rng.choice([0, 0, 0.05, 0.2], x1.shape)
        return ((inside & ~holes & (kind > empty)) | (kind > 0.95)).astype(np.uint8)

    return Scene(
        labels,
        preds if boxes else preds[..., :2],
        drawn(labels[..., 1:5], empty_labels),
        drawn(preds[..., 2:]),
    )


def point_scene(seed, images=12, objects=5, detections=25, points=len(SIGMAS), boxes=False):  # noqa: B008
    """With objects that have no labelled point."""
    rng = np.random.default_rng(seed)
    labels, preds, owners = _rows(rng, images, objects, detections, (29, 18))
    low, high = labels[:, :, None, 1:3], labels[:, :, None, 3:5]
    places = (low + rng.random((images, objects, points, 2)) * (high - low)).round(1)
    places[:, 1] = places[:, 0]
    flags = rng.integers(0, 3, (images, objects, points, 1)) * (rng.random((images, objects, 1, 1)) > 0.2)
    found = places[owners] + rng.normal(
        0, rng.choice([0, 0.3, 1, 8], (images, detections, 1, 1)), places[owners].shape
    )
    truth = np.concatenate([places * (flags > 0), flags], axis=3)
    found = np.concatenate([found, rng.random((*found.shape[:-1], 1))], axis=3)
    return Scene(labels, preds if boxes else preds[..., :2], truth, found)


def class_lists(seed, images):
    rng = np.random.default_rng(seed)
    return {
        key: [np.flatnonzero(rng.random(CLASSES) < 0.4).tolist() for _ in range(images)]
        for key in ("negative", "not_exhaustive")
    }


def as_json(scene, lists=None):
    """Category ids count from 1."""
    has_points = scene.label_details.dtype.kind == "f"

    def entry(image, row, box, details):
        head = {"image_id": image, "category_id": int(row[0]) + 1}
        head.update({"bbox": [*box[:2], box[2] - box[0], box[3] - box[1]]} if box else {})
        if has_points:
            return {
                **head,
                "keypoints": details.ravel().tolist(),
                "num_keypoints": int((details[:, 2] > 0).sum()),
            }
        mask = pytest.importorskip("pycocotools.mask").encode(np.asfortranarray(details))
        return {**head, "segmentation": {"size": list(details.shape), "counts": mask["counts"].decode()}}

    notes, results = [], []
    for image, (labels, preds, label_details, pred_details) in enumerate(zip(*scene)):
        for row, details in zip(labels.tolist(), label_details):
            more = {"id": len(notes) + 1, "ignore" if lists else "iscrowd": int(row[5]), "area": row[6]}
            notes += [{**entry(image, row, row[1:5], details), **more}] if row[0] >= 0 else []
        for row, details in zip(preds.tolist(), pred_details):
            results += [{**entry(image, row, row[2:], details), "score": row[1]}] if row[0] >= 0 else []
    height, width = (99, 99) if has_points else scene.label_details.shape[2:]
    images = [{"id": image, "height": height, "width": width} for image in range(len(scene.labels))]
    for key, kind in (
        (("neg_category_ids", "negative"), ("not_exhaustive_category_ids", "not_exhaustive")) if lists else ()
    ):
        for image, ids in zip(images, lists[kind]):
            image[key] = [id_ + 1 for id_ in ids]
    categories = [{"id": n + 1, "name": name, "frequency": "rcc"[n]} for n, name in enumerate(NAMES)]
    return {"info": {}, "images": images, "categories": categories, "annotations": notes}, results


def coco_of(truth):
    coco = pytest.importorskip("pycocotools.coco").COCO()
    coco.dataset = copy.deepcopy(truth)
    with contextlib.redirect_stdout(io.StringIO()):
        coco.createIndex()
    return coco


def dataset_of(truth):
    """What GluonCV's metrics read of a data set."""
    ids = [category["id"] for category in truth["categories"]]
    return SimpleNamespace(coco=coco_of(truth), contiguous_id_to_json=dict(enumerate(ids)))


def by_pycocotools(truth, results, iou_type, sigmas=None, ranges=None):
    coco = coco_of(truth)
    with contextlib.redirect_stdout(io.StringIO()):
        run = pytest.importorskip("pycocotools.cocoeval").COCOeval(
            coco, coco.loadRes(copy.deepcopy(results)), iou_type
        )
        if sigmas:
            run.params.kpt_oks_sigmas = np.array(sigmas)
        if ranges:
            run.params.areaRng = [[0, 1e10], *(list(ranges[name]) for name in run.params.areaRngLbl[1:])]
        run.evaluate(), run.accumulate(), run.summarize()
    return run.eval["precision"], run.eval["recall"], run.stats


def by_lvis(truth, results, iou_type, max_dets=300, ranges=None):
    lvis = pytest.importorskip("lvis")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(np), "float", float)  # NumPy 1.24 dropped it.
        paths = [Path(folder, name) for name in ("truth.json", "results.json")]
        for path, document in zip(paths, (truth, results)):
            path.write_text(json.dumps(document))
        known = lvis.LVIS(str(paths[0]))
        run = lvis.LVISEval(known, lvis.LVISResults(known, str(paths[1]), max_dets), iou_type)
        if ranges:
            run.params.area_rng = [[0, 1e10], *map(list, ranges.values())]
        run.run()
    return run.eval["precision"][..., None], run.eval["recall"][..., None], list(run.results.values())


def assert_agrees(result, reference):
    for ours, theirs in zip((*result.coco_arrays(), list(result.stats.values())), reference):
        np.testing.assert_allclose(np.nan_to_num(ours, nan=-1), theirs, rtol=0, atol=1e-12)


def feed(metric, scene, ctx, batch=5, lists=None):
    for start in range(0, len(scene.labels), batch):
        some = slice(start, start + batch)
        arrays = [array if ctx is None else on(ctx, array) for array in scene.images(some)]
        boxes_only = metric._evaluator.rules.iou_type == "bbox"
        metric.update(
            *arrays[: 2 if boxes_only else 4], **{key: ids[some] for key, ids in (lists or {}).items()}
        )
    return metric
