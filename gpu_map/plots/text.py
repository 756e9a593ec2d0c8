"""Users' text in matplotlib, shown as typed."""

from __future__ import annotations

import unicodedata
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Iterable, Sequence

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

# matplotlib takes each letter from the first family that has it. These come with Linux, Windows or macOS.
_FALLBACKS = (
    "DejaVu Sans",
    "Noto Sans",
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "Arial Unicode MS",
    "STIXGeneral",
)


def printable(name: object, longest: int = 60) -> str:
    r"""A name on one line, with control characters spelt out and the middle of a very long one left out.

    >>> print(printable("a\tb"), printable("abcdefghij", 7))
    a\tb abc…hij
    """
    text = "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs") else letter
        for letter in str(name)
    )
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def as_typed(*texts: str) -> dict[str, Any]:
    """Text properties under which these are not read as mathematics, in fonts that have their letters."""
    from matplotlib import rcParams

    fallbacks = [] if all(map(str.isascii, texts)) else _installed_fallbacks()
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *fallbacks]}


def add_legend(ax: Axes, handles: Sequence[Any], labels: Iterable[str], **options: Any) -> Legend:
    """A legend that keeps every label. Left alone, matplotlib drops those that start with an underscore."""
    legend = ax.legend(handles, ["-"] * len(handles), **{"frameon": False, **options})
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=label, **as_typed(label))
    return legend


@lru_cache(maxsize=None)
def _installed_fallbacks() -> list[str]:
    """matplotlib logs a warning for each listed family that is not installed."""
    from matplotlib import font_manager

    installed = set(font_manager.get_font_names())
    return [family for family in _FALLBACKS if family in installed]
