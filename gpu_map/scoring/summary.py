"""COCO's summary figures, and the arrays behind them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..protocol import COCO_RECALL_GRID, COCORules
from ..records import TRUE_POSITIVE
from .precision import mean_of_defined, precision_at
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
    ap, recall, largest = card.ap_by_setting, _recall(card, rules), rules.max_dets[-1]
    sizes = [(a, name, _SUFFIXES.get(name, f"_{name}")) for a, name in enumerate(rules.area_names) if a]

    def at(iou: float) -> np.ndarray:
        return ap[:, 0, np.abs(np.subtract(rules.iou_thresholds, iou)) < 1e-7]

    lines: list[tuple[str, float | None, str, int, np.ndarray]] = [
        ("AP", None, "all", largest, card.ap),
        ("AP50", 0.5, "all", largest, at(0.5)),
        ("AP75", 0.75, "all", largest, at(0.75)),
        *((f"AP{suffix}", None, name, largest, ap[:, a]) for a, name, suffix in sizes),
        *((f"AR{cap}", None, "all", cap, recall[:, 0, :, m]) for m, cap in enumerate(rules.max_dets)),
        *((f"AR{suffix}", None, name, largest, recall[:, a, :, -1]) for a, name, suffix in sizes),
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
    recall = _recall(card, rules)  # (C, A, T, M)
    precision = np.empty((*recall.shape, len(COCO_RECALL_GRID)))  # (C, A, T, M, R)
    for place in range(len(card.keys)):
        for m, cap in enumerate(rules.max_dets):
            curves = precision_at(*card.running_counts(place, cap), COCO_RECALL_GRID)  # (A * T, R)
            precision[place, :, :, m] = curves.reshape(*recall.shape[1:3], -1)
    return precision.transpose(2, 4, 0, 1, 3), recall.transpose(2, 0, 1, 3)


def _recall(card: Scorecard, rules: COCORules) -> np.ndarray:
    """(C, A, T, M), NaN where a class has no objects in a range."""
    detections, matches = card.records.detections, card.records.matches
    assert detections.ranks is not None
    hits = np.empty((len(card.keys), *matches.outcomes.shape[1:], len(rules.max_dets)))
    for place in range(len(hits)):
        rows = card.match_rows(place)
        found, ranks = matches.outcomes[rows] == TRUE_POSITIVE, detections.ranks[matches.detections[rows]]
        for m, cap in enumerate(rules.max_dets):
            hits[place, :, :, m] = found[ranks < cap].sum(axis=0)
    objects = np.where(card.object_counts > 0, card.object_counts, np.nan)  # (C, A)
    return hits / objects[:, :, None, None]
