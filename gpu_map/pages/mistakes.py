"""What mistakes.js and gallery.js read. Groups are as in scenes.py, and galleries are by group."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from ..analysis.errors import error_kinds, errors, kinds_of_misses
from ..analysis.label_issues import REASONS, ranked_suspects
from ..analysis.questions import det_class_indices
from ..scoring.scorecard import origin_of
from .packing import packed
from .scenes import POOLED, Scenes

# A gallery's length: for all classes together, and for one.
WORST_IMAGES, SUSPECTS = (12, 6), (12, 3)


def mistakes_content(scenes: Scenes, delay: float) -> dict[str, Any]:
    """``delay`` puts this result's pictures behind those of a more important one."""
    setting, both = scenes.setting, (scenes.overall, scenes.by_class)
    content = {
        "totals": packed(np.concatenate([part.totals() for part in both]), "i4"),
        "worst": _worst_images(scenes, delay),
        "hasIds": not origin_of(setting.card.records).ids_are_positions,
    }
    if not setting.card.records.has_diagnostics:
        return content
    kinds = error_kinds(setting), kinds_of_misses(setting)
    costs = errors(setting)
    return {
        **content,
        "errors": packed(np.concatenate([part.error_counts(*kinds) for part in both]), "i4"),
        "apLost": packed(np.array([[*costs.ap_lost.values()], *(row[2:] for row in costs.by_class)]), "f8"),
        "confusions": [packed(part.confusions(), "i4") for part in both],
        "suspects": _suspects(scenes, delay),
    }


def picture_rank(group: int, place: int, delay: float = 0) -> float:
    """The galleries of all classes together get their pictures first; then each class gets one in turn."""
    return delay + (place / 100 - 1 if group == POOLED else place)


def _worst_images(scenes: Scenes, delay: float) -> dict[int, list[int]]:
    galleries = defaultdict(list)
    for first_group, (mistakes, limit) in enumerate(zip((scenes.overall, scenes.by_class), WORST_IMAGES)):
        for place, index, image in mistakes.worst_images(limit).tolist():
            group = first_group + index
            galleries[group].append(scenes.of_outcomes(group, image, picture_rank(group, place, delay)))
    return galleries


def _suspects(scenes: Scenes, delay: float) -> dict[int, list[dict[str, Any]]]:
    """As in `label_issues`, a suspect belongs to its label's class and to its detection's."""
    setting = scenes.setting
    # With one more entry at the end, for -1.
    det_groups = np.append(det_class_indices(setting) + 1, POOLED)
    gt_groups = np.append(setting.card.gt_class_indices + 1, POOLED)
    galleries: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for reason, suspicion, det, gt in zip(*(column.tolist() for column in ranked_suspects(setting))):
        labelled, detected = int(gt_groups[gt]), int(det_groups[det])
        groups = [
            group
            for group in {POOLED, labelled, detected}
            if len(galleries[group]) < SUSPECTS[group != POOLED]
        ]
        if not groups:
            continue
        rank = min(picture_rank(group, len(galleries[group]), delay + 0.9) for group in groups)
        suspect = {
            "scene": scenes.of_suspect(det, gt, rank),
            "reason": REASONS[reason],
            "suspicion": round(suspicion, 2),
            "groups": [labelled, detected],
        }
        for group in groups:
            galleries[group].append(suspect)
    return galleries
