"""A weak, early or diverged model is never refused."""

import numpy as np
import pytest

import gpu_map
from gpu_map import COCOMApMetric, MApMetric

from .scenes import as_coco, as_format, scaled, scene

pytestmark = pytest.mark.filterwarnings("ignore::gpu_map.GpuMapWarning")


def with_boxes(preds, boxes):
    return np.concatenate([preds[..., :2], boxes + 0 * preds[..., 2:]], axis=2)


def with_column(preds, column, values):
    preds = preds.copy()
    preds[..., column] = np.where(preds[..., 0] < 0, -1, values)
    return preds


def noisy(preds, rng):
    sides = np.tile(preds[..., 4:] - preds[..., 2:4], 2)
    return with_boxes(
        preds, preds[..., 2:] + rng.normal(0, rng.choice([0.1, 0.2, 0.4, 1, 5]), sides.shape) * sides
    )


def rescaled(preds, rng):
    """About their centres, as by a regressor with a bias."""
    centres = np.tile(preds[..., 2:4] + preds[..., 4:], 2) / 2
    return with_boxes(preds, centres + (preds[..., 2:] - centres) * rng.choice([0, 0.2, 0.5, 0.7, 1.5, 2, 4]))


def on_anchors(preds, rng):
    return with_boxes(preds, np.round(preds[..., 2:] / (step := rng.choice([32, 64, 128, 256]))) * step)


WEAKNESSES = {
    "noisy": noisy,
    "too small or large": rescaled,
    "on anchors": on_anchors,
    "shuffled images": lambda preds, rng: rng.permutation(preds) if len(preds) > 8 else preds,
    "shuffled scores": lambda preds, rng: with_column(preds, 1, rng.random(preds.shape[:2])),
    "random classes": lambda preds, rng: with_column(
        preds, 0, rng.choice(preds[preds[..., 0] >= 0][:, 0], preds.shape[:2])
    ),
    "one class": lambda preds, rng: with_column(preds, 0, rng.choice(preds[preds[..., 0] >= 0][:, 0])),
    "sparse": lambda preds, rng: np.where(
        rng.random((*preds.shape[:2], 1)) < rng.choice([0.01, 0.1]), preds, -1
    ),
    "on one image": lambda preds, rng: np.where(np.arange(len(preds))[:, None, None] == 0, preds, -1),
    "untrained": lambda preds, rng: with_boxes(preds, rng.uniform(-50, 550, preds[..., 2:].shape)),
    "one box": lambda preds, rng: with_boxes(preds, np.sort(rng.uniform(0, 400, (2, 2)), axis=0).ravel()),
    "near zero": lambda preds, rng: with_boxes(
        preds, rng.uniform(0, 0.5, preds[..., 2:].shape) + np.array([0, 0, 0.5, 0.5])
    ),
    "all zero": lambda preds, rng: with_boxes(preds, 0),
    "exploding": lambda preds, rng: with_boxes(
        preds, rng.normal(0, 10.0 ** rng.integers(3, 30), preds[..., 2:].shape)
    ),
    "diverged": lambda preds, rng: with_boxes(with_column(preds, 1, np.nan), rng.choice([np.nan, np.inf])),
}


def weakened(preds, rng, count):
    for name in rng.choice(list(WEAKNESSES), count, replace=False):
        if (preds[..., 0] >= 0).any():
            with np.errstate(all="ignore"):
                preds = WEAKNESSES[name](preds, rng)
    return preds


def assert_is_scored(seed):
    rng = np.random.default_rng(seed)
    quality = {"jitter": rng.choice([0.03, 0.1, 0.3]), "right": rng.choice([0.3, 0.95])}
    labels, preds, sizes = scene(seed, rng.choice([2, 5, 12, 40, 128]), rng.choice([1, 2, 3, 8]), **quality)
    preds = weakened(preds, rng, rng.integers(1, 3))
    route = seed % 4
    with np.errstate(all="ignore"):
        if route == 3:
            labels, preds = (scaled(rows, 1 / sizes) for rows in (labels, preds))
        if route == 2:
            result = gpu_map.evaluate(*as_coco(*(as_format(rows, "xywh") for rows in (labels, preds)), sizes))
        elif route == 1 or seed % 8 == 7:
            result = gpu_map.evaluate(labels, preds)
        else:
            metric = MApMetric()
            metric.update(labels, preds)
            result = metric.result()
    assert 0 <= result.mean_ap <= 1


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 600, 100))
def test_seeded_scenes(first):
    for seed in range(first, first + 100):
        assert_is_scored(seed)


@pytest.mark.slow
@pytest.mark.parametrize("name", WEAKNESSES)
def test_real_detectors(name, voc2007):
    rng = np.random.default_rng(0)
    for checkpoint, start, count in (("e150", 0, 300), ("e260", 2000, 128), ("e260", 3000, 16)):
        labels, preds = (voc2007(checkpoint)[side][start : start + count] for side in ("labels", "preds"))
        with np.errstate(all="ignore"):
            preds = WEAKNESSES[name](preds, rng)
        metric = COCOMApMetric()
        for batch in np.array_split(np.arange(count), 2):
            metric.update(labels[batch], preds[batch])
            assert metric.get()[1] >= 0
        assert gpu_map.evaluate(labels, preds).mean_ap >= 0


@pytest.mark.parametrize("seed", [1115, 4490])
def test_luck_in_a_small_set_is_no_mixup(seed):
    """Guesses of two classes that mostly fall the wrong way; and two boxes that scaling makes fit."""
    assert_is_scored(seed)
