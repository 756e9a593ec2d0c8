"""Pictures draw rotated boxes by their corners."""

import numpy as np
import pytest

from gpu_map import evaluate

TP = [[10, 0], [100, 90], [90, 100], [0, 10]]
FP = [[190, 0], [200, 10], [110, 100], [100, 90]]
SMALL_MISS = [[110, 0], [200, 90], [190, 100], [100, 10]]
LARGE_MISS = [[20, 120], [90, 120], [90, 190], [20, 190]]  # Its upright box is the smaller.


def picture_of(image_id):
    return np.zeros((200, 200, 3), np.uint8)


def rotated_result():
    labels = [[0, *np.ravel(corners)] for corners in (TP, SMALL_MISS, LARGE_MISS)]
    preds = [[0, 0.9, *np.ravel(TP)], [0, 0.8, *np.ravel(FP)], [0, 0.7, *[np.nan] * 8]]
    with pytest.warns(UserWarning, match="diverged"):
        return evaluate([labels], [preds], "dota", diagnostics=True)


def outlines(ax):
    return [patch.get_xy()[:4].tolist() for patch in ax.patches]


def test_draw():
    ax = rotated_result().draw(0, threshold=0, images=picture_of)
    assert outlines(ax) == [TP, FP, SMALL_MISS, LARGE_MISS]


@pytest.mark.parametrize(
    ("kind", "expected"), [("false_positives", [FP]), ("misses", [LARGE_MISS, SMALL_MISS])]
)
def test_gallery_scales_the_corners_to_the_picture(kind, expected):
    figure = rotated_result().gallery(0, picture_of, kind=kind, size=(400, 100))
    assert [outlines(ax)[0] for ax in figure.axes] == (np.array(expected) * [0.5, 2]).tolist()
