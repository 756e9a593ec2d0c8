"""The interactive explorer: Plotly in a page of its own, with no kernel, widgets or network behind it."""

from __future__ import annotations

import base64
import html
import json
from dataclasses import dataclass
from string import Template
from typing import Any, Mapping

import numpy as np

from ..extras import require
from ..plots.style import PALETTE
from ..scoring.lane import Lane
from ..scoring.precision import mean_of_defined
from ..scoring.scorecard import ClassKey, Scorecard
from .document import asset, document
from .thinning import thinned_curves

POINT_BUDGET = 300_000  # over all results, classes, sizes and IoU thresholds; about 5 MB


@dataclass(frozen=True, repr=False)
class Explorer:
    """Shows itself as a notebook cell's last line. ``html`` is the same as a whole page."""

    html: str

    def _repr_html_(self) -> str:
        # A frame keeps the notebook's styles and scripts, MathJax among them, away from the class names.
        return (
            '<iframe title="Precision-recall explorer" sandbox="allow-scripts allow-downloads" '
            f'style="width:100%;height:590px;border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return "<Explorer: shows in a trusted notebook. Elsewhere, use result.to_html(path).>"


def explore(cards: Mapping[str, Scorecard]) -> Explorer:
    """The first result's curves, with the others laid over them."""
    return Explorer(document("Precision-recall explorer", explorer_markup(cards), "explorer.css"))


def explorer_markup(cards: Mapping[str, Scorecard]) -> str:
    """The explorer's elements, data and scripts, for a page that has explorer.css."""
    plotly = require("plotly.offline", "notebook", "The explorer").get_plotlyjs()
    # With no "<" in it, no name can end the script element that holds the data.
    data = json.dumps(explorer_data(cards), separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    scripts = {"plotly": plotly, "chart": asset("chart.js"), "controls": asset("controls.js")}
    return Template(asset("explorer.html")).substitute(scripts, data=data)


def explorer_data(cards: Mapping[str, Scorecard]) -> dict[str, Any]:
    """What chart.js reads. Its rows are all classes pooled, then every class of any result."""
    keys = list(dict.fromkeys(key for card in cards.values() for key in card.keys))
    subject = next(iter(cards.values()))
    return {
        "palette": PALETTE,
        "names": ["All classes", *map(str, keys)],
        "ious": [_iou_text(iou) for iou in subject.rules.iou_thresholds],
        "openingIou": _iou_text(Lane.select(subject).iou),
        "areas": subject.rules.area_names,
        "results": [_result(label, card, keys, POINT_BUDGET // len(cards)) for label, card in cards.items()],
    }


def _result(label: str, card: Scorecard, keys: list[ClassKey], budget: int) -> dict[str, Any]:
    curve_of = {key: place + 1 for place, key in enumerate(card.keys)}
    wide = card.records.detections.scores.dtype == np.float64
    settings = [
        {
            "iou": _iou_text(lane.iou),
            "area": lane.area,
            "ap": _packed(np.append(mean_of_defined(lane.ap), lane.ap), "<f8"),
            "starts": _packed(np.append(0, np.cumsum(points.lengths)), "<u4"),
            "objects": _packed(points.objects, "<u4"),
            "thresholds": _packed(points.thresholds, "<f8" if wide else "<f4"),
            "hits": _packed(points.hits, "<u4"),
            "kept": _packed(points.kept, "<u4"),
        }
        for lane, points in thinned_curves(card, budget)
    ]
    return {
        "label": str(label),
        "rules": card.heading,
        "wideScores": bool(wide),
        "curveOfRow": [0, *(curve_of.get(key) for key in keys)],
        "settings": settings,
    }


def _iou_text(iou: float) -> str:
    """Also what pairs a threshold with another result's, which may differ from it in the last bit."""
    return f"{iou:.7g}"


def _packed(values: np.ndarray, dtype: str) -> str:
    """Exact, compact, and able to hold the NaN and infinity that JSON cannot."""
    return base64.b64encode(values.astype(dtype).tobytes()).decode("ascii")
