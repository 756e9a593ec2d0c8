import math
import pickle

import numpy as np
import pytest

import gpu_map

from ..scenes import random_scene

OBJECT, ELSEWHERE = [0, 0, 50, 50], [100, 100, 150, 150]


def test_a_worked_case():
    """100 images with a person each. By score: 50 TPs, 1 FP, 25 TPs, 10 FPs and 15 TPs."""
    outcomes = [True] * 50 + [False] + [True] * 25 + [False] * 10 + [True] * 15
    preds = [[] for _ in range(100)]
    for rank, is_tp in enumerate(outcomes):
        preds[sum(outcomes[:rank])].append([0, 1 - rank / 200, *(OBJECT if is_tp else ELSEWHERE)])
    preds = [np.reshape(rows, (-1, 6)) for rows in preds]
    answer = gpu_map.evaluate([[[0, *OBJECT]]] * 100, preds).miss_rate()
    # An FPPI of exactly 0.01 is within the first reference, and 0.11 is beyond the fifth.
    assert [row.miss_rate for row in answer.by_fppi] == pytest.approx([0.25] * 5 + [0.1] * 4)
    assert answer.log_average == pytest.approx((0.25**5 * 0.1**4) ** (1 / 9))
    assert (answer.fppi[-1], answer.by_fppi[0].threshold) == (0.11, 1 - 75 / 200)
    assert pickle.loads(pickle.dumps(answer)).by_class == answer.by_class


@pytest.mark.parametrize("protocol", ["voc", "coco"])
def test_each_point_is_what_its_threshold_gives(protocol):
    result = gpu_map.evaluate(*random_scene(4, images=60, objects=4, detections=4), protocol)
    answer = result.miss_rate()
    for row in answer.by_class:
        curve = result.curve(row.class_)
        num_fps = np.round(np.arange(1, len(curve.scores) + 1) * (1 - curve.precision))
        ends_tie = curve.scores != np.append(curve.scores[1:], np.nan)
        rates = [
            1 - max(curve.recall[ends_tie & (num_fps / 60 <= fppi)], default=0)
            for fppi in np.logspace(-2, 0, 9).round(12)  # Some NumPys fall short of 0.1.
        ]
        assert row.log_average == pytest.approx(math.prod(rates) ** (1 / 9), abs=1e-12)
        assert row.log_average == result.miss_rate(row.class_).log_average < 1
    assert "3 classes pooled" in str(answer)


def test_without_detections_misses_or_objects():
    labels, hit, none = [[[0, *OBJECT]]], [[[0, 0.9, *OBJECT]]], [np.empty((0, 6))]
    with pytest.warns(gpu_map.InputWarning, match="no detection"):
        assert gpu_map.evaluate(labels, none).miss_rate().log_average == 1
    assert gpu_map.evaluate(labels, hit).miss_rate().log_average == pytest.approx(1e-10)
    assert math.isnan(gpu_map.evaluate(labels, hit, classes=["a", "b"]).miss_rate("b").log_average)


def test_the_plot_holds_several_results():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    result = gpu_map.evaluate(*random_scene(4, images=60, objects=4, detections=4), classes=list("abcd"))
    ax = result.miss_rate("a").plot(label="a")
    result.miss_rate("d").plot(ax, label="no objects")
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    expected = [f"a: log-average {result.miss_rate('a').log_average:.3f}", "no objects: log-average n/a"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == expected
    assert ax.lines[0].get_ydata()[-1] == result.miss_rate("a").miss_rate[-1]
    pyplot.close(ax.figure)
