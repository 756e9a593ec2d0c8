"""Where pickles of formats 1 and 2 look for their classes. New pickles name only public ones."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any, Callable

_STAND_IN = "types:SimpleNamespace"  # A metric reads its attributes as it is unpickled, and keeps no more.

# By module and name, as a pickle has them: where that is now. These modules end in a call of `finder_for`.
_RENAMED: dict[str, dict[str, str]] = {
    "device.chunk": {"Matcher": _STAND_IN},
    "device.evaluator": {"_Ledger": "gpu_map._compat.metrics:Ledger"},
    "findings": {
        "Fault": "gpu_map.evidence:Fault",
        "Findings": "gpu_map.evidence:Evidence",
        "Tally": "gpu_map.evidence:Tally",
    },
    "protocol": {"COCORules": "gpu_map.protocol.coco:COCORules", "VOCRules": "gpu_map.protocol.voc:VOCRules"},
    "result": {"_unpickled": "gpu_map._compat.results:unpickled_result"},
    "table": {"_row": "gpu_map._compat.results:unpickled_row"},
}
# The same, for modules that are gone.
_GONE: dict[str, dict[str, str]] = {
    "device.dataset": {"DatasetTruth": _STAND_IN},
    "explanation": {"Explanation": "gpu_map.offline.explain:Explanation"},
    "gluoncv.instance_results": {"InstanceResults": _STAND_IN},
    "gluoncv.people": {"People": _STAND_IN},
    "protocol.base": {"Statistic": "gpu_map.structures.rules:Statistic"},
    "protocol.keypoints": {"KeypointRules": "gpu_map.kinds.keypoints:KeypointRules"},
    "report": {},
    "report.explorer": {"Explorer": "gpu_map.pages.explorer:Explorer"},
    "report.tensorboard": {"TensorBoardLog": _STAND_IN},
    "scoring.lane": {"Curve": "gpu_map.scoring.setting:Curve"},
    "scoring.matching": {"Curve": "gpu_map.scoring.setting:Curve"},
}


def finder_for(module: str) -> Callable[[str], Any]:
    """A ``__getattr__`` for that module, which finds its former names."""
    places = {**_RENAMED, **_GONE}[module.partition(".")[2]]

    def find(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, _, present_name = places[name].partition(":")
        return getattr(importlib.import_module(home), present_name)

    return find


for _name in (f"gpu_map.{inner}" for inner in _GONE):
    sys.modules[_name] = ModuleType(_name, __doc__)
    vars(sys.modules[_name])["__getattr__"] = finder_for(_name)
