"""Each result held against each other, as headline.js, columns.js and gallery.js read it."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from itertools import permutations
from typing import Any, Sequence

import numpy as np

from ..analysis.bootstrap import resampled_ap
from ..analysis.comparison import compare_resampled, outcome_in_words
from ..analysis.gate import FEWEST_IMAGES_OF_A_CLASS, images_of_each_class
from ..analysis.intervals import method_note
from ..analysis.pairing import paired
from ..scoring.scorecard import ClassKey, Scorecard
from .mistakes import picture_rank
from .packing import packed
from .scenes import POOLED, Scenes

CHANGED_IMAGES = (4, 2)  # from each end: for all classes together, and for one


def pairs_content(
    results: Sequence[Scenes], keys: Sequence[ClassKey], level: float, seed: int, num_samples: int
) -> dict[str, Any]:
    """By "b a", the results' numbers: what `compare(a, b)` gives, or why it refuses."""
    resampled = lru_cache(maxsize=None)(lambda card: resampled_ap([card], num_samples, seed)[0])
    pairs: dict[str, Any] = {}
    for baseline, subject in permutations(range(len(results)), 2):
        a, b = results[baseline].setting.card, results[subject].setting.card
        try:
            paired(a, b)
        except ValueError as error:
            pairs[f"{subject} {baseline}"] = {"refusal": str(error)}
            continue
        comparison = compare_resampled(a, b, resampled(a), resampled(b), level)
        ends = {row.class_: (row.low, row.high) for row in comparison.by_class}
        by_row = [(comparison.low, comparison.high), *(ends.get(key, (np.nan, np.nan)) for key in keys)]
        pairs[f"{subject} {baseline}"] = {
            "outcome": outcome_in_words(comparison.outcome, comparison.names),
            "level": f"{level * 100:g}%",
            "method": method_note(a, num_samples),
            "ends": packed(np.array(by_row), "f8"),
            "judged": packed(_is_judged(a, keys), "i1"),
            # All pairs of many results would swell the page.
            "changed": _changed_images(results[baseline], results[subject], keys)
            if 0 in (baseline, subject)
            else None,
        }
    return pairs


def _is_judged(card: Scorecard, keys: Sequence[ClassKey]) -> np.ndarray:
    """By row, whether the class is in enough images for a claim, as a gate asks."""
    num_images = dict(zip(card.keys, images_of_each_class(card).tolist()))
    return np.array([True, *(num_images.get(key, 0) >= FEWEST_IMAGES_OF_A_CLASS for key in keys)])


def _changed_images(a: Scenes, b: Scenes, keys: Sequence[ClassKey]) -> dict[int, Any]:
    """By row: in how many images ``b`` makes more mistakes and fewer, and the scenes at both ends."""
    groups_a, groups_b = (_groups_by_row(side, keys) for side in (a, b))
    rows, images, more = _more_mistakes(a, b, groups_a, groups_b)  # (n,) each
    changed: dict[int, Any] = defaultdict(lambda: {"worse": 0, "better": 0, "scenes": []})
    for name, sign in (("worse", 1), ("better", -1)):
        order = np.flatnonzero(sign * more > 0)
        order = order[np.lexsort((-sign * more[order], rows[order]))]
        places = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
        for row, count in zip(*(column.tolist() for column in np.unique(rows[order], return_counts=True))):
            changed[row][name] = count
        is_shown = places < np.where(rows[order] == POOLED, *CHANGED_IMAGES)
        for at, place in zip(order[is_shown], places[is_shown].tolist()):
            row, image = int(rows[at]), int(images[at])
            rank = picture_rank(row, place, delay=-0.5)
            scenes = [a.of_outcomes(groups_a[row], image, rank), b.of_outcomes(groups_b[row], image, rank)]
            changed[row]["scenes"].append(scenes)
    return changed


def _groups_by_row(scenes: Scenes, keys: Sequence[ClassKey]) -> dict[int, int]:
    group_of = {key: group for group, key in enumerate(scenes.setting.card.keys, 1)}
    return {POOLED: POOLED, **{row: group_of[key] for row, key in enumerate(keys, 1) if key in group_of}}


def _more_mistakes(
    a: Scenes, b: Scenes, groups_a: dict[int, int], groups_b: dict[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(n,) each: a row that both have, an image, and b's false positives and misses there less a's."""
    num_images = max(a.setting.card.records.num_images, 1)
    cells = []  # row * I + image, for each mistake
    for side, groups in ((a, groups_a), (b, groups_b)):
        row_of = np.array(sorted(groups, key=groups.__getitem__))  # by group
        indices, images = side.by_class.groups_and_images()
        cells.append(
            np.concatenate([side.overall.groups_and_images()[1], row_of[indices + 1] * num_images + images])
        )
    distinct, positions = np.unique(np.concatenate(cells), return_inverse=True)
    more = np.bincount(positions, np.repeat([-1, 1], list(map(len, cells))))
    rows, images = np.divmod(distinct, num_images)
    shared = np.isin(rows, list(groups_a.keys() & groups_b.keys()))
    return rows[shared], images[shared], more[shared]
