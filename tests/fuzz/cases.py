"""Random rules and scenes, far wider than those of tests/scenes.py."""

from typing import NamedTuple

import numpy as np

DTYPES = ["float16", "float32", "float32", "float64", "float64", "int32", "int64", "uint16"]
THRESHOLDS = [1e-300, 1e-9, 0.01, 0.1, 0.25, 1 / 3, 0.5, 0.5, 0.5, 2 / 3, 0.75, 0.95, 1 - 1e-12, 1]
FRONTS = ["MApMetric", "VOC07MApMetric", "gluoncv.VOCMApMetric", "gluoncv.VOC07MApMetric"]
FRONTS += ["COCOMApMetric"] * 3 + ["gluoncv.COCODetectionMetric"]
DATASET_CLASSES = 4

# The most images, objects an image and detections an image, with how often they come.
SIZES = {(2, 3, 4): 0.2, (8, 8, 24): 0.5, (30, 4, 8): 0.12, (2, 70, 160): 0.16, (1400, 2, 3): 0.02}


class Case(NamedTuple):
    front: str
    options: dict
    labels: list  # for each image, (m, 5 to 8) with no padding
    preds: list  # for each image, (n, 6)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_case(rng):
    front = pick(rng, FRONTS)
    # That front adds 1 to the sides in its own order of operations, so it gets whole numbers.
    on_dataset = front.endswith("COCODetectionMetric")
    dtype = np.dtype(pick(rng, DTYPES))
    step, origin = (pick(rng, [2, 8, 32]), 0) if on_dataset else _step_and_origin(rng, dtype)
    class_ids = np.arange(DATASET_CLASSES) if on_dataset else _class_ids(rng, dtype)
    images, objects, detections = list(SIZES)[rng.choice(len(SIZES), p=list(SIZES.values()))]
    style = {
        "field": pick(rng, [1, 3, 10, 30, 200]),
        "side": pick(rng, [2, 7, 7, 60]),
        "jitter": 0 if on_dataset else pick(rng, [0, 0, 0.01, 0.5]),
        "odd": pick(rng, [0, 0, 0.2]),
    }
    width, flag_rate = pick(rng, [5, 6, 6, 7, 8]), pick(rng, [0, 0.15, 0.15, 0.9])
    scores, diverged = pick(rng, SCORES), 0 if on_dataset or dtype.kind != "f" else pick(rng, [0, 0, 0.1])
    options, stretched = _options(rng, front, step), 0 if on_dataset else pick(rng, [0, 0.2, 0.9])
    least_iou = min(options.get("iou_threshold", [options.get("ovp_thresh", options.get("iou_thresh", 0.5))]))

    labels, preds = [], []
    for _ in range(rng.integers(1, images + 1)):
        m, n = (rng.integers(most + 1) * (rng.random() < 0.9) for most in (objects, detections))
        boxes, ids = _boxes(rng, m + 2, **style), rng.choice(class_ids, m + 2)
        source = rng.integers(m + 2, size=n)  # the last two are no objects
        near = boxes[source] + rng.choice([-1, -0.5, 0, 0, 0, 0, 0.5, 1], (n, 4))
        near += rng.normal(size=(n, 4)) * style["jitter"]
        near[:, 2:] += (rng.random((n, 2)) < style["odd"]) * rng.choice([-9, 30, 300], (n, 2))
        near = np.where(rng.random((n, 1)) < stretched, _stretched(rng, boxes[source], least_iou), near)
        near_ids = np.where(rng.random(n) < 0.8, ids[source], rng.choice(class_ids, n))

        flags = np.where(rng.random(m) < flag_rate, rng.choice([1, 1, 2], m), rng.choice([0, 0, -1], m))
        areas = rng.choice([0, 1, 32**2, 2000, 96**2, 60_000], m)
        truth = np.c_[ids[:m], boxes[:m] * step + origin, flags, areas, rng.random(m)][:, :width]
        found = np.c_[near_ids, scores(rng, n) * (1 if dtype.kind == "f" else 50), near * step + origin]
        labels.append(_as(truth, dtype))
        found = _as(found, dtype)
        if diverged:
            broken = rng.random((n, 5)) < diverged
            found[:, 1:][broken] = rng.choice([np.nan, np.inf, -np.inf], broken.sum())
        preds.append(found)
    if "COCO" in front:
        labels, preds = (
            [_with_exact_sides(rows, 1) for rows in labels],
            [_with_exact_sides(r, 2) for r in preds],
        )
    return Case(front, options, labels, preds)


SCORES = [
    lambda rng, n: rng.random(n),
    lambda rng, n: rng.integers(1, 5, n) / 4,
    lambda rng, n: np.full(n, 0.5),
    lambda rng, n: rng.choice([-0.0, 0.0, 5e-324, -1e-40, 1e-40], n),
    lambda rng, n: 0.5 + rng.integers(0, 9, n) * 2.0**-53,
    lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-30, 30, n),
    lambda rng, n: rng.choice([-1025, -1024, -1, 1023, 1024, 1025, 4096, 1e300], n),
]


def _step_and_origin(rng, dtype):
    """The size of the lattice's cells, and where it lies."""
    if dtype.kind != "f":
        return pick(rng, [2, 16, 32]), pick(rng, [0, 0, -500, 2**24, 2**40 if dtype == "int64" else 100])
    steps = [2.0**-22, 2.0**-7, 0.1, 1, 1 / 3, 8, 16, 32, 32]
    steps += {"float16": [], "float32": [1e-20, 1e9, 1e25], "float64": [1e-60, 1e9, 1e100]}[dtype.name]
    step = pick(rng, steps)
    far = {"float16": 100, "float32": 2**20, "float64": 2.0 ** pick(rng, [30, 48, 52])}[dtype.name]
    return step, step * pick(rng, [0, 0, 0, -5, -1000, far, -far])


def _class_ids(rng, dtype):
    highest = 2048 if dtype == "float16" else 65_535
    return pick(rng, [[0], [0, 1, 2], [0, 1, 2], range(12), [highest], [3, 700, highest - 1, highest]])


def _boxes(rng, count, field, side, jitter, odd):
    """In cells of the lattice. The odd ones have a side that is zero, negative or long."""
    corner = rng.integers(0, field, (count, 2)) + rng.normal(size=(count, 2)) * jitter
    sides = rng.integers(1, side, (count, 2))
    sides = np.where(rng.random((count, 2)) < odd, rng.choice([0, -1, 400], (count, 2)), sides)
    return np.hstack([corner, corner + sides])


def _stretched(rng, boxes, iou):
    """One edge moved out until the IoU is about ``iou``: as far as a matching box's centre can stray."""
    boxes, rows, edge = boxes.astype(float), np.arange(len(boxes)), rng.integers(4, size=len(boxes))
    opposite = boxes[rows, (edge + 2) % 4]
    growth = rng.choice([1, 0.99], len(boxes)) / max(iou, 1e-9)
    boxes[rows, edge] = opposite + (boxes[rows, edge] - opposite) * growth
    return boxes


def _as(rows, dtype):
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    highest = limits.max if dtype.kind == "f" else min(limits.max, 2**53)  # what float64 holds exactly
    return rows.clip(max(limits.min, -highest), highest).astype(dtype)


def _with_exact_sides(rows, at):
    """pycocotools takes x and w, and adds them again. Leave out the boxes that this would move."""
    low, high = rows[:, at : at + 2].astype(float), rows[:, at + 2 : at + 4].astype(float)
    with np.errstate(invalid="ignore"):
        return rows[((low + (high - low) == high) | ~np.isfinite(high - low)).all(axis=1)]


def _options(rng, front, step):
    options = {"memory_mb": pick(rng, [256, 256, 256, 4, 0.5, 0.1]), "diagnostics": bool(rng.random() < 0.35)}
    if front.endswith("COCODetectionMetric"):
        options["score_thresh"] = pick(rng, [-1, 0.05, 0.5])
    elif front.startswith("gluoncv"):
        options.update(iou_thresh=pick(rng, THRESHOLDS), pixel_offset=pick(rng, [None, 0]))
    elif front != "COCOMApMetric":
        options.update(ovp_thresh=pick(rng, THRESHOLDS), use_difficult=pick(rng, [False, False, True]))
        options.update(convention=pick(rng, ["ssd", "voc"]), pixel_offset=pick(rng, [None, 0, 1]))
    elif rng.random() < 0.7:
        options["iou_threshold"] = list(
            dict.fromkeys(pick(rng, THRESHOLDS) for _ in range(rng.integers(1, 5)))
        )
        options["max_dets"] = pick(rng, [[1], [2, 5], [100], [3, 300]])
        cell = step * step
        ranges = {"all": (0, np.inf), "flat": (0, 0), "low": (cell, 4 * cell), "high": (4 * cell, np.inf)}
        options["area_ranges"] = {name: ends for name, ends in ranges.items() if rng.random() < 0.7}
    return options
