"""A progress bar on stderr, shown only where a person is watching."""

from __future__ import annotations

import sys
from typing import Iterable, Sequence, TypeVar

Item = TypeVar("Item")


def progress(items: Sequence[Item], label: str) -> Iterable[Item]:
    """The items, under a bar that is wiped at the end. It shows on a terminal and in Jupyter."""
    stream = sys.stderr
    is_watched = stream is not None and (stream.isatty() or type(stream).__module__.startswith("ipykernel"))
    if not is_watched:
        return items
    from tqdm import tqdm  # It would be a sixth of the time that importing gpu_map takes.

    class Bar(tqdm):
        monitor_interval = 0  # tqdm would leave a thread of its own running

    return Bar(items, desc=label, leave=False)
