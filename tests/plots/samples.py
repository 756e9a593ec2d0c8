"""Inputs and results for the plots and pages."""

from functools import lru_cache

import numpy as np

import gpu_map

AWKWARD_NAMES = (
    "</script><script>window.ran = true</script>",
    '<img src="x.png" onerror="window.ran = true">',
    "<b>a</b> &amp; %{x}",
    r"$\frac{x$",
    "_first",
    "<!--<script>",
    "café の",
    "$script",
)
AWKWARD_ID = '<img src="y.png" onerror="window.ran = true">$_^$'


def scene(classes, images=40, objects=6, detections=24, seed=0):
    """Labels and preds of a middling detector, with boxes of all sizes and every class present."""
    rng = np.random.default_rng(seed)
    corner = rng.uniform(0, 400, (images, objects, 2))
    side = np.exp(rng.uniform(2.5, 5.3, (images, objects, 1)))
    ids = (np.arange(images * objects) % classes).reshape(side.shape)
    labels = np.concatenate([ids, corner, corner + side], axis=2)

    source = rng.integers(0, objects, (images, detections, 1))
    copies, good = np.take_along_axis(labels, source, axis=1), rng.random(source.shape) < 0.35
    spread = np.take_along_axis(side, source, axis=1) * np.where(good, 0.05, 0.7)
    boxes = copies[..., 1:] + rng.normal(size=(images, detections, 2))[..., [0, 1, 0, 1]] * spread
    taken_for = (copies[..., :1] + (rng.random(source.shape) < 0.1)) % classes
    scores = 1 / (1 + np.exp(1 - 2 * good - rng.normal(size=source.shape)))
    return labels.astype(np.float32), np.concatenate([taken_for, scores, boxes], axis=2).astype(np.float32)


def scored(metric, labels, preds, image_ids=None):
    metric.update(np.asarray(labels), np.asarray(preds), image_ids=image_ids)
    return metric.result()


@lru_cache(maxsize=None)
def sample(classes, metric="MApMetric", seed=0):
    names = [f"class {class_id}" for class_id in range(classes)]
    inputs = scene(classes, images=max(40, classes // 2), seed=seed)
    return scored(getattr(gpu_map, metric)(class_names=names, diagnostics=True), *inputs)


@lru_cache(maxsize=None)
def awkward():
    """Names and image ids that a page or a plot might take for markup."""
    metric = gpu_map.MApMetric(class_names=AWKWARD_NAMES, diagnostics=True)
    return scored(metric, *scene(len(AWKWARD_NAMES), images=8), [f"{AWKWARD_ID}{at}" for at in range(8)])


def bare(kind, metric="MApMetric"):
    """A result that has little to show."""
    labels, preds = scene(2, images=2)
    made = getattr(gpu_map, metric)(
        class_names=None if kind == "no classes" else ["a", "b", "c"], diagnostics=True
    )
    if kind in ("no classes", "no images"):
        return made.result()
    return scored(
        made,
        labels[:, :0] if kind == "no objects" else labels,
        preds[:, :0] if kind == "no detections" else preds,
    )


BARE_KINDS = ("no classes", "no images", "no objects", "no detections")


def ranked_hits(scores, hits, objects):
    """One image of one class in which the detection with each score is a hit or not, as told."""
    labels = np.array([[0, 20 * at, 0, 20 * at + 10, 10] for at in range(objects)], float)
    left = np.where(hits, 20 * (np.cumsum(hits) - 1), -50)
    return labels, np.array([[0, score, x, 0, x + 10, 10] for score, x in zip(scores, left)], float)
