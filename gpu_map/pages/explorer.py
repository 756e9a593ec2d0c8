"""The explorer: one page, with no kernel, widgets or network behind it. Saved to a file, it is the report."""

from __future__ import annotations

import html
import json
import os
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from ..extras import require
from ..plots.style import PALETTE
from ..public import public
from ..storage.atomic import checked_file_path, replacing
from ..table import Table

# They share one scope, in this order.
_BASICS = ("data", "curves", "words", "state")
_SCRIPTS = (*_BASICS, "summary", "classes", "chart", "readout", "steps", "mistakes", "frame", "main")


@public
@dataclass(frozen=True, repr=False)
class Explorer:
    """The interactive page that ``explore()`` returns. It shows itself as a notebook cell's last line.

    Attributes
    ----------
    html : str
        The same as a whole page, which needs no network.
    """

    html: str

    def _repr_html_(self) -> str:
        # A frame keeps the notebook's styles and scripts, MathJax among them, away from the class names.
        return (
            '<iframe title="Precision-recall explorer" sandbox="allow-scripts allow-downloads" '
            f'style="width:100%;height:900px;border:0" onload="{html.escape(_asset("notebook.js"))}" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return "<Explorer: shows in a trusted notebook. Elsewhere, use to_html(path).>"


def plotly_script() -> str:
    """Asked for first, so that a missing extra is known before the work."""
    return require("plotly.offline", "notebook", "The explorer").get_plotlyjs()


def page(title: str, plotly: str, content: dict[str, Any], plain: Table) -> Explorer:
    """``plain`` is what shows where scripts do not run."""
    palette = PALETTE[:-1]  # The last is too like the black of all classes together.
    # With no "<" in it, no name can end the script element that holds the data.
    data = json.dumps({**content, "palette": palette}, separators=(",", ":"), allow_nan=False)
    markup = Template(_asset("page.html")).substitute(
        title=title,
        style=_asset("page.css"),
        plain=plain.to_html(max_rows=2000),
        data=data.replace("<", r"\u003c"),
        plotly=plotly,
        scripts="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )
    return Explorer(markup)


checked_path = checked_file_path


def write(path: str | os.PathLike[str], explorer: Explorer) -> None:
    with replacing(path) as file:
        file.write(explorer.html.encode("utf-8", "backslashreplace"))


def _asset(name: str) -> str:
    return (Path(__file__).parent / "assets" / name).read_text(encoding="utf-8")
