"""Imports point one way, and there is one door to the host."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "gpu_map"
SOURCES = sorted(PACKAGE.rglob("*.py"))
FOUNDATION = {"protocol", "records", "findings", "extras", "progress", "table"}
MAY_IMPORT = {
    **dict.fromkeys(FOUNDATION, FOUNDATION),
    "scoring": {"scoring", *FOUNDATION},
    "device": {"device", "scoring", *FOUNDATION},
    "files": {"files", "scoring", *FOUNDATION},
    "analysis": {"analysis", "scoring", *FOUNDATION},
    "report": {"report", "files", "analysis", "scoring", *FOUNDATION},
}


def name_of(path):
    return path.relative_to(PACKAGE).as_posix()


@pytest.mark.parametrize("path", SOURCES, ids=name_of)
def test_layers(path):
    parts, text = path.relative_to(PACKAGE).with_suffix("").parts, path.read_text(encoding="utf-8")
    for node in ast.parse(text).body:
        if isinstance(node, ast.ImportFrom) and node.level == len(parts) and parts[0] in MAY_IMPORT:
            layers = [node.module.split(".")[0]] if node.module else [alias.name for alias in node.names]
            assert set(layers) <= MAY_IMPORT[parts[0]]
    if name_of(path) != "device/runtime.py":
        assert not re.search(r"^\s*(import|from) mxnet", text, re.MULTILINE)
    if name_of(path) != "device/transfer.py":
        assert not re.search(r"\.(asnumpy|asscalar)\(", text)


def run(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=PACKAGE.parent)


def test_a_bare_import_needs_numpy_alone():
    heavy = "{'mxnet', 'matplotlib', 'pandas', 'plotly', 'tensorboardX'}"
    assert run(f"import sys, gpu_map; print({heavy} & set(sys.modules))").stdout == "set()\n"


def test_a_missing_mxnet_names_the_remedy():
    failed = run("import sys; sys.modules['mxnet'] = None; from gpu_map import MApMetric")
    assert "could not import MXNet" in failed.stderr and "pip install mxnet" in failed.stderr


def test_scoring_leaves_logging_and_mxnet_as_they_were():
    program = """
import logging, numpy
from gpu_map import MApMetric
import mxnet
before = logging.root.handlers[:], mxnet.is_np_shape()
metric = MApMetric()
metric.update(numpy.array([[0, 0, 0, 9, 9]]), numpy.array([[0, 1, 0, 0, 9, 9]]))
print(metric.get()[1], before == (logging.root.handlers, mxnet.is_np_shape()))
"""
    assert run(program).stdout == "1.0 True\n"
