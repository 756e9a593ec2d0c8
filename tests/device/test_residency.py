"""What must hold for the engine to be right and fast on a GPU, shown on CPU contexts."""

import json
import threading
from collections import namedtuple
from contextlib import contextmanager

import numpy as np
import pytest

from benchmarks.traffic import count_traffic
from benchmarks.workloads import WORKLOADS, scene
from gpu_map import COCOMApMetric, MApMetric, gluoncv
from gpu_map.device.runtime import mx, nd

from ..scenes import SmallDataset, columns, feed, on, random_scene

# Each has a GPU kernel in MXNet 1.9.1's source, with no copy to the host but boolean_mask's count.
GPU_OPS = set(
    """
    Cast Concat Reshape _arange _contrib_boolean_mask _copyto _div_scalar _equal_scalar _full
    _greater_scalar _lesser_equal_scalar _lesser_scalar _minus_scalar _mul_scalar _np_cumsum _ones
    _plus_scalar _rminus_scalar _zeros abs all_finite argsort broadcast_add broadcast_div broadcast_equal
    broadcast_greater broadcast_greater_equal broadcast_lesser broadcast_lesser_equal broadcast_maximum
    broadcast_minimum broadcast_mul broadcast_not_equal broadcast_sub broadcast_to clip expand_dims floor
    logical_not max min negative ones_like relu reverse scatter_nd slice_axis sort sum take topk transpose
    where zeros_like
    """.split()  # noqa: SIM905
)

Call = namedtuple("Call", "name inputs options outputs")
mxnet_1 = pytest.mark.skipif(mx.__version__ >= "2", reason="MXNet 2 names its ops and events otherwise")


@contextmanager
def recorded_ops():
    """Every imperative op, with its arrays."""
    register, calls = mx.ndarray.register, []
    invoke, names = register._imperative_invoke, {}
    for name in sorted(GPU_OPS):
        handle = mx.base.OpHandle()
        if mx.base._LIB.NNGetOpHandle(name.encode(), mx.base.ctypes.byref(handle)) == 0:
            names[handle.value] = name

    def spy(handle, inputs, keys, values, *rest):
        outputs = invoke(handle, inputs, keys, values, *rest)
        listed = outputs if isinstance(outputs, list) else [outputs]
        calls.append(Call(names.get(handle), list(inputs), dict(zip(keys, values)), listed))
        return outputs

    register._imperative_invoke = spy
    try:
        yield calls
    finally:
        register._imperative_invoke = invoke


def hard_scene():
    """Long enough for blocked scans, with ties, contested boxes and a diverged detection."""
    labels, preds = random_scene(1, images=300)
    preds[0, 0] = [0, np.nan, np.nan, 0, 1, 1]
    return labels, preds


def evaluate(front, ctx):
    """Labels come from another context, and the budget forces slabs."""
    labels, preds = hard_scene()
    options = {"diagnostics": True, "memory_mb": 4}
    truth, found = [on(mx.cpu(2), part) for part in columns(labels=labels)], columns(preds=preds)
    if front in (MApMetric, COCOMApMetric):
        metric, arguments = front(**options), [on(mx.cpu(2), labels), on(ctx, preds)]
    elif front is gluoncv.VOCMApMetric:
        metric, arguments = front(**options), [*(on(ctx, part) for part in found), *truth]
    else:
        metric = front(SmallDataset(labels), "", cleanup=True, data_shape=(500, 400), **options)
        arguments = [on(ctx, part) for part in found]
    nd.waitall()

    def run():
        # An array made without ctx= lands here, and the tests would see it.
        with mx.cpu(3), pytest.warns(UserWarning, match="diverged"):
            metric.update(*arguments)
            assert metric.result().mean_ap > 0

    return run


FRONTS = [MApMetric, COCOMApMetric, gluoncv.VOCMApMetric, gluoncv.COCODetectionMetric]


@mxnet_1
@pytest.mark.parametrize("front", FRONTS)
def test_ops_suit_a_gpu_and_stay_on_the_context(front, ctx):
    run = evaluate(front, ctx)
    with recorded_ops() as calls:
        run()
    assert {"argsort", "_np_cumsum", "broadcast_div"} <= {call.name for call in calls}
    for name, inputs, options, outputs in calls:
        assert name in GPU_OPS, options
        moves_labels = name == "_copyto" and inputs[0].context == mx.cpu(2)
        assert {array.context for array in (outputs if moves_labels else inputs + outputs)} == {ctx}
        assert options.get("mode", "clip") == "clip"
        if name == "_np_cumsum":
            assert inputs[0].shape[options["axis"]] <= 4096
        if name in ("argsort", "sort", "topk"):
            assert not np.isnan(inputs[0].asnumpy()).any()
        if name == "_contrib_boolean_mask":  # The GPU kernel adds the flags up.
            assert np.isin(inputs[1].asnumpy(), [0, 1]).all()
        if name == "scatter_nd":  # No bounds check, and duplicates race.
            at = inputs[1].asnumpy().ravel()
            assert len(np.unique(at)) == len(at)
            assert ((at >= 0) & (at < options["shape"][0])).all()


@pytest.mark.parametrize("front", FRONTS)
def test_graphs_only_copy_and_stay_on_the_context(front, ctx, monkeypatch):
    ops, contexts = set(), set()

    class Spied(nd.CachedOp):
        def __init__(self, graph):
            super().__init__(graph)
            ops.update(node["op"] for node in json.loads(graph.tojson())["nodes"])

        def __call__(self, *inputs, out):
            contexts.update(array.context for array in (*inputs, *out))
            return super().__call__(*inputs, out=out)

    monkeypatch.setattr(nd, "CachedOp", Spied)
    evaluate(front, ctx)()
    # Arithmetic in a graph could be fused on a GPU, which moves the last bit.
    assert (ops, contexts) == ({"null", "Reshape"}, {ctx})


@pytest.mark.parametrize(
    ("workload", "front", "most_bytes", "most_ops"),
    [("voc", MApMetric, 12, 400), ("voc", gluoncv.VOC07MApMetric, 12, 400), ("coco", COCOMApMetric, 20, 900)],
)
def test_traffic_for_1000_images(workload, front, most_bytes, most_ops, ctx):
    batch, _, arguments = WORKLOADS[workload]
    labels, preds = scene(**{**arguments, "images": 1000})
    arrays = columns(preds, labels) if front is gluoncv.VOC07MApMetric else (labels, preds)
    calls = [[on(ctx, array[start : start + batch]) for array in arrays] for start in range(0, 1000, batch)]
    metric = front()
    with count_traffic() as traffic:
        for call in calls:
            metric.update(*call)
        metric.get()
    detections = (preds[..., 0] >= 0).sum()
    assert 4 * detections < traffic.bytes_to_host <= most_bytes * detections
    assert len(calls) < traffic.ops <= most_ops


def test_get_costs_nothing_when_nothing_is_new_and_never_matches_twice(ctx):
    labels, preds = random_scene(0, images=200)
    metric, copied = MApMetric(), []
    for _ in range(3):
        with count_traffic() as traffic:
            figures = feed(metric, labels, preds, ctx).get()
        copied.append(traffic.bytes_to_host)
    assert copied[0] == copied[1] == copied[2]
    with count_traffic() as traffic:
        assert metric.get() == metric.get_global() == figures
        metric.result()
    assert (traffic.ops, traffic.waits) == (0, 0)


_gates = {}


@mx.operator.register("gate")
class Gate(mx.operator.CustomOpProp):
    """Passes its input on once the event is set."""

    def __init__(self, key):
        super().__init__(need_top_grad=False)
        self.opened = _gates[key]

    def create_operator(self, *_):
        opened = self.opened

        class Waiting(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                opened.wait(60)
                self.assign(out_data[0], req[0], in_data[0])

        return Waiting()


@mxnet_1
@pytest.mark.parametrize("front", [MApMetric, COCOMApMetric])
def test_update_runs_ahead_of_its_batches_but_not_far(front, ctx):
    labels, preds = random_scene(0)
    metric, returned, first_returned = front(), [], threading.Event()
    opened = _gates[front.__name__] = threading.Event()
    truth, late = on(ctx, labels), nd.Custom(on(ctx, preds), op_type="gate", key=front.__name__)

    def loop():
        for _ in range(20):
            metric.update(truth, late)
            returned.append(opened.is_set())
            first_returned.set()

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        assert first_returned.wait(30), "update waited for its own batch"
        thread.join(1)
    finally:
        opened.set()
        thread.join()
    assert 1 <= returned.count(False) <= 8
    expected = feed(front(), np.tile(labels, (20, 1, 1)), np.tile(preds, (20, 1, 1)), ctx).get()
    assert metric.get() == expected
