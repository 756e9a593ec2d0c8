"""Why AP is lost: the kinds of error, and the confusion matrix."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, Iterable

import numpy as np

from ..scoring.scorecard import UnknownClassError
from .lettering import as_typed, printable
from .style import BLUE, GREY, ORANGE, PALETTE, PURPLE, RED, axes_for, dress, figure_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..analysis.confusion import Confusion
    from ..analysis.errors import Errors

ERROR_COLOURS = (BLUE, ORANGE, PURPLE, PALETTE[5], RED, GREY)
_MOST_CLASSES = 30
_CLASSES_OF_A_CROWD = 20


def plot_errors(errors: Errors, ax: Axes | None = None) -> Axes:
    """A bar for each kind of error: the AP that it costs, and how many there are."""
    ax = axes_for(ax, 7, 3.2)
    kinds, lost = list(errors.ap_lost), np.array(list(errors.ap_lost.values()))
    xlabel = f"Rise in mAP, from {figure_text(errors.mean_ap)}, if that kind alone were fixed"
    dress(ax, errors.by_class.title, xlabel, grid="x")
    widths = np.nan_to_num(lost)
    bars = ax.barh(range(len(kinds)), widths, height=0.68, color=ERROR_COLOURS)
    counts = [f"{count:,} error{'' if count == 1 else 's'}" for count in errors.counts.values()]
    labels = [f"{figure_text(value)}  ({count})" for value, count in zip(lost, counts)]
    ax.bar_label(bars, labels, padding=4, fontsize=9)
    ax.set_yticks(range(len(kinds)), kinds)
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=(min(widths.min(), 0), widths.max() * 1.42 or 1), ylim=(len(kinds) - 0.4, -0.6))
    return ax


def plot_confusion(confusion: Confusion, classes: Any = None, ax: Axes | None = None) -> Axes:
    """Counts, shaded by their share of the whole row. Of many classes, those most confused."""
    matrix, title = confusion.matrix, confusion.title
    if classes is not None:
        places = _places_of(confusion, classes)
    elif len(confusion.classes) <= _MOST_CLASSES:
        places = list(range(len(confusion.classes)))
    else:
        places = _most_confused(matrix)
        title += f"\nthe {len(places)} most confused of {len(confusion.classes):,} classes"
    places.append(len(confusion.classes))  # background
    counts = matrix[np.ix_(places, places)]
    shares = counts / np.maximum(matrix[places].sum(axis=1, keepdims=True), 1)

    side = float(np.clip(0.33 * len(places), 3, 14))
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
        rule(len(places) - 1.5, color=GREY, linewidth=0.8)

    cell = 72 * min(ax.bbox.width, ax.bbox.height) / ax.figure.dpi / len(places)  # points
    every_label = confusion.labels
    labels = [printable(every_label[place], 24) for place in places]
    style = {"fontsize": min(cell * 0.75, 9), **as_typed(*labels)}
    ax.set_xticks(range(len(places)), labels, rotation=45, ha="right", rotation_mode="anchor", **style)
    ax.set_yticks(range(len(places)), labels, **style)
    font_size = min(cell * 1.5 / max(len(str(counts.max())), 3), 10)
    if font_size >= 4.5:
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if shares[row, column] > 0.35 else "#1f2633"
            text = str(counts[row, column])
            ax.text(
                column, row, text, ha="center", va="center", color=colour, size=font_size, in_layout=False
            )
    return ax


def _places_of(confusion: Confusion, classes: Any) -> list[int]:
    """The rows of classes given by name or id. A named class's id is its row."""
    keys = confusion.classes
    known: dict[Any, int] = {key: row for row, key in enumerate(keys)}
    known.update((row, row) for row, key in enumerate(keys) if isinstance(key, str))
    wanted = list(classes) if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
    for key in wanted:
        if isinstance(key, bool) or not isinstance(key, (str, Integral)) or key not in known:
            listed = ", ".join(map(repr, keys[:20])) + (", ..." if len(keys) > 20 else "")
            raise UnknownClassError(f"no class {key!r}; classes: {listed or 'none'}")
    return list(dict.fromkeys(known[key] for key in wanted))


def _most_confused(matrix: np.ndarray) -> list[int]:
    """The classes of the commonest mix-ups, then those most often lost to or found in the background."""
    mixed = matrix[:-1, :-1]
    truth, detected = np.nonzero(mixed)
    pairs = np.column_stack([truth, detected])[truth != detected]  # (n, 2)
    pairs = pairs[np.argsort(-mixed[pairs[:, 0], pairs[:, 1]], kind="stable")]
    with_background = np.argsort(-(matrix[:-1, -1] + matrix[-1, :-1]), kind="stable")
    ranked = dict.fromkeys([*pairs.ravel().tolist(), *with_background.tolist()])
    return sorted(list(ranked)[:_CLASSES_OF_A_CROWD])
