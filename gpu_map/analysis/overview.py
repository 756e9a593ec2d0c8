"""A result at a glance: its table, and its figures for a tracker."""

from __future__ import annotations

from typing import Any, Iterable

import numpy as np

from ..scoring.precision import mean_of_defined
from ..scoring.scorecard import Scorecard
from ..scoring.setting import Setting
from ..scoring.summary import by_class, statistics
from ..scoring.sweep import sweep
from ..storage.names import tag_stems
from ..table import Table, figure
from .questions import setting_in_words


def class_table(card: Scorecard) -> Table:
    """Each class's AP, counts, best F1 and share of the summary."""
    setting = Setting.select(card)
    columns: dict[str, Iterable[Any]] = {
        "class": card.keys,
        "AP": card.ap.tolist(),
        "objects": setting.gt_counts.tolist(),
        "detections": np.diff(card.class_starts).tolist(),
        "best F1": (_best_f1(setting, place) for place in range(len(card.keys))),
    }
    for line in card.rules.summary:
        if line.class_ids is None and (
            line.kind == "AP" or (line.area, line.cap) == ("all", card.rules.det_limit)
        ):
            values = by_class(card, line)
            columns.setdefault(
                line.key, values.mean(axis=1).tolist() if values.size else [np.nan] * len(values)
            )
    return Table(list(columns), zip(*columns.values()), card.heading, _summary(setting))


def scalars(card: Scorecard, aps: np.ndarray | None = None) -> dict[str, float]:
    """The mAP, and those of the summary's figures and the classes' APs that are defined, by tag."""
    aps, summary = (
        card.ap if aps is None else aps,
        {line.key: value for line, value in statistics(card).items()},
    )
    tags, class_tags = tag_stems(tuple(summary)), tag_stems(card.keys)
    figures = {tags[key]: value for key, value in summary.items()}
    figures.update((f"AP/{class_tags[key]}", ap) for key, ap in zip(card.keys, aps.tolist()))
    return {
        "mAP": mean_of_defined(aps),
        **{tag: value for tag, value in figures.items() if not np.isnan(value)},
    }


def _best_f1(setting: Setting, place: int) -> float:
    if not setting.gt_counts[place]:
        return float("nan")
    return float(sweep(setting, [place]).f1.max(initial=0))


def _summary(setting: Setting) -> list[str]:
    card, records = setting.card, setting.card.records
    classes = _counted(int(np.count_nonzero(~np.isnan(card.ap))), "class", "classes")
    lines = [
        f"mAP {figure(card.mean_ap)} over {classes} and {_counted(records.num_images, 'image', 'images')}"
    ]
    if card.rules.summary:
        figures = statistics(card).items()
        for kind in ("AP", "AR"):
            lines.append(
                ", ".join(f"{one.key} {figure(value)}" for one, value in figures if one.kind == kind)
            )
        lines.append(f"Best F1 is at {setting_in_words(setting)}.")
    if records.num_repeated:
        lines.append(f"Left out: {_counted(records.num_repeated, 'repeated image', 'repeated images')}.")
    return lines


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
