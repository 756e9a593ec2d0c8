"""A row for each class or group: its AP, or its change between two results."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple, Sequence

import numpy as np

from ..scoring.precision import mean_of_defined
from ..scoring.scorecard import ClassKey, Scorecard
from ..scoring.setting import Scope
from ..table import Table
from .selection import both_ends, by_falling_value
from .style import BLUE, GREEN, GREY, INK, PALETTE, RED, axes_for, plot_number, say_empty, style_axes
from .text import add_legend, as_typed, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 100
_ROWS_SHOWN_OF_MANY = 40
_LEAST_ROW_HEIGHT = 0.1  # inches


class _BarAxes(NamedTuple):
    ax: Axes
    shown: list[int]  # the indices of the rows that are shown, from the top
    heights: np.ndarray  # where each stands
    font_size: float


class Bars(NamedTuple):
    """One result's bars, by the key of each row."""

    label: str | None
    values: dict[Any, float]
    texts: dict[Any, str]
    ranges: dict[Any, tuple[float, float]] | None = None


def plot_ap(
    card: Scorecard,
    scope: Scope,
    class_indices: Sequence[int] | None = None,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Sorted bars. Where not all classes fit, the best and the weakest."""
    every_ap = scope.ap(card).tolist()
    if class_indices is None:
        class_indices = range(len(every_ap))
    aps = {card.keys[index]: every_ap[index] for index in class_indices}
    ax, series = with_earlier_bars(ax, Bars(label, aps, {key: plot_number(ap) for key, ap in aps.items()}))
    ax = _sorted_bars(ax, series)
    means = [mean_of_defined(np.array(list(bars.values.values()))) for bars in series] if len(aps) > 1 else []
    for mean, colour in zip(means, cycle(PALETTE if len(series) > 1 else [GREY])):
        ax.axvline(mean, color=colour, linestyle="--", linewidth=1.2, zorder=0.9)
    title = "AP by class"
    if scope.in_words:
        title += f" at {printable(scope.in_words)}"
    if not np.isnan(means).all():
        title += f", mean {' and '.join(map(plot_number, means))} (dashed)"
    style_axes(ax, title, "AP", grid="x", keep_tick_sizes=True)
    return ax


def plot_groups(table: Table, level: float, ax: Axes | None = None, label: str | None = None) -> Axes:
    """A bar for each group of images, with its interval."""
    texts = {row.group: f"{plot_number(row.map)}  ({row.images:,} images)" for row in table}
    bars = Bars(
        label, {row.group: row.map for row in table}, texts, {row.group: (row.low, row.high) for row in table}
    )
    ax = _sorted_bars(*with_earlier_bars(ax, bars), right=1.3)
    style_axes(
        ax, "mAP by group of images", f"mAP, with {level * 100:g}% intervals", grid="x", keep_tick_sizes=True
    )
    return ax


def with_earlier_bars(ax: Axes | None, bars: Bars) -> tuple[Axes | None, list[Bars]]:
    """The Axes, cleared if it held other results' bars, and all the bars to draw in it side by side."""
    earlier = [
        vars(container)["bars"] for container in getattr(ax, "containers", ()) if "bars" in vars(container)
    ]
    if ax is not None and earlier:
        ax.clear()
    return ax, [*earlier, bars]


def draw_bars(
    ax: Axes,
    series: Sequence[Bars],
    keys: Sequence[Any],
    heights: np.ndarray,
    font_size: float,
    colours: Any = BLUE,
) -> None:
    """``colours`` serve while there is one result. Several get a colour each."""
    backing = {"facecolor": ax.get_facecolor(), "edgecolor": "none", "pad": 0.4}
    thickness = 0.76 / len(series)
    is_alone = len(series) == 1
    containers = []
    for turn, (bars, colour) in enumerate(zip(series, cycle(PALETTE))):
        middles = heights + thickness * (turn - (len(series) - 1) / 2)
        widths = np.nan_to_num([bars.values.get(key, np.nan) for key in keys])
        containers.append(ax.barh(middles, widths, thickness * 0.95, color=colours if is_alone else colour))
        vars(containers[-1])["bars"] = bars  # for `with_earlier_bars`
        ends = widths
        if bars.ranges is not None:
            low, high = np.nan_to_num([bars.ranges.get(key, (0, 0)) for key in keys]).reshape(-1, 2).T
            ax.hlines(middles, low, high, color=INK, linewidth=1.3)
            ends = np.maximum(widths, high)
        axes_points = 72 * ax.bbox.height / ax.figure.dpi
        bar_points = axes_points / max(heights.max(initial=0) + 1.4, 1) * thickness
        if not is_alone and bar_points < 6:  # too thin for a caption
            continue
        size = font_size if is_alone else min(font_size, bar_points)
        for key, end, middle in zip(keys, ends, middles):
            style: dict = {"textcoords": "offset points", "va": "center", "fontsize": size, "bbox": backing}
            ax.annotate(bars.texts.get(key, ""), (max(end, 0), middle), (4, 0), in_layout=False, **style)
    if len(series) > 1 or series[0].label is not None:
        labels = [
            f"result {n}" if bars.label is None else printable(bars.label, 24)
            for n, bars in enumerate(series, 1)
        ]
        add_legend(ax, containers, labels, loc="upper left", bbox_to_anchor=(1.01, 1))


def _sorted_bars(ax: Axes | None, series: Sequence[Bars], right: float = 1.09) -> Axes:
    """The first result decides the order."""
    keys = list(dict.fromkeys(key for bars in series for key in bars.values))
    order = np.array([series[0].values.get(key, np.nan) for key in keys], float)
    ax, shown, heights, font_size = _bar_axes(keys, order, ax)
    ax.tick_params(axis="y", labelsize=font_size)
    ax.tick_params(axis="x", labelsize=9)
    ax.set(xlim=(0, right), xticks=np.linspace(0, 1, 6))
    draw_bars(ax, series, [keys[index] for index in shown], heights, font_size)
    return ax


def plot_comparison(
    table: Table, mean: tuple[float, float, float], level: float, verdict: str, ax: Axes | None = None
) -> Axes:
    """Each class's change with its interval, coloured where that excludes 0, over the mean's interval.

    ``mean`` is the change of the mAP, with its low and high end, as the table has them for each class.
    """
    delta, low, high = np.array([(row.delta, row.low, row.high) for row in table]).reshape(-1, 3).T
    ax, shown, heights, font_size = _bar_axes([row[0] for row in table], delta, ax)
    style_axes(
        ax, verdict.replace(": ", "\n", 1), f"AP of b minus a, with {level * 100:g}% intervals", grid="x"
    )
    ax.tick_params(axis="y", labelsize=font_size)
    ax.axvline(0, color=GREY, linewidth=1)
    colours = [GREEN if low[index] > 0 else RED if high[index] < 0 else GREY for index in shown]
    if np.isfinite(low[shown]).any():  # older matplotlib warns where there is no line at all
        ax.hlines(heights, low[shown], high[shown], colors=colours, linewidth=1.8)
    ax.scatter(delta[shown], heights, c=colours, s=24, zorder=3)
    if np.isfinite(mean[1:]).all():
        band = ax.axvspan(*mean[1:], color=BLUE, alpha=0.14, linewidth=0)
        line = ax.axvline(mean[0], color=BLUE, linestyle="--", linewidth=1)
        add_legend(ax, [(band, line)], ["mAP"], loc="lower right")
    return ax


def _bar_axes(keys: Sequence[ClassKey], values: np.ndarray, ax: Axes | None) -> _BarAxes:
    """Label a row for each class that fits, by falling value, with a gap that counts the rest."""
    ranked = by_falling_value(values)
    room = len(ranked) if len(ranked) <= _MOST_ROWS else _ROWS_SHOWN_OF_MANY
    ax = axes_for(ax, 7, 1.4 + max(room, 2) * (0.22 if room <= _ROWS_SHOWN_OF_MANY else 0.16))
    inches = ax.bbox.height / ax.figure.dpi
    room = min(room, max(int(inches / _LEAST_ROW_HEIGHT), 2))
    shown = ranked
    if room < len(ranked):
        shown = both_ends([index for index in ranked if not np.isnan(values[index])], room)

    labels = [printable(keys[index], 32) for index in shown]
    heights = np.arange(len(shown))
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
