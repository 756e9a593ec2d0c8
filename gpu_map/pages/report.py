"""The page for some results, and the page for a run."""

from __future__ import annotations

from typing import Any, Callable, Mapping

from ..analysis.overview import class_table
from ..scoring.scorecard import Scorecard
from ..storage.steps_folder import StepSummary
from ..table import Table
from .content import results_content, steps_content
from .explorer import Explorer, page, plotly_script
from .thumbnails import Thumbnails


def of_results(cards: Mapping[str, Scorecard], images: Any, size: Any, **bootstrap: Any) -> Explorer:
    """The page opens on the first card. ``bootstrap`` may give ``draws``, ``level`` and ``seed``."""
    plotly = plotly_script()
    label, card = next(iter(cards.items()))
    content = results_content(cards, Thumbnails(images, size), **bootstrap)
    table = class_table(card)
    plain = Table(table.columns, table, f"{label}: {table.title}", table.notes)
    return page("Detection report" if len(cards) == 1 else "Comparison of results", plotly, content, plain)


def of_steps(
    summaries: Mapping[int, StepSummary],
    best: int | None,
    card_at: Callable[[int], Scorecard | None],
    plain: Table,
    images: Any,
    size: Any,
) -> Explorer:
    plotly = plotly_script()
    return page(
        "A run over its steps",
        plotly,
        steps_content(summaries, best, card_at, Thumbnails(images, size)),
        plain,
    )
