"""Tables for a paper, in which names stay text."""

import csv
import io
import pickle

import pytest

import gpu_map

from .evaluations import box, evaluated

pytest.importorskip("pandas")


@pytest.fixture(scope="module")
def results():
    labels, preds = [[(0, *box(0))]] * 2, [[(0, 0.9, *box(0))], []]
    whole = evaluated(labels, preds, class_names=["traffic_light", "=1|2"])
    return {"50% & up": whole, "@night": whole.select([0])}


def test_scaling_leaves_the_remarks_alone(results):
    table = gpu_map.tabulate({**results, "ssd": evaluated([[(0, *box(0))]], [[]], "ssd")})
    scaled = pickle.loads(pickle.dumps(100 * table))
    assert scaled["mAP"].tolist() == [50, 100, 0] and scaled["rules"].tolist() == table["rules"].tolist()
    assert scaled["scored on"].tolist() == ["2 images", "1 of 2 images", "1 image"]


def test_latex(results):
    assert gpu_map.tabulate(results, to="latex").splitlines()[:5:2] == [
        r"\begin{tabular}{lrrrl}",
        r" & mAP & traffic\_light & =1\textbar{}2 & scored on \\",
        r"50\% \& up & 50.0 & 50.0 & -- & 2 images \\",
    ]


def test_markdown_and_csv(results):
    assert gpu_map.tabulate(results, to="markdown").startswith(r"|  | mAP | traffic_light | \=1\|2 |")
    header, _, night = csv.reader(io.StringIO(gpu_map.tabulate(results, to="csv")))
    assert (header[3], night[:2]) == ("'=1|2", ["'@night", "1.0"])
    with pytest.raises(ValueError, match="to must be 'latex'"):
        gpu_map.tabulate(results, to="tex")
