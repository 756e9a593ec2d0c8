"""A result's warnings and repairs go wherever it goes."""

import json
import pickle

import numpy as np
import pytest

import gpu_map
from gpu_map.cli import main

from .evaluations import cluttered, evaluated, with_findings

SHARED, OWN, PADDING = "Some objects are empty.", "<b>3</b> scores are *NaN*.\x1b[2J", "Padding was left out."


@pytest.fixture(scope="module")
def pair():
    plain = evaluated(*cluttered(0))
    return with_findings(plain, [SHARED]), with_findings(plain, [SHARED, OWN], [PADDING])


def test_they_are_saved_and_pickled(pair, tmp_path):
    pair[1].save(tmp_path / "a.npz")
    for result in (pair[1], gpu_map.load(tmp_path / "a.npz"), pickle.loads(pickle.dumps(pair[1]))):
        assert (result.warnings, result.repairs) == ((SHARED, OWN), (PADDING,))


@pytest.mark.parametrize(
    "findings",
    [
        None,
        "",
        ["warning"],
        [{"outcome": "warning"}],
        [{"outcome": "refusal", "message": ""}],
        [{"outcome": "warning", "message": 3}],
    ],
)
def test_odd_findings_are_damage(findings, pair, tmp_path):
    pair[0].save(tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as archive:
        arrays = dict(archive)
    header = {**json.loads(arrays["header"].tobytes()), "findings": findings}
    np.savez(tmp_path / "a.npz", **{**arrays, "header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(ValueError, match="damaged header"):
        gpu_map.load(tmp_path / "a.npz")


def test_they_are_printed_as_text(pair):
    assert str(pair[1]).splitlines()[-3:] == [
        f"Repaired: {PADDING}",
        f"Warning: {SHARED}",
        r"Warning: <b>3</b> scores are *NaN*.\x1b[2J",
    ]
    assert "Warning: &lt;b&gt;3&lt;/b&gt;" in pair[1]._repr_html_()


def test_a_comparison_says_whose_they_are(pair):
    comparison = gpu_map.compare(*pair, names=("old", "new"), draws=5)
    shared, own = str(comparison).splitlines()[-2:]
    assert shared == f"Warning for old and new: {SHARED}" and own.startswith("Warning for new: <b>3")
    unfolded = comparison.to_markdown().partition("<details>")[0]
    assert f"> {shared}" in unfolded and r"> Warning for new: \<b\>3\</b\> scores are \*NaN\*" in unfolded


def test_the_commands_json(pair, tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("a.npz", "b.npz")]
    for result, path in zip(pair, paths):
        result.save(path)
    for command, warnings, repairs in (
        (["show", paths[1]], [SHARED, OWN], [PADDING]),
        (["merge", *paths], [SHARED, OWN], [PADDING]),
        (["compare", *paths], {"a": [SHARED], "b": [SHARED, OWN]}, {"a": [], "b": [PADDING]}),
    ):
        assert main([*command, "--json"]) == 0
        document = json.loads(capsys.readouterr().out)
        assert (document["warnings"], document["repairs"]) == (warnings, repairs)
