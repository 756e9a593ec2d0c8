"""How well `Result.label_issues` finds faults that are planted in real labels, beside cleanlab.

    python -m benchmarks.label_issues yolov2_e260.npz

The file holds padded ``labels`` and ``preds``, and each image's width and height as ``image_sizes``.
It needs no MXNet, so cleanlab may live in an environment of its own.
"""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path
from typing import Callable, Sequence

import numpy as np

import gpu_map

SPOILED_SHARE = 0.1
FIRST = 150

# From an image's labels (n, 6), the row to spoil, its size, all labels (G, 6) and a generator: new labels.
Fault = Callable[[np.ndarray, int, np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


def dropped(
    rows: np.ndarray, row: int, size: np.ndarray, pool: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    return np.delete(rows, row, axis=0)


def renamed(
    rows: np.ndarray, row: int, size: np.ndarray, pool: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """To any other class."""
    rows = rows.copy()
    rows[row, 0] = rng.choice(np.setdiff1d(pool[:, 0], rows[row, 0]))
    return rows


def moved(
    rows: np.ndarray, row: int, size: np.ndarray, pool: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """By 20 to 40% of each side, and cut off at the image's edges."""
    rows = rows.copy()
    shift = (rows[row, 3:5] - rows[row, 1:3]) * rng.uniform(0.2, 0.4, 2) * rng.choice([-1, 1], 2)
    rows[row, 1:5] = np.clip(rows[row, 1:5] + np.tile(shift, 2), 0, np.tile(size, 2))
    return rows


def invented(
    rows: np.ndarray, row: int, size: np.ndarray, pool: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The class and the size of any label, anywhere in the image."""
    model = rng.choice(pool)
    sides = np.minimum(model[3:5] - model[1:3], size)
    corner = rng.uniform(0, size - sides)
    return np.vstack([rows, [model[0], *corner, *(corner + sides), 0]])


def doubled(
    rows: np.ndarray, row: int, size: np.ndarray, pool: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """As if drawn again: each edge is off by a normal 3% of its side."""
    copy = rows[row].copy()
    copy[1:5] += np.tile(copy[3:5] - copy[1:3], 2) * rng.normal(0, 0.03, 4)
    return np.vstack([rows, copy])


# Each with the reason that should be given for it.
FAULTS: dict[Fault, str] = {
    dropped: "unlabelled",
    renamed: "wrong class",
    moved: "misplaced",
    invented: "nothing there",
    doubled: "duplicate",
}
EXPERIMENTS: dict[str, list[Fault]] = {
    **{fault.__name__: [fault] for fault in FAULTS},
    "dropped or renamed": [dropped, renamed],
    "any of the five": list(FAULTS),
}


def planted(
    labels: Sequence[np.ndarray], sizes: np.ndarray, faults: Sequence[Fault], seed: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """The labels with one fault in a tenth of the images, and each image's right reason, or ""."""
    rng = np.random.default_rng(seed)
    pool = np.concatenate(labels)
    pool = pool[pool[:, 5] == 0]
    spoiled = list(labels)
    reasons = np.full(len(labels), "", object)
    eligible = [image for image, rows in enumerate(labels) if (rows[:, 5] == 0).any()]
    for image in rng.choice(eligible, round(SPOILED_SHARE * len(labels)), replace=False):
        fault = faults[rng.integers(len(faults))]
        row = rng.choice(np.flatnonzero(labels[image][:, 5] == 0))
        spoiled[image] = fault(labels[image], row, sizes[image], pool, rng)
        reasons[image] = FAULTS[fault]
    return spoiled, reasons


def cleanlab_ranking(labels: Sequence[np.ndarray], preds: Sequence[np.ndarray]) -> np.ndarray:
    """The images, worst first, by ObjectLab's score with its defaults. Difficult objects are labels to it."""
    from cleanlab.object_detection.rank import get_label_quality_scores

    num_classes = int(max(rows[:, 0].max(initial=0) for rows in (*labels, *preds))) + 1
    quality = get_label_quality_scores(
        [{"bboxes": rows[:, 1:5], "labels": rows[:, 0].astype(int)} for rows in labels],
        [[rows[rows[:, 0] == id_][:, [2, 3, 4, 5, 1]] for id_ in range(num_classes)] for rows in preds],
        verbose=False,
    )
    return np.argsort(quality, kind="stable")


def image_precisions(images: Sequence[int], is_spoiled: np.ndarray) -> tuple[float, float]:
    """The share of the first images that are spoiled, and the ranking's AP. An unlisted image adds 0."""
    hits = is_spoiled[list(dict.fromkeys(images))]
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return hits[:FIRST].sum() / FIRST, precision[hits].sum() / is_spoiled.sum()


def measure(
    labels: Sequence[np.ndarray], preds: Sequence[np.ndarray], reasons: np.ndarray, with_cleanlab: bool
) -> dict[str, float]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpu_map.GpuMapWarning)  # Spoiled labels may look misread.
        result = gpu_map.evaluate(list(labels), list(preds), "voc", diagnostics=True)
    is_spoiled = reasons != ""
    issues = result.label_issues(limit=None)
    first = issues[:FIRST]
    fps = [row for name in result.ap for row in result.false_positives(name, limit=FIRST)]
    fps = sorted(fps, key=lambda row: -row.score)[:FIRST]
    values = {
        "rows": sum(is_spoiled[row.image_id] for row in first) / FIRST,
        "rows, with the right reason": sum(reasons[row.image_id] == row.reason for row in first) / FIRST,
        "FPs by score": sum(is_spoiled[row.image_id] for row in fps) / FIRST,
    }
    values["images"], values["AP"] = image_precisions([row.image_id for row in issues], is_spoiled)
    if with_cleanlab:
        ranking = cleanlab_ranking(labels, preds).tolist()
        values["cleanlab's images"], values["cleanlab's AP"] = image_precisions(ranking, is_spoiled)
    return values


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="a planting for each")
    parser.add_argument("--only", choices=EXPERIMENTS, nargs="+", default=list(EXPERIMENTS))
    parser.add_argument("--no-cleanlab", action="store_true")
    given = parser.parse_args(argv)
    with np.load(given.file) as arrays:
        labels, preds = ([rows[rows[:, 0] >= 0] for rows in arrays[name]] for name in ("labels", "preds"))
        sizes = arrays["image_sizes"]
    print(f"The share of the first {FIRST} that are in spoiled images, and the AP of the images' ranking.\n")
    for number, name in enumerate(given.only):
        runs = []
        for seed in given.seeds:
            spoiled, reasons = planted(labels, sizes, EXPERIMENTS[name], seed)
            runs.append(measure(spoiled, preds, reasons, not given.no_cleanlab))
        if not number:
            print(f"| Fault | {' | '.join(runs[0])} |\n|---|{'--:|' * len(runs[0])}")
        means = (f"{np.mean([run[column] for run in runs]):.3f}" for column in runs[0])
        print(f"| {name} | {' | '.join(means)} |", flush=True)


if __name__ == "__main__":
    main()
