"""The page for some results, and the page for a run."""

from __future__ import annotations

from typing import Any, Mapping

from ..analysis.overview import class_table
from ..scoring.scorecard import Scorecard
from ..table import Table
from .content import results_content
from .explorer import Page, plotly_script
from .pictures import Pictures
from .run import Run, run_content


def of_results(
    cards: Mapping[str, Scorecard], images: Any, size: Any, is_named: bool = True, **bootstrap: Any
) -> Page:
    """The page opens on the first card. ``bootstrap`` may give ``draws``, ``level`` and ``seed``."""
    plotly_script()  # so that a missing extra is known before the work
    label, *others = cards
    title = label if is_named or others else "Detection report"
    if others:
        title += f" and {others[0] if len(others) == 1 else f'{len(others)} other results'}"
    table = class_table(cards[label])
    plain = Table(table.columns, table, f"{label}: {table.title}", table.notes)
    return Page.of(title, results_content(cards, Pictures(images, size), **bootstrap), plain)


def of_run(title: str, run: Run, images: Any, size: Any) -> Page:
    plotly_script()
    return Page.of(title, run_content(run, Pictures(images, size)), run.table)
