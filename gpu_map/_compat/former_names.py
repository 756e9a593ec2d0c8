"""Stand-ins for modules that are gone, but that pickles of format 1 name."""

from __future__ import annotations

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from ..pages.explorer import Explorer
from ..scoring.setting import Curve

# A metric reads the attributes of a `SimpleNamespace` as it is unpickled, and keeps no more of it.
_FORMER_MODULES: dict[str, dict[str, Any]] = {
    "device.dataset": {"DatasetTruth": SimpleNamespace},
    "report": {},
    "report.explorer": {"Explorer": Explorer},
    "report.tensorboard": {"TensorBoardLog": SimpleNamespace},
    "scoring.matching": {"Curve": Curve},
}


def install_former_modules() -> None:
    for name, members in _FORMER_MODULES.items():
        module = sys.modules[f"{__package__}.{name}"] = ModuleType(f"{__package__}.{name}", __doc__)
        vars(module).update(members)
