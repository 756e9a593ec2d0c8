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

    families = tuple(rcParams["font.family"])
    unusual = {letter for text in texts for letter in text if not letter.isascii()}
    fallbacks = {_fallback_family(letter, families) for letter in unusual}
    return {"parse_math": False, "usetex": False, "fontfamily": [*families, *sorted(filter(None, fallbacks))]}


def add_legend(ax: Axes, handles: Sequence[Any], labels: Iterable[str], **options: Any) -> Legend:
    """A legend that keeps every label. Left alone, matplotlib drops those that start with an underscore."""
    legend = ax.legend(handles, ["-"] * len(handles), **{"frameon": False, "fontsize": 9, **options})
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=label, **as_typed(label))
    return legend


@lru_cache(maxsize=None)
def _fallback_family(letter: str, families: tuple[str, ...]) -> str | None:
    """An installed family that has the letter; None if the usual font has it, or none does."""
    from matplotlib import font_manager

    if _has_letter(font_manager.findfont(font_manager.FontProperties(family=list(families))), letter):
        return None
    upright = [font for font in font_manager.fontManager.ttflist if font.style == "normal"]
    for font in sorted(upright, key=lambda font: ("Sans" not in font.name, font.name)):
        # Last Resort claims every letter, and draws a box for each.
        if not font.name.replace(" ", "").lstrip(".").startswith("LastResort") and _has_letter(
            font.fname, letter
        ):
            return font.name
    return None


def _has_letter(font_file: str, letter: str) -> bool:
    from matplotlib import font_manager

    try:
        font = font_manager.get_font(font_file)
    except (OSError, RuntimeError):  # removed or damaged since matplotlib listed it
        return False
    return font.scalable and font.get_char_index(ord(letter)) != 0
