"""A row for each class: its AP, or its change between two results."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Sequence

import numpy as np

from ..scoring.precision import mean_of_defined
from ..scoring.scorecard import ClassKey, Scorecard
from ..table import Table
from .lettering import add_legend, as_typed, printable
from .selection import both_ends, by_falling_value
from .style import BLUE, GREEN, GREY, RED, axes_for, dress, figure_text, say_empty

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 100
_ROWS_OF_A_CROWD = 40
_LEAST_ROW_HEIGHT = 0.1  # inches


class _BarAxes(NamedTuple):
    ax: Axes
    places: list[int]  # the classes shown, from the top
    heights: np.ndarray  # where each stands
    font_size: float


def plot_ap(card: Scorecard, places: Sequence[int] | None = None, ax: Axes | None = None) -> Axes:
    """Sorted bars. Where not all classes fit, the best and the weakest."""
    ax, shown, heights, font_size = _bar_axes(card.keys, card.ap, places, ax)
    mean = card.mean_ap if places is None else mean_of_defined(card.ap[list(places)])
    has_mean = len(shown) > 1 and not np.isnan(mean)
    dress(ax, f"AP by class, mean {mean:.3f} (dashed)" if has_mean else "AP by class", "AP", grid="x")
    ax.tick_params(axis="y", labelsize=font_size)
    ax.set(xlim=(0, 1.09), xticks=np.linspace(0, 1, 6))
    bars = ax.barh(heights, np.nan_to_num(card.ap[shown]), height=0.72, color=BLUE)
    backing = {"facecolor": ax.get_facecolor(), "edgecolor": "none", "pad": 0.4}
    ax.bar_label(
        bars, [figure_text(ap) for ap in card.ap[shown]], padding=3, fontsize=font_size, bbox=backing
    )
    if has_mean:
        ax.axvline(mean, color=GREY, linestyle="--", linewidth=1.2, zorder=0.9)
    return ax


def plot_comparison(
    table: Table, mean: tuple[float, float, float], level: float, verdict: str, ax: Axes | None = None
) -> Axes:
    """Each class's change with its interval, coloured where that excludes 0, over the mean's interval.

    ``mean`` is the change of the mAP, with its low and high end, as the table has them for each class.
    """
    delta, low, high = np.array([(row.delta, row.low, row.high) for row in table]).reshape(-1, 3).T
    ax, shown, heights, font_size = _bar_axes([row[0] for row in table], delta, None, ax)
    dress(ax, verdict.replace(": ", "\n", 1), f"AP of b minus a, with {level * 100:g}% intervals", grid="x")
    ax.tick_params(axis="y", labelsize=font_size)
    ax.axvline(0, color=GREY, linewidth=1)
    colours = [GREEN if low[place] > 0 else RED if high[place] < 0 else GREY for place in shown]
    if np.isfinite(low[shown]).any():  # older matplotlib warns where there is no line at all
        ax.hlines(heights, low[shown], high[shown], colors=colours, linewidth=1.8)
    ax.scatter(delta[shown], heights, c=colours, s=24, zorder=3)
    if np.isfinite(mean[1:]).all():
        band = ax.axvspan(*mean[1:], color=BLUE, alpha=0.14, linewidth=0)
        line = ax.axvline(mean[0], color=BLUE, linestyle="--", linewidth=1)
        add_legend(ax, [(band, line)], ["mAP"], loc="lower right")
    return ax


def _bar_axes(
    keys: Sequence[ClassKey], values: np.ndarray, places: Sequence[int] | None, ax: Axes | None
) -> _BarAxes:
    """Label a row for each class that fits, by falling value, with a gap that counts the rest."""
    ranked = by_falling_value(values, places)
    room = len(ranked) if len(ranked) <= _MOST_ROWS else _ROWS_OF_A_CROWD
    ax = axes_for(ax, 7, 1.4 + max(room, 2) * (0.22 if room <= _ROWS_OF_A_CROWD else 0.16))
    inches = ax.bbox.height / ax.figure.dpi
    room = min(room, max(int(inches / _LEAST_ROW_HEIGHT), 2))
    shown = ranked
    if room < len(ranked):
        shown = both_ends([place for place in ranked if not np.isnan(values[place])], room)

    labels, heights = [printable(keys[place], 32) for place in shown], np.arange(len(shown))
    if len(shown) < len(ranked):
        # Short of the room, all that is left out is undefined, and would have come last.
        gap = room // 2 if np.count_nonzero(~np.isnan(values[ranked])) > room else len(shown)
        labels.insert(gap, f"… {len(ranked) - len(shown):,} more")
        heights[gap:] += 1
    font_size = float(np.clip(72 * inches / max(len(labels), 1) * 0.85, 6, 9))
    ax.set_yticks(range(len(labels)), labels, **as_typed(*labels))
    ax.set_ylim(max(len(labels), 1) - 0.3, -0.7)
    ax.tick_params(axis="y", length=0)
    if not ranked:
        say_empty(ax, "No classes to show")
    return _BarAxes(ax, shown, heights, font_size)
