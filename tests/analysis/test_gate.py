"""The gate for a build, in Python and as a command."""

import json

import numpy as np
import pytest

import gpu_map
from gpu_map.analysis.gate import _t_quantile
from gpu_map.cli import main

from .evaluations import box, evaluated

NAMES = ["a|b", "cat", "rare"]


def finding(counts):
    """Of 100, 100 and 5 objects, each in its own image, the first so many are found."""
    labels = [[(class_id, *box(0))] for class_id, count in enumerate((100, 100, 5)) for _ in range(count)]
    found = np.concatenate([np.arange(whole) < count for count, whole in zip(counts, (100, 100, 5))])
    preds = [[(rows[0][0], 0.9, *box(0))] if is_found else [] for rows, is_found in zip(labels, found)]
    return evaluated(labels, preds, class_names=NAMES)


@pytest.fixture(scope="module")
def pair():
    return finding((100, 100, 5)), finding((70, 98, 0))


def test_each_rule_has_its_line(pair):
    comparison = gpu_map.compare(*pair)
    gate = comparison.gate(max_drop=0.1, max_class_drop=0.01, min_map=0.6)
    assert gate.failures == (
        "the mAP fell by 0.4400, from 1.0000 to 0.5600; the limit is 0.1",
        "1 class fell by more than 0.01, beyond chance: a|b by 0.3000",
        "the mAP is 0.5600; it must be at least 0.6",
    )
    assert not gate and gate.failed_classes == ("a|b",)
    assert "within chance: cat by 0.0200" in str(gate) and "too few images to judge: rare by 1.0000" in str(
        gate
    )
    assert comparison.gate(max_drop=0.44, max_class_drop=0.3, min_map=0.56).passed


def test_a_gate_that_judged_no_class_does_not_pass():
    classes = [image % 5 for image in range(45)]
    old = evaluated([[(one, *box(0))] for one in classes], [[(one, 0.9, *box(0))] for one in classes])
    for new in (old, old.select(min_score=1)):
        (failure,) = gpu_map.compare(old, new).gate(max_class_drop=0.01).failures
        assert failure.startswith("no class has objects in 10 images")
    assert gpu_map.compare(old, old).gate(max_drop=0).passed


@pytest.mark.filterwarnings("ignore::gpu_map.InputWarning")
@pytest.mark.parametrize(("preds", "protocol"), [([], "voc"), ([(0, 0.9, *box(0))], "ssd")])
def test_without_objects_every_rule_is_broken(preds, protocol):
    empty = evaluated([[]], [preds], protocol)
    assert len(gpu_map.compare(empty, empty).gate(max_drop=0.1, max_class_drop=0.1, min_map=0).failures) == 3


@pytest.mark.parametrize(("limits", "cause"), [({}, "needs a rule"), ({"max_drop": 1}, "0.01 is one point")])
def test_bad_limits(pair, limits, cause):
    with pytest.raises(ValueError, match=cause):
        gpu_map.compare(*pair, draws=2).gate(**limits)


@pytest.mark.parametrize(("probability", "degrees", "value"), [(0.975, 9, 2.262), (0.9995, 10, 4.587)])
def test_students_quantiles(probability, degrees, value):
    assert _t_quantile(probability, degrees) == pytest.approx(value, rel=0.01)


def test_the_command(pair, tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("old.npz", "new.npz")]
    for result, path in zip(pair, paths):
        result.save(path)
    command = ["compare", *paths, "--names", "old", "*new*"]
    assert main(command) == main([*command, "--max-drop", "0.5"]) == 0
    capsys.readouterr()

    assert main([*command, "--max-class-drop", "0.1", "--min-map", "0.9", "--markdown"]) == 3
    printed = capsys.readouterr()
    assert [line.split(": ")[1] for line in printed.err.splitlines()] == ["failed", "failed"]
    assert printed.out.startswith("### \\*new\\* is worse than old") and "| a\\|b | 1.0000 |" in printed.out

    assert main([*command, "--max-class-drop", "0.1", "--json"]) == 3
    document = json.loads(capsys.readouterr().out)
    assert (document["outcome"], document["gate"]["failed_classes"]) == ("worse", ["a|b"])
    assert main([*command, "--min-map", "72"]) == 1
