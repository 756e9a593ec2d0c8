"""What a page calls a result or a run."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Sequence, Tuple

Parts = Tuple[str, ...]  # of a path

_LONGEST = 20
# Folders are left out whole before any word is.
_SEPARATORS = (r"[/\\]", r"[/\\\s_.,:=-]")


def source_in_words(source: Any) -> str:
    """A file's or a folder's own name, since a page may be sent to anyone. Data in memory have none."""
    return "".join(path_parts(source)[-1:])


def path_parts(source: Any) -> Parts:
    """The folders from the root down, and the name. Data in memory have none."""
    if not isinstance(source, (str, os.PathLike)):
        return ()
    path = os.path.abspath(source)  # noqa: PTH100 (resolve would follow links to other names)
    return Path(os.fsencode(path).decode(errors="replace")).parts


def told_apart(names: Sequence[str], paths: Sequence[Sequence[Parts]]) -> list[str]:
    """The results' names, with just those folders of their ``paths`` that tell files of one name apart.

    >>> told_apart(["a.npz", "a.npz"], [[("home", "ssd", "a.npz")], [("home", "yolo", "a.npz")]])
    ['ssd/a.npz', 'yolo/a.npz']
    """
    everyones = {path for own in paths for path in own}
    labels = []
    for name, own in zip(names, paths):
        tails = [_shortest_tail(path, everyones - {path}) for path in own if path]
        is_clear = all(len(tail) == 1 for tail in tails)
        labels.append(name if is_clear else " on ".join(str(Path(*tail)) for tail in tails))
    return labels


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


def _shortest_tail(path: Parts, others: set[Parts]) -> Parts:
    tails = (path[-length:] for length in range(1, len(path)))
    return next((tail for tail in tails if all(other[-len(tail) :] != tail for other in others)), path)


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
