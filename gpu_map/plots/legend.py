"""Where a legend goes, so that it hides nothing."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Sequence

from .style import font_size, is_narrow, width_in_points
from .text import add_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LETTER_WIDTH = 0.56  # of the font's size, on average


def place_legend(
    ax: Axes, handles: Sequence[Any], labels: Sequence[str], outside_past: int, **options: Any
) -> None:
    """In the Axes if it has at most ``outside_past`` entries, else beside it; and below a narrow one."""
    if not handles:
        return
    if is_narrow(ax) and len(handles) > min(outside_past, 1):
        options.update(_below(ax, labels))
    elif len(handles) > outside_past:
        rows = max(72 * ax.bbox.height / ax.figure.dpi // (1.25 * font_size("legend.fontsize")), 4)
        options.update(loc="upper left", bbox_to_anchor=(1.01, 1.02), ncol=math.ceil(len(handles) / rows))
    add_legend(ax, handles, labels, labelspacing=0.25, **options)


def _below(ax: Axes, labels: Sequence[str]) -> dict[str, Any]:
    """Under the ticks and the label of the x axis, in as many columns as fit."""
    from matplotlib.transforms import ScaledTranslation

    label_lines = ax.get_xlabel().count("\n") + 1
    drop = 8 + font_size("xtick.labelsize") + 1.2 * label_lines * font_size("axes.labelsize")  # points
    entry_width = font_size("legend.fontsize") * (_LETTER_WIDTH * max(map(len, labels)) + 3.2)
    return {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, 0),
        "bbox_transform": ax.transAxes + ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans),
        "ncol": max(int(width_in_points(ax) / entry_width), 1),
        "title": None,
        "frameon": False,
        "handlelength": 1.6,
        "handletextpad": 0.5,
        "columnspacing": 1,
    }
