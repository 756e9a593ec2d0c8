import math

import numpy as np
import pytest

import gpu_map

from .evaluations import box, cluttered, diverged, evaluated


def confusion_of(labels, preds, threshold=0.5, names=("cat", "dog", "eel")):
    return diverged([labels], [preds], class_names=names, diagnostics=True).confusion(threshold)


def test_by_hand():
    labels = [(0, *box(0)), (0, *box(1)), (0, *box(2)), (1, *box(3)), (1, *box(4), 1)]
    preds = [
        (0, 0.5, *box(0)),  # a hit, at the threshold itself
        (1, 0.9, *box(0)),  # on a cat that was found
        (1, 0.7, *box(1)),  # outscored for the second cat
        (2, 0.8, *box(1)),
        (1, 0.9, *box(2, 49)),  # too far from the third cat
        (1, 0.4, *box(3)),  # a hit below the threshold, which leaves the dog to be claimed
        (0, 0.6, *box(3, 50)),
        (1, 0.9, *box(4)),  # ignored
    ]
    confusion = confusion_of(labels, preds)
    assert confusion.matrix.tolist() == [[1, 0, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0], [0, 3, 0, 0]]
    assert confusion.labels == ("cat", "dog", "eel", "background")
    assert str(confusion).splitlines()[3].split() == ["background", "dog", "3"]
    assert "true positives 1, wrong class 2, missed 1, other false positives 3" in str(confusion)


def test_equal_claims_go_to_the_lower_class_and_nan_scores_are_not_kept():
    preds = [(2, 0.5, *box(0)), (1, 0.5, *box(0)), (0, math.nan, *box(0))]
    matrix = confusion_of([(0, *box(0))], preds, -math.inf).matrix
    assert np.argwhere(matrix).tolist() == [[0, 1], [3, 2]]


@pytest.mark.parametrize(
    ("protocol", "setting"),
    [("voc", {}), ("ssd", {}), ("coco", {}), ("coco", {"iou_threshold": 0.75, "area": "medium"})],
)
def test_margins_agree_with_the_curves(protocol, setting):
    result = evaluated(*cluttered(6, images=60, flagged=0.15), protocol, diagnostics=True)
    matrix = result.confusion(0.3, **setting).matrix
    assert matrix[:-1, :-1].sum() > matrix.trace()
    for place, name in enumerate(result.ap):
        curve = result.curve(name, **setting)
        kept = np.count_nonzero(curve.scores >= 0.3)
        assert matrix[:, place].sum() == kept
        assert matrix[place, place] / kept == curve.precision[kept - 1]
        assert matrix[place, place] / matrix[place].sum() == curve.recall[kept - 1]


def test_dataframe_tells_background_from_a_class_of_that_name():
    pytest.importorskip("pandas")
    frame = confusion_of([(0, *box(0))], [], names=["background"]).to_dataframe()
    assert frame.loc["background", "(background)"] == 1


@pytest.mark.parametrize(
    ("threshold", "error"), [(math.nan, ValueError), ("0.5", TypeError), (True, TypeError)]
)
def test_bad_threshold(threshold, error):
    with pytest.raises(error, match="threshold must be a number"):
        confusion_of([], [], threshold)


@pytest.mark.slow
def test_65536_classes_need_no_dense_matrix(tmp_path):
    pytest.importorskip("plotly")
    metric = gpu_map.MApMetric(class_names=[str(n) for n in range(2**16)], diagnostics=True)
    metric.update(
        np.array([[65535, 0, 0, 9, 9], [3, 20, 20, 30, 30]]),
        np.array([[7, 1, 0, 0, 9, 9], [3, 1, 20, 20, 30, 30]]),
    )
    result = metric.result()
    confusion = result.confusion(0.5)
    assert np.array(confusion.cells).T.tolist() == [[3, 3, 1], [65535, 7, 1]]
    assert "65535  7" in str(confusion) and "65535" in [
        text.get_text() for text in confusion.plot().get_yticklabels()
    ]
    result.to_html(tmp_path / "a.html")
    assert "matrix" not in vars(confusion) and "confusions" in (tmp_path / "a.html").read_text()
