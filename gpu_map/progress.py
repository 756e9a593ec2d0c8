"""A progress bar on stderr, shown only where a person is watching."""

from __future__ import annotations

import sys
from typing import Iterable, Sequence, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would leave a thread of its own running


def progress(items: Sequence[Item], label: str) -> Iterable[Item]:
    """The items, under a bar that is wiped at the end. It shows on a terminal and in Jupyter."""
    stream = sys.stderr
    is_watched = stream is not None and (stream.isatty() or type(stream).__module__.startswith("ipykernel"))
    return _Bar(items, desc=label, leave=False) if is_watched else items
