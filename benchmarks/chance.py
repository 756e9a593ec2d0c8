"""How often chance alone fails a gate's class or flags a group, on real detections.

    python -m benchmarks.chance yolov2_e150.npz yolov2_e260.npz

The files hold padded ``labels`` and ``preds``, of two detectors on the same images. It needs no MXNet.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Sequence

import numpy as np

import gpu_map

DRAWS = 300


def false_alarms(pair: Sequence[gpu_map.Result], size: int, trials: int) -> list[float]:
    """The share of builds that the gate fails with limits of 0 and 0.02, and that a bare 0.02 would.

    A coin decides in each image which detector stands for which side, so neither side is better.
    """
    rng = np.random.default_rng(size)
    failures = []
    for trial in range(trials):
        ids = rng.choice(pair[0].image_ids, size, replace=False)
        is_swapped = rng.random(size) < 0.5
        a, b = (
            gpu_map.merge(
                [first.select(image_ids=ids[~is_swapped]), second.select(image_ids=ids[is_swapped])]
            )
            for first, second in (pair, pair[::-1])
        )
        comparison = gpu_map.compare(a, b, seed=trial, draws=DRAWS)
        by_gate = [not comparison.gate(max_class_drop=limit) for limit in (0, 0.02)]
        failures.append([*by_gate, any(row.delta < -0.02 for row in comparison.by_class)])
    return np.mean(failures, axis=0).tolist()


def random_groups(result: gpu_map.Result, size: int, trials: int) -> list[float]:
    """Their mean mAP; the share whose interval holds the whole set's; and the share inside their baseline."""
    rng = np.random.default_rng(size)
    rows: list = []
    while len(rows) < trials:
        count = min(result.num_images // size, trials - len(rows))
        ids = rng.choice(result.image_ids, count * size, replace=False).tolist()
        groups = {id_: position // size for position, id_ in enumerate(ids)}
        rows += result.by(groups, seed=len(rows), draws=DRAWS).by_group
    values = [(row.map, row.low <= result.mean_ap <= row.high, not row.flag) for row in rows]
    return np.mean(values, axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs=2)
    parser.add_argument("--trials", type=int, default=200, help="for each row (default: 200)")
    given = parser.parse_args()
    pair = []
    for path in given.files:
        with np.load(path) as arrays:
            pair.append(gpu_map.evaluate(list(arrays["labels"]), list(arrays["preds"]), "voc07"))

    print("| Images | Mean mAP | Interval holds the whole set's | Inside the baseline |\n|--:|--:|--:|--:|")
    for size in (50, 100, 200, 1000):
        mean_ap, held, inside = random_groups(pair[1], size, given.trials)
        print(f"| {size:,} | {mean_ap:.3f} | {held:.1%} | {inside:.1%} |", flush=True)
    print("\n| Images | Limit 0 | Limit 0.02 | Limit 0.02, with no test |\n|--:|--:|--:|--:|")
    for size in (300, 1000):
        shares = " | ".join(f"{share:.1%}" for share in false_alarms(pair, size, given.trials))
        print(f"| {size:,} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
