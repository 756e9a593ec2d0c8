"""Precision-recall curves, alone and in a grid, and precision and recall against the score threshold."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Sequence

import numpy as np

from ..scoring.precision import mean_of_defined
from ..scoring.setting import Setting
from ..scoring.sweep import sweep
from .envelope import envelope_steps
from .overlay import Overlay, class_colour
from .selection import both_ends, by_falling_value
from .style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    axes_for,
    new_figure,
    plot_number,
    say_empty,
    shade,
    shown_once,
    style_axes,
    style_curve_axes,
)
from .text import as_typed, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

_MOST_NAMED = 20  # ten colours, solid and dashed
_NAMED_OF_MANY = 10
_MOST_PANELS = 80
_MOST_THRESHOLDS = 4000


def plot_curves(
    setting: Setting,
    class_indices: Sequence[int] | None = None,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Each class's precision envelope. Of very many, only the best and the weakest are coloured and named."""
    own_figure = ax is None
    ax = axes_for(ax, 8, 5)
    ranked = by_falling_value(setting.ap, class_indices)
    defined = [class_index for class_index in ranked if not np.isnan(setting.ap[class_index])]
    named = ranked if len(ranked) <= _MOST_NAMED else both_ends(defined, _NAMED_OF_MANY)
    others = sorted(set(defined) - set(named))

    card = setting.card
    overlay = Overlay(ax, label)
    handles = []
    for class_index in named:
        style: dict = {
            "linewidth": 1.6,
            "drawstyle": "steps-pre",
            **overlay.class_style(int(card.class_ids[class_index])),
        }
        name = (
            f"{overlay.prefix}{printable(card.keys[class_index], 32)}  {plot_number(setting.ap[class_index])}"
        )
        handles += ax.plot(*_envelope(setting, class_index), label=name, **style)
    if len(ranked) == 1:
        shade(ax, *_envelope(setting, ranked[0]), style["color"])
        _mark_recall_grid(ax, setting, ranked[0], style["color"])
    if others:
        handles.insert(
            len(named) // 2, _draw_faintly(ax, setting, others, f"{overlay.prefix}{len(others):,} others")
        )

    # The mean in a title would be that of the last result alone.
    title = (
        _title(setting, ranked) if overlay.is_first else f"Precision against recall{setting_suffix(setting)}"
    )
    style_curve_axes(ax, _subject(setting, ranked) if len(ranked) == 1 else title)
    if not ranked:
        say_empty(ax, "No classes to show")
    overlay.legend(handles, outside_past=4 if own_figure else 6, title="AP", loc="lower left")
    return ax


def plot_grid(setting: Setting, class_indices: Sequence[int] | None = None) -> Figure:
    """A small curve for each class, best first. Of very many, the best and the weakest."""
    ranked = by_falling_value(setting.ap, class_indices)
    title = _title(setting, ranked)
    if len(ranked) > _MOST_PANELS:
        defined = [class_index for class_index in ranked if not np.isnan(setting.ap[class_index])]
        shown = both_ends(defined, _MOST_PANELS)
        title += _what_is_shown(len(shown), len(defined))
    else:
        shown = ranked
    columns = max(len(shown), 1) if len(shown) <= 4 else int(np.ceil(np.sqrt(1.25 * len(shown))))
    rows = max(math.ceil(len(shown) / columns), 1)
    side = 3.6 if columns == 1 else 2.0 if columns <= 6 else 1.5

    # Fixed margins, in inches: a layout engine takes seconds over eighty panels.
    width, height = columns * side + 0.8, rows * side * 0.9 + 1.3
    figure = shown_once(new_figure(width, height, layout="none"))
    margins = {
        "left": 0.75 / width,
        "right": 1 - 0.2 / width,
        "bottom": 0.65 / height,
        "top": 1 - 0.9 / height,
    }
    cells = figure.add_gridspec(rows, columns, wspace=0.14, hspace=0.34, **margins)
    for turn, class_index in enumerate(shown):
        ax = figure.add_subplot(cells[turn])
        _draw_panel(ax, setting, class_index, letters=int(side * 11))
        ax.tick_params(labelleft=turn % columns == 0, labelbottom=turn + columns >= len(shown))
    if not shown:
        ax = figure.add_subplot(cells[0])
        style_curve_axes(ax, "")
        say_empty(ax, "No classes to show")
        return figure
    figure.suptitle(title, y=1 - 0.15 / height, fontsize=12, **as_typed(title))
    figure.supxlabel("Recall", y=0.1 / height, fontsize=10)
    figure.supylabel("Precision", x=0.12 / width, fontsize=10)
    return figure


def plot_thresholds(
    setting: Setting,
    class_indices: Sequence[int] | None = None,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Precision, recall and F1 of the detections that each threshold keeps, pooled over the classes."""
    ax = axes_for(ax, 7, 4.5)
    class_indices = list(range(len(setting.card.keys)) if class_indices is None else class_indices)
    style_axes(ax, _subject(setting, class_indices), "Score threshold")
    ax.set_ylim(0, 1.02)
    swept = sweep(setting, class_indices)
    finite = np.flatnonzero(np.isfinite(swept.thresholds))
    if not len(finite):
        say_empty(ax, "No detections to show")
        return ax

    best = finite[swept.f1[finite].argmax()]
    drawn = _spread(finite, swept.thresholds, best)
    overlay = Overlay(ax, label)
    lines = []
    for name, values, colour in (
        ("Precision", swept.precision, BLUE),
        ("Recall", swept.recall, ORANGE),
        ("F1", swept.f1, GREEN),
    ):
        # Thresholds fall, and one between two scores keeps what the higher score does.
        style: dict = {"drawstyle": "steps-post", "marker": "o" if len(drawn) == 1 else "", "linewidth": 1.8}
        lines += ax.plot(
            swept.thresholds[drawn],
            values[drawn],
            label=overlay.prefix + name,
            color=overlay.colour(colour),
            **style,
        )
    threshold, f1 = swept.thresholds[best], swept.f1[best]
    ax.axvline(threshold, color=GREY, linestyle=":", linewidth=1)
    name = f"{overlay.prefix}Best F1 {f1:.3f} at {threshold:.3g}"
    lines += ax.plot(
        threshold, f1, "o", color=overlay.colour(GREEN), markeredgecolor="white", markersize=8, label=name
    )
    ax.margins(x=0.01)
    backing: dict = {"frameon": True, "framealpha": 0.9, "edgecolor": "none"}
    overlay.legend(lines, loc="best", **backing)
    return ax


def _envelope(setting: Setting, class_index: int) -> tuple[np.ndarray, np.ndarray]:
    curve = setting.curve(class_index)
    return envelope_steps(curve.recall, curve.precision)


def _mark_recall_grid(ax: Axes, setting: Setting, class_index: int, colour: str) -> None:
    """Under the 11-point rule, dot the heights whose mean is the AP."""
    grid = setting.card.rules.recall_grid
    if grid is not None and len(grid) == 11 and setting.gt_counts[class_index]:
        recall, precision = _envelope(setting, class_index)
        heights = precision[np.minimum(np.searchsorted(recall, grid), len(recall) - 1)]
        ax.scatter(grid, heights, s=22, color=colour, zorder=3, clip_on=False, in_layout=False)


def _draw_faintly(ax: Axes, setting: Setting, class_indices: Sequence[int], label: str) -> Line2D:
    """Draw many curves faintly, as one artist, and return a legend handle for them."""
    from matplotlib.collections import LineCollection

    steps = (_envelope(setting, class_index) for class_index in class_indices)
    paths = [np.column_stack([np.repeat(x, 2)[:-1], np.repeat(y, 2)[1:]]) for x, y in steps]
    alpha = float(np.clip(3 / np.sqrt(len(paths)), 0.04, 0.4))
    ax.add_collection(LineCollection(list(paths), colors=GREY, linewidths=0.7, alpha=alpha, zorder=1))
    return ax.plot([], [], color=GREY, linewidth=0.7, label=label)[0]


def _draw_panel(ax: Axes, setting: Setting, class_index: int, letters: int) -> None:
    recall, precision = _envelope(setting, class_index)
    colour = class_colour(int(setting.card.class_ids[class_index]))
    shade(ax, recall, precision, colour)
    ax.plot(recall, precision, drawstyle="steps-pre", color=colour, linewidth=1.3)
    style_axes(ax, printable(setting.card.keys[class_index], letters))
    ax.title.set_fontsize(9)
    ax.set(xlim=(0, 1.01), ylim=(0, 1.03))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks([0, 0.5, 1], ["0", "0.5", "1"])
    ax.tick_params(length=2, labelsize=8)
    ap = setting.ap[class_index]
    # The corner that the curve is least likely to cross.
    x, y, ha, va = (0.05, 0.05, "left", "bottom") if ap >= 0.35 else (0.97, 0.95, "right", "top")
    ax.text(x, y, f"AP {plot_number(ap)}", ha=ha, va=va, fontsize=8.5, transform=ax.transAxes)


def _what_is_shown(shown: int, defined: int) -> str:
    if shown == defined:
        return f"\nthe {shown} that have an AP"
    return f"\nthe {shown // 2} best and the {shown - shown // 2} weakest"


def _spread(points: np.ndarray, thresholds: np.ndarray, best: int) -> np.ndarray:
    """Enough points for the eye: evenly spaced by rank and by value, and the best."""
    if len(points) <= _MOST_THRESHOLDS:
        return points
    rising = -thresholds[points]
    by_rank = np.linspace(0, len(points) - 1, _MOST_THRESHOLDS // 2).astype(int)
    by_value = np.searchsorted(rising, np.linspace(rising[0], rising[-1], _MOST_THRESHOLDS // 2))
    return np.union1d(points[np.append(by_rank, by_value.clip(max=len(points) - 1))], [best])


def _title(setting: Setting, class_indices: Sequence[int]) -> str:
    mean = plot_number(mean_of_defined(setting.ap[list(class_indices)]))
    subject = "AP" if len(class_indices) == 1 else f"{len(class_indices):,} classes, mean AP"
    return f"{subject} {mean}{setting_suffix(setting)}"


def _subject(setting: Setting, class_indices: Sequence[int]) -> str:
    if len(class_indices) == 1:
        return printable(setting.card.keys[class_indices[0]], 40) + setting_suffix(setting)
    return f"{len(class_indices):,} classes pooled{setting_suffix(setting)}"


def setting_suffix(setting: Setting) -> str:
    """For a title: which setting is shown, where the rules have several."""
    if not setting.is_one_of_several:
        return ""
    size = f", {printable(setting.area, 20)}" if setting.area_index else ""
    return f" ({setting.iou_in_words}{size})"
