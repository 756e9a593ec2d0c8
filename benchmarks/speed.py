"""The workloads beside the peers, and what of their cost carries over to a GPU."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from .contenders import (
    FASTER_COCO_EVAL,
    GLUONCV,
    HOTCOCO,
    OUR_COCO,
    OUR_COCO_WITH_STATS,
    OUR_VOC,
    OUR_VOC_REUSED,
    PYCOCOTOOLS,
    ULTRAFAST,
    Contender,
    run_alone,
)
from .data import Data, Options
from .findings import Section, agreement, at_least, at_most
from .timing import time_in_turn
from .traffic import count_traffic

# For each workload, how many times as fast as each peer.
VOC_TARGETS = {
    "voc": {"GluonCV": 10},
    "voc-batch1": {"GluonCV": 3.5},
    "ssd-raw": {"GluonCV": 3},
    "rcnn-raw": {"GluonCV": 2.5},
    "crowded": {"GluonCV": 2},
}
COCO_TARGETS = {"coco": {"hotcoco": 1, "pycocotools": 50}, "crowded": {"hotcoco": 1}}

# The most op calls for 1,000 images, and bytes to the host for each detection.
TRAFFIC_TARGETS = {("voc", "VOC"): (213, 8.5), ("coco", "COCO"): (560, 16.6)}

COCO_TOLERANCE = 1e-12
# GluonCV leaves the order of equal scores to an unstable sort, and works in the input's precision.
GLUONCV_TOLERANCE = 1e-4

_COLUMNS = ["Workload", "Library", "Time", "Time over ours", "Peak memory", "Largest difference"]


def voc(options: Options) -> Section:
    section = Section("VOC rules", _COLUMNS)
    for data, targets in _sets(VOC_TARGETS, options):
        _race(section, data, [OUR_VOC, OUR_VOC_REUSED, GLUONCV], targets, GLUONCV_TOLERANCE, options)
    return section


def coco(options: Options) -> Section:
    section = Section("COCO rules", _COLUMNS)
    for data, targets in _sets(COCO_TARGETS, options):
        slow = [PYCOCOTOOLS] if options.pycocotools and targets else []
        contenders = [OUR_COCO, OUR_COCO_WITH_STATS, HOTCOCO, ULTRAFAST, FASTER_COCO_EVAL, *slow]
        _race(section, data, contenders, targets, COCO_TOLERANCE, options)
    return section


def traffic(options: Options) -> Section:
    columns = [
        "Workload",
        "Rules",
        "Op calls for 1,000 images",
        "Waits for 1,000 images",
        "Bytes a detection",
    ]
    section = Section("Op calls, waits and bytes to the host", columns)
    for rules, ours, workloads in (("VOC", OUR_VOC, VOC_TARGETS), ("COCO", OUR_COCO, COCO_TARGETS)):
        for data, targets in _sets(workloads, options):
            setup = ours.prepare(data, options.ctx)
            setup()()  # constants are uploaded once for each context
            run = setup()
            with count_traffic() as counts:
                run()
            ops, waits = (1000 * count / len(data) for count in (counts.ops, counts.waits))
            size = counts.bytes_to_host / data.detections
            section.rows.append([data.name, rules, f"{ops:,.0f}", f"{waits:,.0f}", f"{size:.1f}"])
            if targets and (data.name, rules) in TRAFFIC_TARGETS:
                most_ops, most_bytes = TRAFFIC_TARGETS[data.name, rules]
                section.targets += [
                    at_most(f"{data.name}: op calls for 1,000 images", most_ops, ops),
                    at_most(f"{data.name}: bytes to the host for each detection", most_bytes, size),
                ]
    return section


def largest_gap(values: np.ndarray, peer_values: np.ndarray) -> float:
    """Infinite where the shapes differ, or only one side is NaN."""
    undefined = np.isnan(values)
    if values.shape != peer_values.shape or (undefined != np.isnan(peer_values)).any():
        return np.inf
    return float(np.abs(values - peer_values)[~undefined].max(initial=0))


def _sets(targets: dict[str, dict], options: Options) -> Iterator[tuple[Data, dict]]:
    yield from ((options.workload(name), wanted) for name, wanted in targets.items())
    yield from ((data, {}) for data in options.real_sets())


def _race(
    section: Section,
    data: Data,
    contenders: list[Contender],
    targets: dict,
    tolerance: float,
    options: Options,
) -> None:
    """The first contender is the one that the others are held against."""
    setups = {each.name: each.prepare(data, options.ctx) for each in contenders if each is not PYCOCOTOOLS}
    timings = time_in_turn(setups, options.runs)
    ours = timings[contenders[0].name]
    our_values = contenders[0].values(ours.outcome)
    for contender in contenders:
        peak = ""
        if contender is PYCOCOTOOLS:  # too slow for more than one run
            megabytes, timing = run_alone(contender, data, options.ctx)
            values = timing.outcome
            peak = f"{megabytes:,.0f} MB"
        else:
            timing = timings[contender.name]
            values = contender.values(timing.outcome)
            if options.peaks and contender not in (OUR_COCO_WITH_STATS, OUR_VOC_REUSED):
                megabytes, _ = run_alone(contender, data, options.ctx)
                peak = f"{megabytes:,.0f} MB"
        is_peer = not contender.name.startswith("gpu_map")
        ratio = timing.median / ours.median
        gap = largest_gap(our_values, values)
        shown_gap = f"{gap:.2g}" if is_peer else ""
        section.rows.append([data.name, contender.name, timing, f"{ratio:,.2f}", peak, shown_gap])
        what = f"{data.name}, {section.title}"
        if contender.name in targets:
            section.targets.append(
                at_least(f"{what}: speed over {contender.name}", targets[contender.name], ratio, "×")
            )
        if is_peer:
            section.targets.append(agreement(f"{what}: values of {contender.name}", tolerance, gap))
