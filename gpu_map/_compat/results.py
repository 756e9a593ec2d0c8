"""The functions that earlier pickles of results and of tables' rows call, and the forms that they hold."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np


def unpickled_result(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    return _public("Result")._from_document(header, arrays)


def unpickled_row(columns: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return _public("Table")(columns, [values])[0]


def sparse_cells(cells: Any) -> tuple[np.ndarray, ...]:
    """A confusion matrix's rows, columns and counts. Format 1 pickled the whole matrix instead."""
    return (*np.nonzero(cells), cells[cells != 0]) if isinstance(cells, np.ndarray) else tuple(cells)


def outcome_in(verdict: str) -> str:
    """A comparison of formats 1 and 2 has its outcome only as a sentence."""
    outcomes = {
        "b is better than a": "better",
        "b is worse than a": "worse",
        "No clear difference": "unclear",
        "Too few images to tell": "too few images",
        "Nothing to compare": "undefined",
    }
    return outcomes[verdict.partition(":")[0]]


def _public(name: str) -> Any:
    """Looked up late, since the modules of those classes import this one."""
    return getattr(importlib.import_module("gpu_map"), name)
