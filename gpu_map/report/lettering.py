"""Users' text in matplotlib, shown as typed."""

from __future__ import annotations

import unicodedata
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Iterable, Sequence

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend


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

    families = list(rcParams["font.family"])
    unusual = {ord(letter) for text in texts for letter in text if not letter.isascii()}
    fallbacks = _fallback_families(unusual, families) if unusual else []
    return {"parse_math": False, "usetex": False, "fontfamily": families + fallbacks}


def add_legend(ax: Axes, handles: Sequence[Any], labels: Iterable[str], **options: Any) -> Legend:
    """A legend that keeps every label. Left alone, matplotlib drops those that start with an underscore."""
    legend = ax.legend(handles, ["-"] * len(handles), **{"frameon": False, "fontsize": 9, **options})
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=label, **as_typed(label))
    return legend


def _fallback_families(letters: set[int], families: list[str]) -> list[str]:
    """Installed families that have the letters which the usual font lacks, sans-serif ones first."""
    from matplotlib import font_manager

    lacking = letters - _letters_of(font_manager.findfont(font_manager.FontProperties(family=families)))
    # Last Resort claims every letter, and draws a box for each.
    fonts = [
        font for font in font_manager.fontManager.ttflist if "LastResort" not in font.name.replace(" ", "")
    ]
    fallbacks = []
    for font in sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name)):
        if lacking and font.style == "normal" and lacking & _letters_of(font.fname):
            lacking -= _letters_of(font.fname)
            fallbacks.append(font.name)
    return fallbacks


@lru_cache(maxsize=None)
def _letters_of(font_file: str) -> frozenset[int]:
    from matplotlib import font_manager

    try:
        font = font_manager.get_font(font_file)
    except (OSError, RuntimeError):  # removed or damaged since matplotlib listed it
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
