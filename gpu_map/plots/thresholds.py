"""Precision, recall and F1 against the score threshold."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Sequence

import numpy as np

from ..scoring.printed_thresholds import threshold_text
from ..scoring.setting import Setting
from ..scoring.sweep import sweep
from .curves import subject_of
from .overlay import DASHES, Overlay
from .style import INK, axes_for, say_empty, style_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_THRESHOLDS = 4000


def plot_thresholds(
    setting: Setting,
    class_indices: Sequence[int] | None = None,
    ax: Axes | None = None,
    label: str | None = None,
    color: Any = None,
) -> Axes:
    """Precision, recall and F1 of the detections that each threshold keeps, pooled over the classes."""
    ax = axes_for(ax, 7, 4.5)
    class_indices = list(range(len(setting.card.keys)) if class_indices is None else class_indices)
    style_axes(ax, subject_of(setting, class_indices), "Score threshold")
    ax.set_ylim(0, 1.02)
    swept = sweep(setting, class_indices)
    finite = np.flatnonzero(np.isfinite(swept.thresholds))
    if not len(finite):
        say_empty(ax, "No detections to show")
        return ax

    best = finite[swept.f1[finite].argmax()]
    drawn = _spread(finite, swept.thresholds, best)
    overlay = Overlay(ax, label, color)
    lines = []
    for name, values, dashes in (
        ("Precision", swept.precision, DASHES[1]),
        ("Recall", swept.recall, DASHES[2]),
        ("F1", swept.f1, DASHES[0]),
    ):
        # Thresholds fall, and one between two scores keeps what the higher score does.
        style: dict = {"drawstyle": "steps-post", "marker": "o" if len(drawn) == 1 else "", "linewidth": 1.6}
        style.update(color=overlay.colour, linestyle=dashes, label=overlay.prefix + name)
        drawn_lines = ax.plot(swept.thresholds[drawn], values[drawn], **style)
        if overlay.is_alone:
            lines += drawn_lines
        elif overlay.is_first:  # One key to the dashes serves all results.
            lines += ax.plot([], [], color=INK, linestyle=dashes, linewidth=1.2, label=name)
    threshold, f1 = swept.thresholds[best], swept.f1[best]
    short = threshold_text(threshold, setting.card.records.detections.scores[swept.rows])
    name = f"{overlay.prefix}Best F1 {f1:.3f} at {short}"
    lines += ax.plot(
        threshold, f1, "o", color=overlay.colour, markeredgecolor="white", markersize=8, label=name
    )
    ax.margins(x=0.01)
    backing: dict = {"frameon": True, "framealpha": 0.9, "edgecolor": "none"}
    overlay.legend(lines, loc="best", **backing)
    return ax


def _spread(points: np.ndarray, thresholds: np.ndarray, best: int) -> np.ndarray:
    """Enough points for the eye: evenly spaced by rank and by value, and the best."""
    if len(points) <= _MOST_THRESHOLDS:
        return points
    rising = -thresholds[points]
    by_rank = np.linspace(0, len(points) - 1, _MOST_THRESHOLDS // 2).astype(int)
    by_value = np.searchsorted(rising, np.linspace(rising[0], rising[-1], _MOST_THRESHOLDS // 2))
    return np.union1d(points[np.append(by_rank, by_value.clip(max=len(points) - 1))], [best])
