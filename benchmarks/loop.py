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
        data = options.workload(name)
        is_coco = name == "coco"
        if options.ctx.device_type == "cpu":
            contexts = [Context("cpu", options.ctx.device_id + n) for n in range(count)]
        else:
            contexts = [options.ctx] * count  # There may be only one GPU.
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
        ratio = added[1] / added[0]
        peer_name = ULTRAFAST.name if is_coco else GLUONCV.name
        cells = [f"{1000 * seconds:,.0f} ms" for seconds in added]
        section.rows.append([name, count, alone, cells[0], peer_name, cells[1], f"{ratio:.2f}"])
        what = f"{name} in a loop, on {count}"
        gap = largest_gap(*(timing.outcome for timing in timings))
        tolerance = COCO_TOLERANCE if is_coco else GLUONCV_TOLERANCE
        section.targets.append(agreement(f"{what}: values of {peer_name}", tolerance, gap))
        if is_coco and count == 1:
            section.targets.append(at_least(f"{what}: time that {peer_name} adds, over ours", 2, ratio, "×"))
    return section


def calling_thread(options: Options) -> Section:
    data = options.workload("coco")
    spent = []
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

    def calls_of(arrays: Sequence[np.ndarray]) -> list[list[Any]]:
        calls = []
        for start in range(0, len(data), data.batch):
            call = []
            for array in arrays:
                shards = np.array_split(array[start : start + data.batch], len(contexts))
                call += [
                    nd.array(shard, ctx, shard.dtype) for shard, ctx in zip(shards, contexts) if len(shard)
                ]
            calls.append(call)
        return calls

    preds, labels = ([data.preds], [data.labels]) if is_coco else data.columns()
    return calls_of(preds), calls_of(labels)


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
    gts = ULTRAFAST.load_gts(data)

    def run() -> np.ndarray:
        parts, waiting = [], []
        seen = 0
        # It copies a batch once the next is queued, so that the network never waits for it.
        for preds, _ in _with_an_empty_last(batches()):
            for shard in waiting:
                parts.append(ULTRAFAST.result_rows(shard.asnumpy(), first_image=seen))
                seen += len(shard)
            waiting = preds
        return ULTRAFAST.summary(ULTRAFAST.evaluate(gts, np.concatenate(parts)))

    return lambda: run


def _with_an_empty_last(batches: Iterator) -> Iterator:
    yield from batches
    yield [], []


def _voc(contender: Any, data: Data, batches: Callable[[], Iterator]) -> Callable[[], Callable[[], Any]]:
    def run(metric: Any) -> np.ndarray:
        for preds, labels in batches():
            metric.update(*preds, *labels)
        return contender.values(metric)

    make = importlib.import_module(contender.module).VOC07MApMetric
    names = data.class_names
    return lambda: partial(run, make(class_names=names))
