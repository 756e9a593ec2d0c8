"""Each evaluation added to a `History`: what ``history`` writes."""

from __future__ import annotations

from typing import Any

from ...history import History
from ...result import Result
from ...storage.atomic import writable_folder


class HistoryOutput:
    def __init__(self, history: History) -> None:
        self._history = history

    @staticmethod
    def checked(given: Any) -> History:
        history = given if isinstance(given, History) else History(given)
        writable_folder(history.folder, "history")
        return history

    @staticmethod
    def last_step(history: History) -> int | None:
        return max(history.steps, default=None)

    def __call__(self, step: int, result: Result) -> None:
        self._history.add(result, step)
