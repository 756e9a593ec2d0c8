"""MXNet's real GPU pool stays within `memory_mb`, though it reuses a block only for the same size."""

import pytest

from benchmarks.data import Data
from benchmarks.dry_run.pool import VARIED, Run, epochs_of
from benchmarks.workloads import workload


@pytest.mark.parametrize(
    "run", [Run("voc", "MApMetric", ragged=True), Run("coco", diagnostics=True)], ids=str
)
def test_boxes(run):
    data = Data(run.workload, *workload(run.workload, images=400))
    epochs = epochs_of(run, data, count=8, memory_mb=32)
    assert 2 < epochs[0].pool_mb <= epochs[-1].pool_mb <= 32


@pytest.mark.parametrize("metric", ["COCOMaskMetric", "COCOKeypointMetric", "LVISMetric"])
def test_the_other_kinds(metric):
    epochs = epochs_of(Run(VARIED, metric), 12, count=6, memory_mb=32)
    assert 0.5 < epochs[0].pool_mb <= epochs[-1].pool_mb <= 32
