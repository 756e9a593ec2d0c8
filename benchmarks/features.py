"""The metric's share of a real validation loop, and the cost of diagnostics and of the bootstrap."""

from __future__ import annotations

import importlib
from dataclasses import replace
from functools import partial
from typing import Any, Iterator

import gpu_map
from examples import shapes, ssd, training
from gpu_map.device.runtime import nd

from .contenders import GLUONCV, OUR_COCO, OUR_VOC, feed, fresh
from .data import Options
from .findings import Section, at_most
from .timing import time_in_turn
from .traffic import count_traffic

BOOTSTRAP_DRAWS, BOOTSTRAP_SECONDS = 1000, 10


def demo(options: Options) -> Section:
    ctx, images = options.ctx, shapes.validation_set(options.scaled(500))
    net = training.trained_network(ctx)
    batches = [(nd.array(pixels, ctx), nd.array(labels, ctx)) for _, pixels, labels in images.batches()]

    def calls() -> Iterator[list[Any]]:
        """GluonCV's arguments. It adds 1 to each side, so boxes are scaled to pixels."""
        for pixels, labels in batches:
            preds = ssd.detect(net, pixels)
            found = preds[:, :, 2:] * shapes.SIZE, preds[:, :, :1], preds[:, :, 1:2]
            yield [*found, labels[:, :, 1:] * shapes.SIZE, labels[:, :, :1]]

    stored, setups = list(calls()), {"network": lambda: lambda: list(calls())}
    for contender in (OUR_VOC, GLUONCV):
        metric = importlib.import_module(contender.module).VOC07MApMetric
        setups[contender.name] = fresh(metric, stored)
        setups[f"{contender.name} loop"] = lambda metric=metric: partial(feed, metric(), calls())
    timings = time_in_turn(setups, options.runs)

    columns = ["Metric", "Network alone", "Metric alone", "Metric's share", "Whole loop", "mAP"]
    section, network = Section(f"The demo's validation, {len(images)} images", columns), timings["network"]
    for name in (OUR_VOC.name, GLUONCV.name):
        alone, loop = timings[name], timings[f"{name} loop"]
        share = alone.median / (alone.median + network.median)
        section.rows.append([name, network, alone, f"{share:.0%}", loop, f"{loop.outcome.get()[1]:.4f}"])
    return section


def diagnostics(options: Options) -> Section:
    columns = ["Workload", "Without", "With", "Ratio", "Bytes a detection, with"]
    section = Section("The cost of `diagnostics=True`", columns)
    for name, plain in (("voc", OUR_VOC), ("coco", OUR_COCO)):
        data, thorough = options.workload(name), replace(plain, options={"diagnostics": True})
        setups = {"without": plain.prepare(data, options.ctx), "with": thorough.prepare(data, options.ctx)}
        without, with_ = time_in_turn(setups, options.runs).values()
        run = setups["with"]()
        with count_traffic() as counts:
            run()
        size = counts.bytes_to_host / data.detections
        section.rows.append([name, without, with_, f"{with_.median / without.median:.2f}", f"{size:.1f}"])
    return section


def bootstrap(options: Options) -> Section:
    section = Section(
        f"{BOOTSTRAP_DRAWS:,} bootstrap draws", ["Data", "Detections", "`interval`", "`compare`"]
    )
    for data in (options.workload("voc"), *options.real_sets()):
        a, b = (OUR_VOC.prepare(each, options.ctx)()().result() for each in (data, data.rescored(0)))
        setups = {
            "interval": lambda a=a: partial(a.interval, draws=BOOTSTRAP_DRAWS),
            "compare": lambda a=a, b=b: partial(gpu_map.compare, a, b, draws=BOOTSTRAP_DRAWS),
        }
        timings = time_in_turn(setups, min(options.runs, 3), warm_up=False)
        section.rows.append([data.name, f"{data.detections:,}", *timings.values()])
        section.targets += [
            at_most(
                f"{data.name}: `{name}`, {BOOTSTRAP_DRAWS:,} draws", BOOTSTRAP_SECONDS, timing.median, " s"
            )
            for name, timing in timings.items()
        ]
    return section
