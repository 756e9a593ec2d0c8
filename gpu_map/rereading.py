"""Mix-ups in boxes that are all at hand, so that the other reading can be scored too."""

from __future__ import annotations

import warnings
from typing import Any, Callable, Iterator

import numpy as np

from .datasets import score
from .findings import Boxes, Findings
from .mixups.readings import Change, Reading, unchanged
from .mixups.sample import Sample, chosen_rows, joined
from .mixups.suspicions import Suspicion, suspicions
from .protocol import MAX_CLASS_ID, MAX_COORDINATE, Rules
from .readers.dataset import BoxTable, Dataset
from .scoring.scorecard import Scorecard

_SAMPLED_OBJECTS = 8192
# The columns of the corners, and of w * h.
_OBJECT, _DETECTION = (slice(1, 5), 7), (slice(2, 6), 6)

Scorer = Callable[[Dataset, Rules], Scorecard]


def quiet_scorer(ctx: Any, memory_mb: float) -> Scorer:
    """For boxes that have been scored once, and have had their warnings."""

    def scorer(dataset: Dataset, rules: Rules) -> Scorecard:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return score(dataset, rules, ctx, False, memory_mb)

    return scorer


def mixups(
    dataset: Dataset, card: Scorecard, findings: Findings, scorer: Scorer
) -> Iterator[tuple[Suspicion, float | None]]:
    """Each with the mAP under its reading, where there is one."""
    for suspicion in suspicions(findings, card.rules, _sample(dataset)):
        reading = suspicion.reading
        if card.rules.iou_type == "segm" and suspicion.reading.options.keys() != {"class_map"}:
            reading = reading._replace(found=None)  # Masks do not fit other images.
        yield (
            suspicion,
            None if reading.found is None else scorer(_reread(dataset, reading), card.rules).mean_ap,
        )


def in_words(suspicion: Suspicion, figure: float | None, as_read: float) -> str:
    figures = "" if figure is None else f"Put right, the detections score {figure:.4f}, not {as_read:.4f}."
    return suspicion.in_words(figures, of_files=True)


def _sample(dataset: Dataset) -> Sample | None:
    truth, found = _boxes(dataset.objects, _OBJECT), _boxes(dataset.detections, _DETECTION)
    if not len(truth.images):
        return None
    scores, count = dataset.detections.values[:, 1], len(dataset.image_ids)
    best = chosen_rows(truth.images, found.images, scores, count, _SAMPLED_OBJECTS)[1]
    return Sample(joined([truth]), found.take(best), dataset.box_formats, dataset.sizes, dataset.other_images)


def _boxes(table: BoxTable, columns: tuple[slice, int]) -> Boxes:
    return Boxes(table.images, table.values[:, 0].astype(np.int64), table.values[:, columns[0]])


def _reread(dataset: Dataset, reading: Reading) -> Dataset:
    def changed(table: BoxTable, columns: tuple[slice, int], change: Change) -> BoxTable:
        old = _boxes(table, columns)
        with np.errstate(all="ignore"):
            new, values = change(old), table.values.copy()
            values[:, 0], values[:, columns[0]] = (
                new.classes,
                new.corners.clip(-MAX_COORDINATE, MAX_COORDINATE),
            )
            if new.corners is not old.corners:
                values[:, columns[1]] = np.diff(values[:, columns[0]].reshape(-1, 2, 2), axis=1).prod(
                    axis=(1, 2)
                )
        if columns is _OBJECT:  # An area that was not stored follows its box.
            follows = (table.values[:, 6] == table.values[:, 7]) | (table.values[:, 6] < 0)
            values[follows, 6] = values[follows, 7]
        kept = (new.images >= 0) & (new.images < len(dataset.image_ids)) & (new.classes <= MAX_CLASS_ID)
        return BoxTable(new.images, values, table.details).take(kept)

    return dataset._replace(
        objects=changed(dataset.objects, _OBJECT, reading.truth),
        detections=changed(dataset.detections, _DETECTION, reading.found or unchanged),
    )
