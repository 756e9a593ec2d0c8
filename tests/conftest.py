import os
from collections import Counter
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest

from gpu_map.device.ops.mxnet_runtime import mx

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def _contexts():
    # Not cpu(0), where an array made without ctx= would land unnoticed.
    return [mx.cpu(1), *([mx.gpu(0)] if mx.context.num_gpus() else [])]


@pytest.fixture(params=_contexts(), ids=str)
def ctx(request):
    return request.param


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        reason = f"the real VOC2007 and COCO samples are not in {SHARED_DATA}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return SHARED_DATA


@pytest.fixture(scope="session")
def voc2007(shared_data):
    @lru_cache(maxsize=None)
    def checkpoint(name):
        with np.load(shared_data / "voc2007" / f"yolov2_{name}.npz") as arrays:
            return dict(arrays)

    return checkpoint


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With several workers, each file stays on one. The demo starts first, and quick files fill the end."""
    if items and items[0].config.pluginmanager.hasplugin("xdist"):
        groups = {
            item: "demo" if "after_demo" in vars(getattr(item, "module", None) or pytest) else item.path.name
            for item in items
        }
        for item, group in groups.items():
            item.add_marker(pytest.mark.xdist_group(group))
        slow = Counter(group for item, group in groups.items() if item.get_closest_marker("slow"))
        items.sort(key=lambda item: (groups[item] != "demo", -slow[groups[item]]))
