"""What someone without MXNet does with a `Result`: ``python -I bare_user.py [--extras]``.

It runs where gpu_map is installed bare, so it imports nothing from the tests. Without the extras, a call that
needs one must name it.
"""

import importlib.util
import pickle
import sys
from pathlib import Path

import numpy as np

import gpu_map

assert importlib.util.find_spec("mxnet") is None
assert np.__version__.startswith("2.")
assert "site-packages" in gpu_map.__file__

# In each image a TP, an FP that outranks it, and a miss: precision 1/2 up to recall 1/2.
labels = [np.array([[0, 0, 0, 90, 90], [0, 200, 200, 290, 290]])] * 40
preds = [np.array([[0, 0.9, 400, 400, 490, 490], [0, 0.8, 0, 0, 90, 72]])] * 40
result = gpu_map.evaluate(labels, preds, "coco", names=["cat"], diagnostics=True)
AP50 = 0.5 * 51 / 101


def close(value, expected):
    return abs(value - expected) < 1e-12


def saved_and_loaded():
    result.save("result.npz")
    return gpu_map.load("result.npz")


def picture(image_id):
    return np.zeros((500, 500, 3), np.uint8)


BARE = {
    "mean_ap": lambda: close(result.mean_ap, 0.7 * AP50),  # an IoU of 0.8 passes seven thresholds
    "ap": lambda: result.ap == {"cat": result.mean_ap},
    "stats": lambda: close(result.stats["AP50"], AP50),
    "scalars": lambda: result.scalars()["AP/cat"] == result.mean_ap,
    "rules": lambda: result.rules.protocol == "coco",
    "class_names": lambda: result.class_names == ("cat",),
    "image_ids": lambda: result.image_ids == list(range(40)),
    "num_images": lambda: result.num_images == 40,
    "warnings": lambda: not result.warnings,
    "repairs": lambda: not result.repairs,
    "num_repeated": lambda: result.num_repeated == 0,
    "curve": lambda: result.curve("cat").recall[-1] == 0.5,
    "coco_arrays": lambda: result.coco_arrays()[0].shape == (10, 101, 1, 4, 3),
    "select": lambda: result.select(min_score=0.85).mean_ap == 0,
    "by": lambda: len(result.by(lambda image_id: image_id % 2).by_group) == 2,
    "rescore": lambda: close(result.rescore(protocol="voc").mean_ap, 0.25),
    "explain": lambda: "VOC all-point" in str(result.explain(0.25)),
    "operating_point": lambda: result.operating_point().threshold == 0.8,
    "operating_points": lambda: result.operating_points().thresholds == {"cat": 0.8},
    "calibration": lambda: close(result.calibration().ece, 0.55),
    "interval": lambda: close(result.interval(draws=20).low, result.mean_ap),
    "errors": lambda: result.errors().counts["background"] == 40,
    "confusion": lambda: result.confusion().matrix.tolist() == [[40, 40], [40, 0]],
    "worst_images": lambda: result.worst_images()[0].misses == 1,
    "false_positives": lambda: len(result.false_positives("cat", limit=None)) == 40,
    "misses": lambda: len(result.misses("cat", limit=None)) == 40,
    "miss_rate": lambda: result.miss_rate().miss_rate[-1] == 0.5,
    "label_issues": lambda: "unlabelled" in {row.reason for row in result.label_issues(limit=None)},
    "save": lambda: saved_and_loaded().mean_ap == result.mean_ap,
}
WITH_EXTRAS = {
    "plot": lambda: result.plot().has_data(),
    "plot_grid": lambda: result.plot_grid().axes,
    "plot_ap": lambda: result.plot_ap().has_data(),
    "plot_thresholds": lambda: result.plot_thresholds().has_data(),
    "draw": lambda: result.draw(0).patches,
    "gallery": lambda: result.gallery("cat", picture, limit=2).axes,
    "explore": lambda: "cat" in result.explore()._repr_html_(),
    "to_html": lambda: result.to_html("page.html") or Path("page.html").exists(),
    "detections": lambda: len(result.detections()) == 80,
    "objects": lambda: len(result.objects()) == 80,
    "to_dataframe": lambda: len(result.to_dataframe()) == 1,
}

assert {*BARE, *WITH_EXTRAS} == {name for name in dir(result) if not name.startswith("_")}
for name, check in BARE.items():
    assert check(), name
for name, check in WITH_EXTRAS.items():
    try:
        assert check(), name
    except ImportError as error:
        assert "--extras" not in sys.argv and "pip install" in str(error), (name, error)

assert pickle.loads(pickle.dumps(result)).mean_ap == result.mean_ap
assert gpu_map.compare(result, result, draws=20).delta == 0
halves = [result.select(image_ids=range(start, start + 20)) for start in (0, 20)]
assert gpu_map.merge(halves).mean_ap == result.mean_ap
gpu_map.History("history").add(result, 3)
assert gpu_map.History("history").best().step == 3
