"""The keywords that choose rules. Each protocol and each kind declares its own."""

from __future__ import annotations

from typing import Iterable

from ..structures.kind import KINDS
from ..structures.rules import PROTOCOLS, option_names


def rule_option_names() -> list[str]:
    """Every keyword for an option that some registered protocol or kind takes."""
    names = ["iou_type", "iou_threshold"]
    for protocol in PROTOCOLS:
        names += option_names(protocol)
    for kind in KINDS.values():
        names += kind.option_names()
    # Rules hold their thresholds under the plural, which `make_rules` fills from ``iou_threshold``.
    return [name for name in dict.fromkeys(names) if name != "iou_thresholds"]


def refuse_unknown_keywords(keywords: Iterable[str], function: str) -> None:
    """Raise as Python does for a keyword that no protocol or kind has. `make_rules` judges the others."""
    known = rule_option_names()
    for keyword in keywords:
        if keyword not in known:
            raise TypeError(f"{function}() got an unexpected keyword argument {keyword!r}")
