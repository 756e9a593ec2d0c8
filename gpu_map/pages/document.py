"""A whole HTML page that needs nothing but itself."""

from __future__ import annotations

import html
from pathlib import Path
from string import Template


def asset(name: str) -> str:
    """The text of a file that ships beside this module."""
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def document(title: str, body: str, *stylesheets: str) -> str:
    """Wrap ``body``, which is markup, in a page that is forbidden to load anything."""
    style = "\n".join(map(asset, stylesheets))
    return Template(asset("document.html")).substitute(title=html.escape(title), style=style, body=body)
