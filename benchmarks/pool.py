"""What MXNet's default GPU pool would hold after many epochs, replayed from a CPU context's allocations.

The pool rounds a request up to 4 KiB, and past 2 MiB up to a multiple of 2 MiB. It reuses a freed block
only for the same rounded size, and gives nothing back until the card is nearly full.
"""

from __future__ import annotations

import json
import math
import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple, Sequence
from unittest import mock

import numpy as np

import gpu_map
from gpu_map.device.budget import DEFAULT_MEMORY_MB
from gpu_map.device.ops.mxnet_runtime import mx, nd

from .data import Data, Options
from .findings import Section, at_most
from .kinds_data import varied_calls
from .memory import in_fresh_process

_PAGE = 2**12
_LARGE_PAGE = 2**21
VARIED = "varied"  # a workload whose counts and image sizes change with each image
_MARK = 12_345  # bytes


class Run(NamedTuple):
    workload: str
    metric: str = "COCOMApMetric"
    diagnostics: bool = False
    ragged: bool = False  # whether batch sizes and padding change from call to call


RUNS = [
    Run("voc", "MApMetric"),
    Run("coco"),
    Run("crowded", "MApMetric"),
    Run("crowded"),
    Run("coco", ragged=True),
    Run("coco", diagnostics=True),
    *(Run(VARIED, metric) for metric in ("COCOMaskMetric", "COCOKeypointMetric", "LVISMetric")),
]


def pool(options: Options) -> Section:
    epochs = options.scaled(30, least=3)
    columns = [
        "Workload",
        "Metric",
        "With",
        "Most in use",
        f"Pool after {epochs // 3} epochs",
        f"After {epochs}",
    ]
    section = Section(f"What a GPU's pool would hold, with `memory_mb={DEFAULT_MEMORY_MB}`", columns)
    for run in RUNS:
        data = options.scaled(60, least=2) if run.workload == VARIED else options.workload(run.workload)
        held, in_use = pool_after_epochs(run, data, epochs, DEFAULT_MEMORY_MB)
        extra = "diagnostics" if run.diagnostics else "ragged batches" if run.ragged else ""
        sizes = (f"{size:,.0f} MB" for size in (in_use, held[epochs // 3 - 1], held[-1]))
        section.rows.append([run.workload, run.metric, extra, *sizes])
        what = ", ".join(filter(None, (run.workload, run.metric, extra)))
        section.targets.append(
            at_most(f"{what}: pool after {epochs} epochs", DEFAULT_MEMORY_MB, held[-1], " MB")
        )
    return section


def pool_after_epochs(run: Run, data: Data | int, epochs: int, memory_mb: float) -> tuple[list[float], float]:
    """The MB held after each epoch, and the most in use at once. `VARIED` takes a count of images."""
    # In this engine, memory is allocated and freed in program order. A process can write one trace.
    with mock.patch.dict(os.environ, MXNET_ENGINE_TYPE="NaiveEngine"):
        changes = in_fresh_process(_changes_by_epoch, run, data, epochs, memory_mb)
    return replay(changes)


def replay(epochs: Sequence[Sequence[int]]) -> tuple[list[float], float]:
    """The MB held after each epoch and the most in use, from allocations (+) and releases (-) in bytes."""
    free: Counter[int] = Counter()
    history = []
    held = in_use = most = 0
    for changes in epochs:
        for change in changes:
            page = _LARGE_PAGE if abs(change) > _LARGE_PAGE else _PAGE
            size = math.ceil(abs(change) / page) * page
            if change < 0:
                free[size] += 1
            elif free[size]:
                free[size] -= 1
            else:
                held += size
            in_use += change
            most = max(most, in_use)
        history.append(held / 2**20)
    return history, most / 2**20


def _changes_by_epoch(run: Run, data: Data | int, epochs: int, memory_mb: float) -> list[list[int]]:
    ctx, clock = mx.cpu(1), mx.cpu(0)  # The profiler counts no more contexts than there are cores.
    metric = getattr(gpu_map, run.metric)(ctx=ctx, diagnostics=run.diagnostics, memory_mb=memory_mb)

    def work() -> None:
        for epoch in range(epochs):
            if isinstance(data, int):
                calls = varied_calls(run.metric, epoch, data)
            else:
                calls = ((call, {}) for call in _calls(data, epoch, run.ragged))
            for arrays, keywords in calls:
                metric.update(*arrays, **keywords)
            metric.get()
            metric.reset()
            nd.zeros(_MARK, clock, "uint8")  # marks the end of the epoch in the trace

    changes: list[list[int]] = [[]]
    levels: Counter[str] = Counter()
    for context, level in _memory_levels(work):
        change = level - levels[context]
        levels[context] = level
        if context == "cpu/1":
            changes[-1].append(change)
        elif change == _MARK:
            changes.append([])
    return changes[:-1]


def _calls(data: Data, epoch: int, ragged: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As a network learns, its boxes move and it keeps more or fewer of them."""
    rng = np.random.default_rng(epoch)
    preds = data.preds.copy()
    preds[..., 2:] += rng.normal(0, rng.uniform(0, 10), preds[..., 2:].shape)
    preds[rng.random(preds.shape[:2]) < rng.uniform(-0.1, 0.9), 0] = -1
    start = 0
    while start < len(data):
        stop = start + (rng.integers(1, 2 * data.batch) if ragged else data.batch)
        sides = data.labels[start:stop], preds[start:stop]
        yield tuple(map(_without_spare_rows, sides)) if ragged else sides
        start = stop


def _without_spare_rows(rows: np.ndarray) -> np.ndarray:
    """Padded only as far as the fullest image needs."""
    padding = rows[..., 0] < 0
    order = np.argsort(padding, axis=1, kind="stable")[:, : max((~padding).sum(axis=1).max(), 1)]
    return np.take_along_axis(rows, order[..., None], axis=1)


def _memory_levels(work: Callable[[], Any]) -> Iterator[tuple[str, int]]:
    """A context and the bytes in use on it, at each change during the work."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")  # MXNet deletes the file that it is given
        off = dict.fromkeys(
            ("profile_imperative", "profile_symbolic", "profile_api", "continuous_dump"), False
        )
        mx.profiler.set_config(filename=str(trace), profile_memory=True, **off)
        mx.profiler.set_state("run")
        work()
        mx.profiler.set_state("stop")
        mx.profiler.dump()
        events = json.loads(trace.read_text())["traceEvents"]
    counters = [event for event in events if event.get("ph") == "C" and event["name"].startswith("Memory: ")]
    for event in sorted(counters, key=lambda event: event["ts"]):
        yield event["name"][len("Memory: ") :], event["args"][event["name"]]
