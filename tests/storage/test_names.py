"""The keys of `scalars` are distinct, and MLflow takes them."""

import posixpath
import re

import numpy as np
import pytest

import gpu_map

ODD_NAMES = [
    *("/m/07j7r", "m/07j7r", "/m/01g317", "a/", "a", "a//b", "a/b", "/", "//", "", "_", "__"),
    *(".", "..", "...", "./a", "a/.", "a/../b", "../..", "st.bernard", "a b", "a:b", "a\n", "猫", "\ud800"),
    *("x" * 247, "x" * 248, "x" * 249, "y" * 39 + "/" + "y" * 300, "/" * 300),
]


@pytest.fixture(scope="module")
def scalars():
    ids = np.arange(len(ODD_NAMES))[:, None]
    boxes = np.tile([0, 0, 9, 9], (len(ids), 1))
    metric = gpu_map.COCOMApMetric(ODD_NAMES, area_ranges={"/all//": (0, 100)})
    metric.update(np.hstack([ids, boxes]), np.hstack([ids, np.ones_like(ids), boxes]))
    return metric.result().scalars()


def test_keys_are_distinct_and_normal_paths(scalars):
    assert len(scalars) == len(ODD_NAMES) + len(["mAP", "AP", "AP50", "AP75", "AR1", "AR10", "AR100"]) + 2
    for key in scalars:
        assert re.fullmatch(r"[-/\w.]{1,250}", key) and posixpath.normpath(key) == key


def test_keys_that_were_good_do_not_move(scalars):
    good = ["m/07j7r", "a", "a/b", "__", "...", "st.bernard", "猫", "x" * 247]
    assert {f"AP/{name}" for name in good} | {"AP/m/01g317"} <= scalars.keys()


def test_mlflows_own_validator_takes_them(scalars):
    validation = pytest.importorskip("mlflow.utils.validation")
    for key, value in scalars.items():
        assert validation._validate_metric(key, value, timestamp=0, step=0) is None
