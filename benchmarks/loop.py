"""What a training run pays: the time added to its validation loop, and the CPU time of its thread."""

from __future__ import annotations

import importlib
import statistics
import time
from functools import partial
from typing import Any, Callable, Iterator, Sequence

import numpy as np

import gpu_map
from gpu_map.device.ops.mxnet_runtime import Context, nd

from . import network
from .contenders import GLUONCV, HOTCOCO, OUR_COCO_WITH_STATS, OUR_VOC, ULTRAFAST
from .data import Data, Options
from .findings import Section, agreement, at_least, at_most
from .speed import COCO_TOLERANCE, GLUONCV_TOLERANCE, largest_gap
from .timing import time_in_turn

SECONDS_A_BATCH = 0.03


def added_time(options: Options) -> Section:
    columns = [
        "Workload",
        "Contexts",
        "The loop alone",
        "gpu_map adds",
        "Peer",
        "The peer adds",
        "Peer over ours",
    ]
    section = Section(f"Time added to a validation loop, at {1000 * SECONDS_A_BATCH:g} ms a batch", columns)
    for name, count in (("coco", 1), ("coco", 4), ("voc", 1)):
        data, is_coco = options.workload(name), name == "coco"
        kind, first = options.ctx.device_type, options.ctx.device_id
        contexts = [Context(kind, first + n * (kind == "cpu")) for n in range(count)]
        outputs, labels = _sharded(data, contexts, is_coco)
        batches = partial(_batches, outputs, labels)
        ours, peer = (_our_coco, _coco_peer) if is_coco else (partial(_voc, OUR_VOC), partial(_voc, GLUONCV))
        setups = {
            "alone": lambda b=batches: partial(_idle, b),
            "ours": ours(data, batches),
            "peer": peer(data, batches),
        }
        alone, *timings = time_in_turn(setups, options.runs).values()
        added = [statistics.median(np.subtract(timing.seconds, alone.seconds)) for timing in timings]
        ratio, peer_name = added[1] / added[0], ULTRAFAST.name if is_coco else GLUONCV.name
        cells = [f"{1000 * seconds:,.0f} ms" for seconds in added]
        section.rows.append([name, count, alone, cells[0], peer_name, cells[1], f"{ratio:.2f}"])
        what, gap = f"{name} in a loop, on {count}", largest_gap(*(timing.outcome for timing in timings))
        tolerance = COCO_TOLERANCE if is_coco else GLUONCV_TOLERANCE
        section.targets.append(agreement(f"{what}: values of {peer_name}", tolerance, gap))
        if is_coco and count == 1:
            section.targets.append(at_least(f"{what}: time that {peer_name} adds, over ours", 2, ratio, "×"))
    return section


def calling_thread(options: Options) -> Section:
    data, spent = options.workload("coco"), []
    ours = OUR_COCO_WITH_STATS.prepare(data, options.ctx)

    def measured(run: Callable[[], Any]) -> None:
        start = time.thread_time()
        run()
        spent.append(time.thread_time() - start)

    setups = {"ours": lambda: partial(measured, ours()), "peer": HOTCOCO.prepare(data, options.ctx)}
    peer = time_in_turn(setups, options.runs)["peer"]
    seconds = statistics.median(spent[1:])  # without the warm-up
    return Section(
        "CPU time of the calling thread",
        ["Workload", "gpu_map's calling thread", "hotcoco's whole time", "Ratio"],
        [[data.name, f"{1000 * seconds:,.0f} ms", peer, f"{seconds / peer.median:.2f}"]],
        [
            at_most(
                "coco: CPU time of the calling thread, over hotcoco's time", 0.5, seconds / peer.median, "×"
            )
        ],
    )


def _sharded(data: Data, contexts: Sequence[Any], is_coco: bool) -> tuple[list[list[Any]], list[list[Any]]]:
    """For each call, the network's outputs and the labels: a shard for each context, argument by argument."""
    preds, labels = data.preds, data.labels
    sides = ([preds], [labels]) if is_coco else data.columns()
    outputs, truth = (
        [
            [
                nd.array(shard, ctx, shard.dtype)
                for array in arrays
                for shard, ctx in zip(
                    np.array_split(array[start : start + data.batch], len(contexts)), contexts
                )
                if len(shard)
            ]
            for start in range(0, len(data), data.batch)
        ]
        for arrays in sides
    )
    return outputs, truth


def _batches(outputs: list[list[Any]], labels: list[list[Any]]) -> Iterator[tuple[list[Any], list[Any]]]:
    return zip(network.outputs(outputs, SECONDS_A_BATCH), labels)


def _idle(batches: Callable[[], Iterator]) -> None:
    for _ in batches():
        pass


def _our_coco(data: Data, batches: Callable[[], Iterator]) -> Callable[[], Callable[[], Any]]:
    def run(metric: Any) -> np.ndarray:
        for preds, labels in batches():
            metric.update(labels, preds)
        return np.nan_to_num(list(metric.result().stats.values()), nan=-1)

    names = data.class_names
    return lambda: partial(run, gpu_map.COCOMApMetric(names))


def _coco_peer(data: Data, batches: Callable[[], Iterator]) -> Callable[[], Callable[[], Any]]:
    """It has the ground truth already, copies each batch to the host, and scores at the end."""
    truth = ULTRAFAST.load_truth(data)

    def run() -> np.ndarray:
        parts, seen, waiting = [], 0, []
        # It copies a batch once the next is queued, so that the network never waits for it.
        for preds, _ in _with_an_empty_last(batches()):
            for shard in waiting:
                parts.append(ULTRAFAST.result_rows(shard.asnumpy(), first_image=seen))
                seen += len(shard)
            waiting = preds
        return ULTRAFAST.summary(ULTRAFAST.evaluate(truth, np.concatenate(parts)))

    return lambda: run


def _with_an_empty_last(batches: Iterator) -> Iterator:
    yield from batches
    yield [], []


def _voc(contender: Any, data: Data, batches: Callable[[], Iterator]) -> Callable[[], Callable[[], Any]]:
    def run(metric: Any) -> np.ndarray:
        for preds, labels in batches():
            metric.update(*preds, *labels)
        return contender.figures(metric)

    make, names = importlib.import_module(contender.module).VOC07MApMetric, data.class_names
    return lambda: partial(run, make(class_names=names))
