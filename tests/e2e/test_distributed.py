"""``metric.gather`` under real mpiexec and, in `make horovod`, under real horovodrun."""

import pickle

import numpy as np
import pytest

import gpu_map
from examples.validate_sharded import shard

from . import worker
from .launch import WORKERS, python_on_workers, run
from .worker import EVERY_IMAGE, NAMES, NUM_IMAGES, fed

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("gluoncv")
    pytest.importorskip("pycocotools")
    root = tmp_path_factory.mktemp("workers")
    worker.write_coco_dataset(root)
    return root


@pytest.fixture(scope="module", params=["mpi", "horovod"])
def ranks(request, folder):
    """What each scenario gave, for each rank."""
    run(*python_on_workers(request.param), "-m", "tests.e2e.worker", request.param, folder, timeout=150)
    return [pickle.loads((folder / f"rank-{rank}.pickle").read_bytes()) for rank in range(WORKERS)]


def alone(images=EVERY_IMAGE, **options):
    return fed(gpu_map.MApMetric(class_names=NAMES, **options), images).result()


def assert_same(result, expected):
    assert isinstance(result, gpu_map.Result), repr(result)
    assert 0 < expected.mean_ap < 1
    assert result.num_images == expected.num_images
    np.testing.assert_equal(result.ap, expected.ap)
    np.testing.assert_equal(result.stats, expected.stats)
    for name in NAMES:
        np.testing.assert_array_equal(result.curve(name).precision, expected.curve(name).precision)
        np.testing.assert_array_equal(result.curve(name).scores, expected.curve(name).scores)


@pytest.mark.parametrize("scenario", ["voc", "no ids", "idle rank", "after errors"])
def test_every_rank_gets_what_one_process_gets(ranks, scenario):
    for outcomes in ranks:
        assert_same(outcomes[scenario], alone())
        assert outcomes[scenario].num_repeated == 0


def test_coco_shards(ranks):
    for outcomes in ranks:
        assert_same(outcomes["coco"], fed(gpu_map.COCOMApMetric(NAMES), EVERY_IMAGE).result())


def test_repeated_images_count_once(ranks):
    for outcomes in ranks:
        assert_same(outcomes["repeats"], alone())
        assert outcomes["repeats"].num_repeated == 1 + WORKERS  # one fills a shard; all ranks add image 4


def test_gather_leaves_the_metric_with_its_own_shard(ranks):
    for rank, outcomes in enumerate(ranks):
        assert_same(outcomes["before"], alone(EVERY_IMAGE[rank::WORKERS]))
        assert_same(outcomes["after"], outcomes["before"])


def test_no_rank_has_images(ranks):
    for outcomes in ranks:
        assert outcomes["all idle"].num_images == 0
        assert np.isnan(outcomes["all idle"].mean_ap)


def test_bad_data_on_one_rank_raises_on_all(ranks):
    for outcomes in ranks:
        assert isinstance(outcomes["bad data"], ValueError)
        assert "finite" in str(outcomes["bad data"])


def test_other_rules_on_one_rank_raise_on_all(ranks):
    for outcomes in ranks:
        assert isinstance(outcomes["other rules"], ValueError)
        assert "0.7" in str(outcomes["other rules"])


def test_diagnostics_travel(ranks):
    for outcomes in ranks:
        assert outcomes["diagnostics"].errors().ap_lost == alone(diagnostics=True).errors().ap_lost


@pytest.mark.parametrize("scenario", ["gluoncv", "gluoncv, idle rank"])
def test_gluoncv_coco_metric_works_on_shards(ranks, folder, scenario):
    expected = worker.fed_gluoncv_coco(folder, EVERY_IMAGE, "alone").result()
    assert expected.num_images == NUM_IMAGES
    for outcomes in ranks:
        assert_same(outcomes[scenario], expected)


def test_healthy_idle_and_failed_workers_all_send_one_type():
    """Horovod names the collective after the object's type, so workers that differ in it wait for ever."""
    sent = []

    def allgather(part):
        sent.append(type(part))
        return [part]

    fed(gpu_map.MApMetric(), EVERY_IMAGE).gather(allgather)
    gpu_map.MApMetric().gather(allgather)
    with pytest.raises(ValueError, match="finite"):
        fed(gpu_map.MApMetric(), EVERY_IMAGE, spoil=True).gather(allgather)
    assert sent == [sent[0]] * 3


@pytest.mark.parametrize("num_images, size", [(20, 3), (6, 3), (2, 5), (7, 1)])
def test_the_examples_shards_are_equal_and_cover_every_image(num_images, size):
    shards = np.stack([shard(num_images, rank, size) for rank in range(size)])
    assert set(shards.flat) == set(range(num_images))
    assert shards.size < num_images + size
