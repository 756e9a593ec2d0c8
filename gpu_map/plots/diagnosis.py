"""Why AP is lost: the kinds of error, and the confusion matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping, Sequence

import numpy as np

from .lettering import as_typed, printable
from .style import BLUE, GREY, ORANGE, PALETTE, PURPLE, RED, axes_for, dress, figure_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ERROR_COLOURS = (BLUE, ORANGE, PURPLE, PALETTE[5], RED, GREY)


def plot_errors(
    ap_lost: Mapping[str, float], counts: Sequence[int], mean_ap: float, title: str, ax: Axes | None = None
) -> Axes:
    """A bar for each kind of error: the AP that it costs, and how many there are."""
    ax = axes_for(ax, 7, 3.2)
    kinds, lost = list(ap_lost), np.array(list(ap_lost.values()))
    xlabel = f"Rise in mAP, from {figure_text(mean_ap)}, if that kind alone were fixed"
    dress(ax, title, xlabel, grid="x")
    widths = np.nan_to_num(lost)
    bars = ax.barh(range(len(kinds)), widths, height=0.68, color=ERROR_COLOURS)
    counted = [f"{count:,} error{'' if count == 1 else 's'}" for count in counts]
    labels = [f"{figure_text(value)}  ({count})" for value, count in zip(lost, counted)]
    ax.bar_label(bars, labels, padding=4, fontsize=9)
    ax.set_yticks(range(len(kinds)), kinds)
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=(min(widths.min(), 0), widths.max() * 1.42 or 1), ylim=(len(kinds) - 0.4, -0.6))
    return ax


def plot_confusion(
    counts: np.ndarray, row_totals: np.ndarray, keys: Sequence[object], title: str, ax: Axes | None = None
) -> Axes:
    """(n, n) counts with the background last, shaded by their share of the (n,) totals of the whole rows."""
    shares, size = counts / np.maximum(row_totals, 1)[:, None], len(counts)
    side = float(np.clip(0.33 * size, 3, 14))
    ax = axes_for(ax, side + 2.3, side + 1.5)
    from matplotlib.colors import PowerNorm

    # The root makes a mistake of a few percent visible beside the diagonal.
    norm = PowerNorm(0.5, vmin=0, vmax=1)
    shading = ax.imshow(np.ma.masked_equal(shares, 0), cmap="Blues", norm=norm, interpolation="nearest")
    bar = ax.figure.colorbar(
        shading, ax=ax, shrink=0.6, ticks=[0, 0.05, 0.25, 0.5, 1], label="Share of the row"
    )
    bar.ax.tick_params(labelsize=8)
    bar.ax.spines[:].set_visible(False)
    dress(ax, title, "Detected as", "Truth", grid=None)
    ax.spines[:].set_visible(True)
    for rule in (ax.axhline, ax.axvline):
        rule(size - 1.5, color=GREY, linewidth=0.8)

    cell = 72 * min(ax.bbox.width, ax.bbox.height) / ax.figure.dpi / size  # points
    labels = [printable(key, 24) for key in keys]
    style = {"fontsize": min(cell * 0.75, 9), **as_typed(*labels)}
    ax.set_xticks(range(size), labels, rotation=45, ha="right", rotation_mode="anchor", **style)
    ax.set_yticks(range(size), labels, **style)
    font_size = min(cell * 1.5 / max(len(str(counts.max())), 3), 10)
    if font_size >= 4.5:
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if shares[row, column] > 0.35 else "#1f2633"
            text = str(counts[row, column])
            ax.text(
                column, row, text, ha="center", va="center", color=colour, size=font_size, in_layout=False
            )
    return ax
