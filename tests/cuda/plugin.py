"""With ``-p tests.cuda.plugin``, pytest runs this folder, and every other test on gpu(0), in a dry run."""

import pytest

from benchmarks import dry_run

dry_run.start()


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _needs_cuda(item)])
    items[:] = filter(_needs_cuda, items)
    for item in items:
        for mark in item.iter_markers("no_dry_run"):
            item.add_marker(pytest.mark.skip(reason=f"not in the dry run: {mark.args[0]}"))


def _needs_cuda(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return item.nodeid.startswith("tests/cuda/") or str(parameters.get("ctx")) == "gpu(0)"


@pytest.fixture(autouse=True)
def no_faults(request):
    before = dry_run.faults()
    yield
    if not request.node.get_closest_marker("causes_faults"):
        assert dry_run.faults() == before, "an invalid launch, a run-time compile or a device-wide sync"
