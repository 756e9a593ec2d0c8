"""A one-line progress bar on stderr, shown only where a person is watching."""

from __future__ import annotations

import sys
import time
from typing import Iterator, Sequence, TypeVar

Item = TypeVar("Item")

_WIDTH = 24
_SECONDS_BETWEEN_DRAWS = 0.1


def progress(items: Sequence[Item], label: str, show: bool | None = None) -> Iterator[Item]:
    """Yield the items under a bar that is wiped at the end. None shows it on a terminal or in Jupyter."""
    if not (_is_watched() if show is None else show):
        yield from items
        return
    line, drawn_at = "", -float("inf")
    try:
        for done, item in enumerate(items):
            if time.monotonic() - drawn_at >= _SECONDS_BETWEEN_DRAWS:
                bar = "#" * (_WIDTH * done // len(items))
                line, drawn_at = f"{label} [{bar:<{_WIDTH}}] {done / len(items):4.0%}", time.monotonic()
                print(f"\r{line}", end="", file=sys.stderr, flush=True)
            yield item
    finally:
        print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)


def _is_watched() -> bool:
    return sys.stderr is not None and (
        sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    )
