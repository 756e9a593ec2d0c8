"""One image as two results see it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Sequence

import numpy as np

from .picture import ImageView, plot_image
from .style import new_figure, shown_once
from .text import as_typed, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_before_and_after(
    views: Sequence[ImageView], names: Sequence[str], lost: int, gained: int, image: Any, size: Any
) -> Figure:
    """Side by side, in one frame."""
    figure = shown_once(new_figure(11, 5))
    from matplotlib import pyplot

    axes = figure.subplots(1, 2)
    try:
        for ax, view in zip(axes, views):
            plot_image(view, image, ax, size)
    except Exception:
        pyplot.close(figure)
        raise
    subject = f"Image {printable(views[0].image_id, 48)}"
    x_limits, y_limits = np.array([ax.get_xlim() for ax in axes]), np.array([ax.get_ylim() for ax in axes])
    for ax, name in zip(axes, names):
        ax.set(xlim=(x_limits.min(), x_limits.max()), ylim=(y_limits.max(), y_limits.min()))
        title = ax.get_title().replace("\n", " ").replace(subject, printable(name, 32), 1)
        ax.set_title(title, **as_typed(title))
    height_over_width = float(axes[0].get_aspect()) * np.ptp(y_limits) / np.ptp(x_limits)
    figure.set_figheight(np.clip(5.3 * height_over_width, 2, 6) + (1.3 if image is not None else 1.6))
    title = f"{subject}: {lost:,} lost and {gained:,} gained"
    figure.suptitle(title, **as_typed(title))
    return figure
