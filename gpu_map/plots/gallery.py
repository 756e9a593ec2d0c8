"""Boxes cut out of their pictures, in a grid."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Callable, NamedTuple, Sequence

import numpy as np

from .orientation import Orientations
from .picture import box_patch, frame_of, pixels_of
from .style import GREY, new_figure, say_empty, shown_once
from .text import as_typed, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = 6
_CONTEXT = 1.5  # the side of a crop, over the longer side of its box


class Crop(NamedTuple):
    image_id: int | str
    box: np.ndarray  # (4,) corners
    caption: str
    gt_boxes: np.ndarray  # (n, 4) the corners of all its image's ground truth
    corners: np.ndarray | None = None  # (4, 2) of a rotated box, which are drawn in place of ``box``


def plot_gallery(
    crops: Sequence[Crop],
    picture_of: Callable[[Any], Any],
    size: Any,
    normalised: bool,
    from_files: bool,
    title: str,
    colour: str,
) -> Figure:
    """``size`` is the (width, height) that the boxes refer to, or a function from an image id to that."""
    # Before a figure opens, in case a picture is missing.
    cut_outs = []
    orientations = Orientations()
    for crop in crops:
        frame = size(crop.image_id) if callable(size) else size
        gt_boxes = crop.gt_boxes if frame is None else None
        picture = orientations.suited(picture_of(crop.image_id), crop.image_id, gt_boxes, from_files)
        cut_outs.append(_cut_out(pixels_of(picture), crop, frame, normalised))
    orientations.warn()
    columns = max(min(len(crops), _COLUMNS), 1)
    rows = max(math.ceil(len(crops) / columns), 1)
    figure = shown_once(new_figure(max(1.9 * columns, 6), 2.25 * rows + 0.4))
    figure.suptitle(title, fontsize=12, **as_typed(title))
    for number, (crop, (pixels, extent, box, corners, view)) in enumerate(zip(crops, cut_outs), 1):
        ax = figure.add_subplot(rows, columns, number, facecolor="#e9ebef")
        if pixels.size:
            ax.imshow(pixels, extent=extent, cmap="gray", vmin=0, vmax=1)
        ax.add_patch(box_patch(box, corners, fill=False, edgecolor=colour, linewidth=1.8))
        ax.set(xlim=view[:2], ylim=view[2:], xticks=[], yticks=[], aspect=1)
        ax.spines[:].set_color(GREY)
        caption = f"{printable(crop.image_id, 22)}\n{crop.caption}"
        ax.set_title(caption, fontsize=8.5, **as_typed(caption))
    if not crops:
        ax = figure.add_subplot()
        ax.set_axis_off()
        say_empty(ax, "None to show")
    return figure


def _cut_out(pixels: np.ndarray, crop: Crop, size: Any, normalised: bool) -> tuple[Any, ...]:
    """The pixels round a box, their extent, the box, its corners and a square view, all in pixels."""
    sides = np.array(pixels.shape[1::-1])  # width, height
    frame = frame_of(pixels, size, normalised)
    box = crop.box.reshape(2, 2) * sides / frame
    centre = box.mean(axis=0)
    half = max(np.ptp(box, axis=0).max() * _CONTEXT, 8) / 2
    low, high = np.clip([np.floor(centre - half), np.ceil(centre + half)], 0, sides).astype(int)
    view = centre[0] - half, centre[0] + half, centre[1] + half, centre[1] - half
    return (
        pixels[low[1] : high[1], low[0] : high[0]].copy(),
        (low[0], high[0], high[1], low[1]),
        box.ravel(),
        None if crop.corners is None else crop.corners * sides / frame,
        view,
    )
