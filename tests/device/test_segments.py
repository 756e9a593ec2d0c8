import numpy as np
import pytest

from gpu_map.device import segments
from gpu_map.device.ranking import best_first
from gpu_map.device.runtime import matching_scope

from ..scenes import on

# On both sides of the sizes at which MXNet's sorts change method, and of the scan's block.
SIZES = [1, 2, 5, 6, 16, 17, 1024, 1025, 5000]


@pytest.fixture(autouse=True)
def scope():
    with matching_scope():
        yield


@pytest.fixture
def put(ctx):
    return lambda values: on(ctx, np.asarray(values, np.float64))


def few_values(size, seed=0):
    return np.random.default_rng(seed).integers(0, 4, size)


def test_where_true(put):
    assert segments.where_true(put([0, 1, 1, 0, 1])).asnumpy().tolist() == [1, 2, 4]
    assert len(segments.where_true(put([0, 0]))) == 0


def test_scatter_and_inverse(put):
    assert segments.scatter(put([7, 8]), put([3, 0]), 5).asnumpy().tolist() == [8, 0, 0, 7, 0]
    assert segments.inverse(put([2, 0, 1])).asnumpy().tolist() == [1, 2, 0]


@pytest.mark.parametrize("shape", [*((size,) for size in SIZES), (3000, 3), (1024**2 + 1,)])
def test_running_total(shape, put):
    values = few_values(shape)
    np.testing.assert_array_equal(segments.running_total(put(values)).asnumpy(), values.cumsum(axis=0))


def test_positions_and_totals_are_exact_past_2_to_the_24(put, ctx):
    assert segments.running_total(put([2**24] + [1] * 2000))[-1:].asscalar() == 2**24 + 2000
    assert segments.positions(2**24 + 2, ctx)[-1:].asscalar() == 2**24 + 1


def test_runs(put):
    keys = put([4, 4, 9, 2, 2, 2])
    assert segments.first_in_segment(keys).asnumpy().tolist() == [1, 0, 1, 1, 0, 0]
    assert segments.segment_starts(keys).asnumpy().tolist() == [0, 2, 3]
    assert segments.start_of_own_segment(keys).asnumpy().tolist() == [0, 0, 2, 3, 3, 3]
    assert segments.owners(put([0, 2, 3]), 6).asnumpy().tolist() == [0, 0, 1, 2, 2, 2]


@pytest.mark.parametrize("size", SIZES)
def test_stable_order(size, put):
    keys = few_values(size)
    np.testing.assert_array_equal(segments.stable_order(put(keys)).asnumpy(), keys.argsort(kind="stable"))


def test_slabs_never_split_a_segment(put):
    assert list(segments.slabs(put([0, 2, 3, 11, 12]), 14, limit=4)) == [
        (slice(0, 3), slice(0, 11)),
        (slice(3, 4), slice(11, 12)),
        (slice(4, 5), slice(12, 14)),
    ]


def test_groups(put):
    groups, values = segments.Groups(put([5, 1, 5, 5, 1])), put([1, 2, 4, 8, 16])
    assert (groups.place - groups.first).asnumpy().tolist() == [0, 0, 1, 2, 1]
    assert groups.sum_before(values).asnumpy().tolist() == [0, 0, 1, 5, 2]


@pytest.mark.parametrize("size", SIZES)
def test_best_first(size, put):
    rng = np.random.default_rng(size)
    groups = rng.choice([0, 1, 65535], size)
    close = [np.nan, -np.inf, -5000, -0.0, 0, 1e-300, 0.5, 0.5 + 2**-53, 1024, 1025, np.inf]
    scores = np.where(rng.random(size) < 0.7, rng.choice(close, size), rng.normal(size=size))
    np.testing.assert_array_equal(
        best_first(put(groups), put(scores)).asnumpy(), np.lexsort((-scores, groups))
    )
