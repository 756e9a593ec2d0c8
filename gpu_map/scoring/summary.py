"""COCO's summary figures, and the arrays behind them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..protocol import COCO_RECALL_GRID, COCORules
from .hits import Hits
from .precision import mean_of_defined
from .scorecard import Scorecard

_SUFFIXES = {"small": "s", "medium": "m", "large": "l"}


class Statistic(NamedTuple):
    """One line of the summary."""

    key: str
    kind: str  # "AP" or "AR"
    iou: float | None  # None for the mean over all thresholds
    area: str
    cap: int
    value: float


def statistics(card: Scorecard) -> list[Statistic]:
    """The summary in pycocotools' order: twelve figures under the default rules, none for VOC."""
    rules = card.rules
    if not isinstance(rules, COCORules):
        return []
    largest = rules.max_dets[-1]
    sizes = [(a, name, _SUFFIXES.get(name, f"_{name}")) for a, name in enumerate(rules.area_names) if a]

    def at(iou: float) -> np.ndarray:
        return card.ap_in(0)[:, np.abs(np.subtract(rules.iou_thresholds, iou)) < 1e-7]

    lines: list[tuple[str, float | None, str, int, np.ndarray]] = [
        ("AP", None, "all", largest, card.ap),
        ("AP50", 0.5, "all", largest, at(0.5)),
        ("AP75", 0.75, "all", largest, at(0.75)),
        *((f"AP{suffix}", None, name, largest, card.ap_in(a)) for a, name, suffix in sizes),
        *((f"AR{cap}", None, "all", cap, _recall(card, 0, cap)) for cap in rules.max_dets),
        *((f"AR{suffix}", None, name, largest, _recall(card, a, largest)) for a, name, suffix in sizes),
    ]
    return [Statistic(key, key[:2], *setting, mean_of_defined(values)) for key, *setting, values in lines]  # type: ignore


def pycocotools_text(card: Scorecard) -> str:
    """The summary under the default rules as pycocotools prints it, -1 for NaN, since scripts parse it."""
    lines = []
    for _, kind, iou, area, cap, value in statistics(card):
        title = "Average Precision" if kind == "AP" else "Average Recall"
        ious = "0.50:0.95" if iou is None else f"{iou:.2f}"
        figure = -1 if np.isnan(value) else value
        lines.append(
            f" {title:18} ({kind}) @[ IoU={ious:9} | area={area:>6} | maxDets={cap:3} ] = {figure:.3f}"
        )
    return "\n".join(lines)


def coco_arrays(card: Scorecard) -> tuple[np.ndarray, np.ndarray]:
    """Precision (T, 101, C, A, M) and recall (T, C, A, M), for M caps."""
    rules = card.rules
    if not isinstance(rules, COCORules):
        raise ValueError(f"the precision and recall arrays need a COCO result, and this one is {rules}")
    shape = len(rules.iou_thresholds), len(card.keys), len(rules.area_names), len(rules.max_dets)
    precision, recall = np.full((shape[0], len(COCO_RECALL_GRID), *shape[1:]), np.nan), np.empty(shape)
    for area, objects in enumerate(card.object_counts.T):
        for m, cap in enumerate(rules.max_dets):
            curves = Hits.of(card.records, card.class_starts, area, cap).envelope_at(
                COCO_RECALL_GRID, objects
            )
            precision[:, :, objects > 0, area, m] = curves.transpose(0, 2, 1)
            recall[:, :, area, m] = _recall(card, area, cap).T
    return precision, recall


def _recall(card: Scorecard, area: int, cap: int) -> np.ndarray:
    """(C, T), NaN where a class has no objects in the range."""
    hits, ranks, objects = card.hits(area), card.records.detections.ranks, card.object_counts[:, area]
    kept = None if ranks is None or cap == card.rules.cap else ranks[hits.detections] < cap
    return hits.counts(kept) / np.where(objects > 0, objects, np.nan)[:, None]
