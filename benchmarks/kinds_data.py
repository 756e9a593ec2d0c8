"""Generated masks, people and LVIS-sized boxes, with their ground truth in COCO's form."""

from __future__ import annotations

import contextlib
import io
from types import SimpleNamespace
from typing import Any, Iterator

import numpy as np

HEIGHT, WIDTH = 480, 640
CLASSES = 80
POINTS = 17
LVIS_CLASSES = 1203
# Full-size masks take 12 MB an image, so the images repeat so many pictures, each time with new scores.
_PICTURES = 25


def dataset_of(gts: dict[str, Any]) -> Any:
    """What GluonCV's metrics read of a data set. pycocotools changes it, so each run needs its own."""
    from pycocotools.coco import COCO

    coco = COCO()
    coco.dataset = {**gts, "annotations": [dict(annotation) for annotation in gts["annotations"]]}
    with contextlib.redirect_stdout(io.StringIO()):
        coco.createIndex()
    ids = [category["id"] for category in gts["categories"]]
    return SimpleNamespace(coco=coco, contiguous_id_to_json=dict(enumerate(ids)))


def labels_and_preds(
    rng: Any, objects: int, detections: int, size: Any, classes: int = CLASSES
) -> tuple[np.ndarray, np.ndarray]:
    """One image's rows. Half of the detections lie near an object."""
    sides = np.exp(rng.uniform(np.log(0.03), np.log(0.6), (objects + detections, 1))) * size
    low = rng.random(sides.shape) * (size - sides)
    rows = np.column_stack([rng.choice(rng.integers(classes, size=8), len(low)), low, low + sides])
    near = rng.integers(objects, size=detections // 2)
    rows[objects : objects + len(near)] = rows[near]
    rows[objects : objects + len(near), 1:] += rng.normal(0, 0.07, (len(near), 4)) * np.tile(sides[near], 2)
    scores = rng.random(detections) * np.where(np.arange(detections) < len(near), 1, 0.3)
    return rows[:objects], np.insert(rows[objects:], 1, scores, axis=1)


def ellipses(corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """(n, height, width) uint8."""
    masks = np.empty((len(corners), height, width), np.uint8)
    for mask, (x1, y1, x2, y2) in zip(masks, corners):
        x, y = (
            (2 * np.arange(width) + 1 - x1 - x2) / (x2 - x1),
            (2 * np.arange(height) + 1 - y1 - y2) / (y2 - y1),
        )
        mask[:] = x * x <= 1 - (y * y)[:, None]
    return masks


def instances(images: int, in_boxes: bool = False) -> tuple[dict[str, Any], list[tuple[np.ndarray, ...]]]:
    """7 objects as polygons and 40 detections an image, and the calls of GluonCV's Mask R-CNN scripts."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    pictures = [
        labels_and_preds(rng, 7, 40, np.array([WIDTH, HEIGHT])) for _ in range(min(images, _PICTURES))
    ]
    if in_boxes:
        masks = np.split(small_masks(40 * len(pictures)), len(pictures))
    else:
        masks = [ellipses(preds[:, 2:], HEIGHT, WIDTH) for _, preds in pictures]
    annotations, calls = [], []
    for image in range(images):
        labels, preds = pictures[image % _PICTURES]
        for row in labels:
            centre, radii = (row[1:3] + row[3:]) / 2, (row[3:] - row[1:3]) / 2
            polygon = centre + radii * np.column_stack([np.cos(angles), np.sin(angles)])
            annotations.append(
                _annotation(len(annotations), image, row, segmentation=[polygon.ravel().round(2).tolist()])
            )
        scores = preds[:, 1] * rng.uniform(0.7, 1, len(preds)) + 0.001
        arrays = (preds[:, 2:], preds[:, :1], scores[:, None])
        calls.append((*(array.astype(np.float32) for array in arrays), masks[image % _PICTURES]))
    return coco_gts(images, CLASSES, annotations), calls


def resize_on_device(metric: Any, call: list[Any]) -> None:
    """Our update with a Mask R-CNN's outputs."""
    metric.update(*call, masks_in_boxes=True)


def paste_on_host(metric: Any, call: list[Any]) -> None:
    """GluonCV's, as its scripts make it."""
    from gluoncv.data.transforms.mask import fill

    boxes, ids, scores, masks = (array.asnumpy() for array in call)
    metric.update(boxes, ids, scores, fill(masks, boxes, (WIDTH, HEIGHT)))


def small_masks(count: int) -> np.ndarray:
    """(count, 28, 28) float32, as a Mask R-CNN's head gives them: soft ellipses with wavy edges."""
    rng = np.random.default_rng(0)
    y, x = (np.mgrid[:28, :28] - 13.5) / 14
    lobes, phases = rng.integers(2, 7, (count, 1, 1)), rng.uniform(0, 2 * np.pi, (count, 1, 1))
    edges = 0.95 + 0.08 * np.sin(lobes * np.arctan2(y, x) + phases)
    return (1 / (1 + np.exp(15 * (np.hypot(x, y) - edges)))).astype(np.float32)


def people(images: int, batch: int = 32) -> tuple[dict[str, Any], list[tuple[np.ndarray, ...]]]:
    """1 to 4 people an image, each with one pose, and the calls of GluonCV's pose scripts."""
    rng = np.random.default_rng(0)
    annotations, poses, owners = [], [], []
    for image in range(images):
        for row in labels_and_preds(rng, rng.integers(1, 5), 0, np.array([WIDTH, HEIGHT]), classes=1)[0]:
            sides = row[3:] - row[1:3]
            points = row[1:3] + rng.random((POINTS, 2)) * sides
            flags = np.where(rng.random((POINTS, 1)) < 0.7, 2, 0)  # 2 is visible, 0 unlabelled
            triples = np.hstack([np.where(flags > 0, points.round(), 0), flags]).ravel().tolist()
            annotations.append(
                _annotation(
                    len(annotations), image, row, keypoints=triples, num_keypoints=np.count_nonzero(flags)
                )
            )
            poses.append(points + rng.normal(0, rng.uniform(0.01, 0.08), points.shape) * sides)
            owners.append(image)
    arrays = np.array(poses), rng.random((len(poses), POINTS, 1)), rng.random(len(poses)), np.array(owners)
    calls = [
        tuple(array[at : at + batch].astype(np.float32) for array in arrays)
        for at in range(0, len(poses), batch)
    ]
    return coco_gts(images, 1, annotations), calls


def lvis_calls(images: int, batch: int = 32) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, Any]]]:
    """12 objects and 300 detections an image. Every detection's class counts there, which costs the most."""
    rng = np.random.default_rng(0)
    size = np.array([WIDTH, HEIGHT])
    for start in range(0, images, batch):
        rows = [labels_and_preds(rng, 12, 300, size, LVIS_CLASSES) for _ in range(min(batch, images - start))]
        lists = {
            "negative": [np.setdiff1d(preds[:, 0], labels[:, 0]) for labels, preds in rows],
            "not_exhaustive": [labels[:1, 0] for labels, _ in rows],
        }
        labels, preds = (np.array(side, np.float32) for side in zip(*rows))
        yield labels, preds, lists


def varied_calls(
    metric: str, epoch: int, images: int
) -> Iterator[tuple[tuple[np.ndarray, ...], dict[str, Any]]]:
    """For the metric of that name, with counts and image sizes that change from call to call."""
    rng = np.random.default_rng(epoch)
    for _ in range(images):
        size = rng.integers(100, 400, 2)
        labels, preds = labels_and_preds(
            rng, rng.integers(1, 12), rng.integers(2, 20 + 10 * epoch), size, classes=3
        )
        if metric == "LVISMetric":
            yield (labels, preds), {"negative": [[0, 1, 2]], "not_exhaustive": [[0]]}
        elif metric == "COCOMaskMetric":
            yield (labels, preds, *(ellipses(rows[:, -4:], *size[::-1]) for rows in (labels, preds))), {}
        else:
            pose = rng.random((POINTS, 3))
            points = (rows[:, None, [-4, -3, -1]] + pose * 40 for rows in (labels, preds))
            yield (labels, preds, *points), {}


def _annotation(number: int, image: int, row: np.ndarray, **geometry: Any) -> dict[str, Any]:
    class_id, x1, y1, x2, y2 = row.tolist()
    box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": 0.78 * (x2 - x1) * (y2 - y1), "iscrowd": 0}
    return {"id": number + 1, "image_id": image, "category_id": int(class_id) + 1, **box, **geometry}


def coco_gts(images: int, classes: int, annotations: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "info": {},
        "images": [{"id": image, "width": WIDTH, "height": HEIGHT} for image in range(images)],
        "categories": [{"id": number + 1, "name": str(number)} for number in range(classes)],
        "annotations": annotations,
    }
