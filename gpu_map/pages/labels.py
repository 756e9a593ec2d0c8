"""What a page calls a result or a run."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Sequence

_LONGEST = 20
# Folders are left out whole before any word is.
_SEPARATORS = (r"[/\\]", r"[/\\\s_.,:=-]")


def source_in_words(source: Any) -> str:
    """A path, from the working folder if it lies there. Data in memory have no name."""
    if not isinstance(source, (str, os.PathLike)):
        return ""
    path = Path(os.fsdecode(source))
    with suppress(ValueError, OSError):
        path = path.relative_to(Path.cwd().parent if path == Path.cwd() else Path.cwd())
    return os.fsencode(path).decode(errors="replace")


def short_labels(labels: Sequence[str]) -> list[str]:
    """For the head of a column, long labels are cut to the parts in which they differ.

    >>> short_labels(["experiments/ssd_baseline/result.npz", "experiments/ssd_mixup/result.npz"])
    ['ssd_baseline', 'ssd_mixup']
    """
    short = list(labels)
    for separator in _SEPARATORS:
        if max(map(len, short)) > _LONGEST:
            short = _without_shared_parts(short, separator)
    short = [_without_middle(label) for label in short]
    return short if len(set(short)) == len(short) else [f"{n}. {text}" for n, text in enumerate(short, 1)]


def _without_shared_parts(labels: list[str], separator: str) -> list[str]:
    """A label that has no part of its own keeps its last."""
    pieces = [re.split(f"({separator})", label) for label in labels]  # part, separator, part, ...
    shared = set.intersection(*(set(of_label[::2]) for of_label in pieces))
    short = []
    for of_label in pieces:
        own = [at for at in range(0, len(of_label), 2) if of_label[at] not in shared] or [len(of_label) - 1]
        short.append(of_label[own[0]] + "".join(of_label[at - 1] + of_label[at] for at in own[1:]))
    return short if all(short) and len(set(short)) == len(short) else labels


def _without_middle(label: str) -> str:
    half = _LONGEST // 2
    return label if len(label) <= _LONGEST else f"{label[: half - 1]}…{label[-half:]}"
