"""Imports point one way, and each outside thing is touched in one place."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "gpu_map"
SOURCES = {path.relative_to(PACKAGE).as_posix(): path for path in sorted(PACKAGE.rglob("*.py"))}
# Each may import itself and those after it.
LAYERS = """
    __main__ cli __init__ gluoncv metric history evaluation released result explanation rereading datasets
    feeding pages analysis plots readers storage device scoring mixups findings box_formats records protocol
    table progress extras
    """.split()  # noqa: SIM905


def text_of(name):
    return SOURCES[name].read_text(encoding="utf-8")


def imported_layers(name):
    """Also those imported inside functions, or for types alone."""
    depth = len(Path(name).parts)
    for node in ast.walk(ast.parse(text_of(name))):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield node.module.split(".")[0] if node.module else "__init__"
        elif isinstance(node, (ast.Import, ast.ImportFrom)) and not getattr(node, "level", 0):
            assert "gpu_map" not in ast.dump(node)


@pytest.mark.parametrize("name", SOURCES)
def test_imports_point_down(name):
    own = LAYERS.index(Path(name).with_suffix("").parts[0])
    assert set(imported_layers(name)) <= set(LAYERS[own:])


@pytest.mark.parametrize(
    ("pattern", "places"),
    [
        (r"^\s*(import|from) mxnet", {"device/runtime.py"}),
        (r"\b(mx|nd)(\.\w+)*\._[a-zA-Z]|\bmx\.base\b|\.handle\b|\._slice\((?![01],)", {"device/runtime.py"}),
        (r"\.(asnumpy|asscalar)\(", {"device/transfer.py"}),
        (
            r"\b(VOC|COCO|Keypoint|LVIS)Rules\b",
            {name for name in SOURCES if name.startswith("protocol/")}
            - {"protocol/arguments.py", "protocol/base.py"},
        ),
        # An event file is a log that is only appended to.
        (r"write_(text|bytes)\(|\.open\(\"[wax]", {"storage/atomic.py", "metric/tensorboard.py"}),
    ],
    ids=["MXNet", "its private interface", "copies to the host", "the rules' types", "writing files"],
)
def test_one_place_for(pattern, places):
    assert {name for name in SOURCES if re.search(pattern, text_of(name), re.MULTILINE)} == places


def run(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=PACKAGE.parent)


def test_a_bare_import_needs_no_extra():
    heavy = "{'mxnet', 'matplotlib', 'pandas', 'plotly', 'tensorboardX'}"
    assert run(f"import sys, gpu_map; print({heavy} & set(sys.modules))").stdout == "set()\n"


def test_a_missing_mxnet_names_the_remedy():
    failed = run("import sys; sys.modules['mxnet'] = None; from gpu_map import MApMetric")
    assert "could not import MXNet" in failed.stderr and "pip install mxnet" in failed.stderr


@pytest.mark.slow
def test_scoring_leaves_the_process_as_it_was():
    program = """
import gc, logging, threading, numpy
from gpu_map import MApMetric
import mxnet
state = lambda: (logging.root.handlers[:], mxnet.is_np_shape(), gc.isenabled(), threading.active_count())
before = state()
metric = MApMetric()
metric.update(numpy.array([[0, 0, 0, 9, 9]]), numpy.array([[0, 1, 0, 0, 9, 9]]))
print(metric.get()[1], before == state(), mxnet.engine.set_bulk_size(0))
"""
    finished = run(program)
    assert (finished.stdout, finished.stderr) == ("1.0 True 0\n", "")
