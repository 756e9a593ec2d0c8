"""A run whose mAP is best at step 7, while its class "cat" falls from step 3 on."""

from functools import lru_cache

import numpy as np

import gpu_map

NAMES = ["cat", "dog", "bird", "boat", "potted_plant", "train"]
_IMAGES = 400


@lru_cache(maxsize=None)
def result_at(step, last=10):
    """Each image holds one object of each class. A class's AP is about the share that is found."""
    rng = np.random.default_rng(0)
    left = np.broadcast_to(100.0 * np.arange(len(NAMES)), (_IMAGES, len(NAMES)))
    ids, scores, luck = left / 100, rng.uniform(0.2, 1, left.shape), rng.random(left.shape)
    shares = np.full(len(NAMES), 0.3 + 0.07 * min(step, 7))
    shares[0] = 0.9 - 0.05 * abs(min(step, last) - 3)
    shift = np.where(luck < shares, 0, 60)
    labels = np.stack([ids, left, 0 * left, left + 80, 0 * left + 80], axis=2)
    preds = np.stack([ids, np.where(shift, scores / 2, scores), left, shift, left + 80, shift + 80], axis=2)
    return gpu_map.evaluate(list(labels), list(preds), "voc", classes=NAMES, diagnostics=True)


def history_of(folder, steps=range(1, 11), keep=None, stride=1):
    history = gpu_map.History(folder, keep)
    for step in steps:
        history.add(result_at(step), step * stride)
    return history
