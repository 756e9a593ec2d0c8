"""Write docs/api.md from the docstrings."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import Any, Iterator

import gpu_map
from gpu_map.analysis import calibration, comparison, confusion, errors, groups, intervals, thresholds
from gpu_map.history import Best
from gpu_map.offline.explain import Explanation
from gpu_map.scoring.setting import Curve
from gpu_map.table import Table

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
SECTIONS = {
    "Metrics": [
        "MApMetric",
        "VOC07MApMetric",
        "COCOMApMetric",
        "COCOMaskMetric",
        "COCOKeypointMetric",
        "LVISMetric",
        "EarlyStopping",
    ],
    "GluonCV's metrics": [
        "gluoncv.VOCMApMetric",
        "gluoncv.VOC07MApMetric",
        "gluoncv.COCODetectionMetric",
        "gluoncv.COCOInstanceMetric",
        "gluoncv.COCOKeyPointsMetric",
        "gluoncv.replace_metrics",
    ],
    "Results": ["evaluate", "load", "merge", "compare", "tabulate", "Result", "History"],
}
ANSWERS = [
    *(Best, Curve, thresholds.OperatingPoint, thresholds.OperatingPoints, intervals.Interval),
    *(
        comparison.Comparison,
        groups.Groups,
        calibration.Calibration,
        errors.Errors,
        confusion.Confusion,
        Explanation,
        Table,
    ),
]


def page() -> str:
    parts = ["# API reference", "This page is made from the docstrings, by `make docs`."]
    described: set[Any] = set()
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names:
            module, _, last = name.rpartition(".")
            thing = getattr(gpu_map.gluoncv if module else gpu_map, last)
            parts += _entry(f"gpu_map.{name}", thing, thing is not gpu_map.Result, described)
    parts += ["## Answers", "Results and histories return these. They are not made by hand."]
    for answer in ANSWERS:
        parts += _entry(answer.__name__, answer, False, described)
    return "\n\n".join(parts) + "\n"


def _entry(name: str, thing: Any, is_called: bool, described: set[Any]) -> Iterator[str]:
    yield f"### {name}"
    if is_called:
        yield f"```text\n{name}{_signature(thing)}\n```"
    yield _markdown(thing.__doc__)
    owners = [owner for owner in getattr(thing, "__mro__", ()) if owner.__module__.startswith("gpu_map")]
    members = {key: value for owner in reversed(owners) for key, value in vars(owner).items()}
    for key, member in members.items():
        is_ours = inspect.isfunction(member) or isinstance(member, property) or hasattr(member, "attrname")
        # What a class shares with an earlier one stands there alone.
        if is_ours and not key.startswith("_") and member.__doc__ and member not in described:
            described.add(member)
            yield f"#### `{key}{_signature(member) if inspect.isfunction(member) else ''}`"
            yield _markdown(member.__doc__)


def _signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return str(inspect.Signature(plain))


def _markdown(docstring: str) -> str:
    """NumPy's sections become lists, and its examples a block of code."""
    first, *pieces = inspect.cleandoc(docstring).replace("``", "`").split("\n\n")
    blocks = [first]
    for piece in pieces:
        title, *lines = piece.split("\n")
        if not lines or set(lines[0]) != {"-"}:
            blocks.append(piece)
        elif title == "Examples":
            blocks.append("\n".join(["```pycon", *lines[1:], "```"]))
        else:
            items = [f"  {line.strip()}" if line.startswith(" ") else f"- `{line}`" for line in lines[1:]]
            blocks += [f"{title}:", "\n".join(items)]
    return "\n\n".join(blocks)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
