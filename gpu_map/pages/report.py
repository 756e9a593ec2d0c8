"""The report: one HTML file that works offline."""

from __future__ import annotations

import os
from html import escape
from typing import Mapping

import numpy as np

from ..analysis.confusion import confusion
from ..analysis.errors import errors
from ..analysis.images import worst_images
from ..analysis.overview import class_table
from ..analysis.questions import setting
from ..analysis.thresholds import OperatingPoint, best_point
from ..plots.diagnosis import ERROR_COLOURS
from ..scoring.lane import Lane
from ..scoring.scorecard import Scorecard
from ..scoring.summary import statistics
from ..storage.atomic import replacing
from ..table import Table, figure
from .document import document
from .explorer import explorer_markup

_MEANINGS = {
    "classification": "right place, wrong class",
    "localization": "right class, poor box",
    "both": "wrong class and poor box",
    "duplicate": "the object was found already",
    "background": "nothing there",
    "missed": "no detection came near",
}


def write_report(path: str | os.PathLike[str], cards: Mapping[str, Scorecard]) -> None:
    """Report on the first result, with the others beside it in the summary and the explorer."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"path must be a string or a Path, got {type(path).__name__}")
    label, card = next(iter(cards.items()))
    lane = Lane.select(card)
    best = best_point(lane)
    about = f"{label}: {card.heading}" if len(cards) > 1 else card.heading
    parts = [
        f"<header><h1>Detection report</h1><p>{escape(about)}</p></header>",
        _summary(lane, best),
        _section("Results", _side_by_side(cards)) if len(cards) > 1 else "",
        _section("Curves", explorer_markup(cards)),
        _section("Classes", _classes(card)),
        _section("Errors", _errors(lane)),
        _mistakes(lane, best),
    ]
    page = document(
        "Detection report", "\n".join(["<main>", *parts, "</main>"]), "explorer.css", "report.css"
    )
    with replacing(path) as file:
        file.write(page.encode("utf-8", "backslashreplace"))


def _summary(lane: Lane, best: OperatingPoint | None) -> str:
    card, records = lane.card, lane.card.records
    defined = np.count_nonzero(~np.isnan(card.ap))
    repeated = f"{records.num_repeated:,} repeats left out" if records.num_repeated else ""
    tiles = [
        ("mAP", figure(card.mean_ap), f"over {defined:,} class{'' if defined == 1 else 'es'}"),
        (
            "Best F1",
            figure(best.f1 if best else np.nan),
            f"at score ≥ {best.threshold:.4g}, {setting(lane)}" if best else "",
        ),
        ("Images", f"{records.num_images:,}", repeated),
        ("Objects", f"{lane.object_counts.sum():,}", "that count toward recall"),
        ("Detections", f"{len(records.detections.scores):,}", ""),
    ]
    details = [(line.key, figure(value), "") for line, value in statistics(card).items()]
    return _tiles(tiles, "tiles") + (_tiles(details, "tiles details") if details else "")


def _side_by_side(cards: Mapping[str, Scorecard]) -> str:
    rows = [(label, card.mean_ap, card.records.num_images, card.heading) for label, card in cards.items()]
    return _table(Table(["result", "mAP", "images", "rules"], rows))


def _classes(card: Scorecard) -> str:
    table = class_table(card)
    note = f"Best F1 is each class's own, at {setting(Lane.select(card))}."
    return _table(Table(table.columns, table, notes=[note]))


def _errors(lane: Lane) -> str:
    if not lane.card.records.has_diagnostics:
        return '<p class="note">Evaluate with <code>diagnostics=True</code> to see why AP is lost.</p>'
    found = errors(lane)
    lost = dict(zip(found.ap_lost, np.nan_to_num(list(found.ap_lost.values())).clip(min=0)))
    rows = [
        f"<div><span><b>{kind}</b> <small>{_MEANINGS[kind]}</small></span>"
        f'<span class="track"><i style="width:{lost[kind] / (max(lost.values()) or 1):.1%};'
        f'background:{colour}"></i></span>'
        f"<b>{figure(value)}</b><small>count {found.counts[kind]:,}</small></div>"
        for (kind, value), colour in zip(found.ap_lost.items(), ERROR_COLOURS)
    ]
    return (
        f'<p class="note">How far the mAP of {figure(found.mean_ap)} at {escape(setting(lane))} would '
        "rise if one kind of error alone were fixed.</p>"
        f'<div class="error-bars">{"".join(rows)}</div>'
        f"<details><summary>By class</summary>{_table(found.by_class)}</details>"
    )


def _mistakes(lane: Lane, best: OperatingPoint | None) -> str:
    """What goes wrong at the threshold of the best F1; without a single hit, at any score."""
    threshold = best.threshold if best else -np.inf
    sections = [_section("Worst images", _table(worst_images(lane, threshold)))]
    if lane.card.records.has_diagnostics:
        mistakes = confusion(lane, threshold)._table()
        shown = Table(mistakes.columns, mistakes, mistakes.title, mistakes.notes[:1])
        sections.append(_section("Commonest mistakes", _table(shown)))
    return f'<div class="columns">{"".join(sections)}</div>'


def _section(heading: str, markup: str) -> str:
    return f'<section id="section-{heading.lower().replace(" ", "-")}"><h2>{heading}</h2>\n{markup}</section>'


def _table(table: Table) -> str:
    return f'<div class="sheet">{table.to_html()}</div>'


def _tiles(tiles: list[tuple[str, str, str]], style: str) -> str:
    cells = (
        f"<div><dt>{escape(name)}</dt><dd><b>{value}</b><small>{escape(note)}</small></dd></div>"
        for name, value, note in tiles
    )
    return f'<dl class="{style}">{"".join(cells)}</dl>'
