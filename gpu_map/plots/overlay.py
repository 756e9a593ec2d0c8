"""Colours that keep their meaning, and several results on one Axes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Iterable

import numpy as np

from .style import PALETTE
from .text import add_legend, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_IN_LEGEND = "gpu_map legend"  # the id of the artists that a later result's legend must keep
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)))


def class_colour(class_id: int) -> str:
    return PALETTE[class_id % len(PALETTE)]


class Overlay:
    """One result's lines on an Axes that may hold those of others. ``label`` names the result."""

    def __init__(self, ax: Axes, label: str | None) -> None:
        self._ax = ax
        self._earlier = [line for line in ax.lines if line.get_gid() == _IN_LEGEND]
        self._colours: dict[str, str] = {}
        self._styles: set[tuple[str, Any]] = set()
        self.prefix = "" if label is None else f"{printable(label, 24)}: "
        self.is_first = not self._earlier

    def colour(self, wanted: str) -> str:
        """That colour, unless an earlier result has it: then a free one, or else a paler one."""
        from matplotlib.colors import to_hex, to_rgb

        if wanted not in self._colours:
            taken = {line.get_color() for line in self._earlier}
            paler = (to_hex(tuple(1 - (1 - np.array(to_rgb(wanted))) * 0.6**turn)) for turn in range(1, 9))
            free = [
                colour
                for colour in (wanted, *PALETTE, *paler)
                if colour not in {*taken, *self._colours.values()}
            ]
            self._colours[wanted] = free[0] if free else wanted
        return self._colours[wanted]

    def class_style(self, class_id: int) -> dict[str, Any]:
        """Classes that share a colour differ in their dashes."""
        colour = self.colour(class_colour(class_id))
        first = class_id // len(PALETTE) % 2
        free = [dashes for dashes in (_DASHES[first], *_DASHES) if (colour, dashes) not in self._styles]
        dashes = free[0] if free else _DASHES[first]
        self._styles.add((colour, dashes))
        return {"color": colour, "linestyle": dashes}

    def legend(self, lines: Iterable[Any], outside_past: int = 6, **options: Any) -> None:
        """For the earlier results' lines and these, by their labels. A long one stands beside the Axes."""
        handles = [*self._earlier, *lines]
        for line in handles:
            line.set_gid(_IN_LEGEND)
        if len(handles) > outside_past:
            options.update(loc="upper left", bbox_to_anchor=(1.01, 1.02), ncol=math.ceil(len(handles) / 22))
        if handles:
            add_legend(self._ax, handles, [str(line.get_label()) for line in handles], **options)
