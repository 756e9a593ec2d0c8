import copy
import shutil
import threading
import time

import numpy as np
import pytest

import gpu_map
from gpu_map.storage.names import tag_stems

from ..plots.samples import ranked_hits, scene, scored

summary = pytest.importorskip("tensorboardX.summary")
accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
tensor_util = pytest.importorskip("tensorboard.util.tensor_util")


def read(folder):
    return accumulator.EventAccumulator(str(folder), size_guidance={"scalars": 0, "tensors": 0}).Reload()


def pr_curve(folder, tag="PR/0"):
    """Rows of TP, FP, TN, FN, precision and recall, by rising threshold."""
    events = read(folder)
    assert events.SummaryMetadata(tag).plugin_data.plugin_name == "pr_curves"
    return tensor_util.make_ndarray(events.Tensors(tag)[-1].tensor_proto)


def logged(folder, labels, preds):
    metric = gpu_map.MApMetric(tensorboard_path=folder)
    scored(metric, labels, preds)
    metric.get()
    return pr_curve(folder)


@pytest.mark.parametrize("kind", ["MApMetric", "VOC07MApMetric", "COCOMApMetric"])
def test_the_figures_are_on_disk_when_get_returns(tmp_path, kind):
    threads = threading.active_count()
    metric = getattr(gpu_map, kind)(class_names=["cat", "tv/monitor", "unseen"], tensorboard_path=tmp_path)
    result = scored(metric, *scene(2))
    metric.get()
    assert threading.active_count() == threads
    events = read(tmp_path)
    assert {tag: events.Scalars(tag)[0].value for tag in events.Tags()["scalars"]} == {
        **{key: np.float32(value) for key, value in result.stats.items() if not np.isnan(value)},
        "mAP": np.float32(result.mean_ap),
        "AP/cat": np.float32(result.ap["cat"]),
        "AP/tv/monitor": np.float32(result.ap["tv/monitor"]),
    }
    assert events.Tags()["tensors"] == ["PR/cat", "PR/tv/monitor"]


def test_the_step_advances_at_each_reset_that_follows_logged_data(tmp_path):
    metric, means = gpu_map.MApMetric(tensorboard_path=tmp_path), []
    metric.get()
    metric.reset()
    for epoch in range(3):
        means.append(scored(metric, *scene(2, seed=epoch)).mean_ap)
        metric.get()
        metric.get()
        metric.reset()
        scored(metric, *scene(2))  # never asked for, so never logged
        metric.reset()
        metric = copy.deepcopy(metric)
    points = [(event.step, event.value) for event in read(tmp_path).Scalars("mAP")]
    assert points == list(enumerate(np.float32(means)))
    assert len(list(tmp_path.iterdir())) == 1


def log_epochs(metric, count):
    for epoch in range(count):
        metric.reset()
        scored(metric, *scene(2, seed=epoch))
        metric.get()


def steps_of(events):
    return [event.step for event in events.Reload().Scalars("mAP")]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("into_the_last_step", [0, 5, 14, 20, 30])
def test_a_log_whose_end_a_crash_has_zeroed_goes_on_after_its_sound_steps(tmp_path, into_the_last_step):
    metric = gpu_map.MApMetric(tensorboard_path=tmp_path / "before")
    log_epochs(metric, 2)
    (path,) = (tmp_path / "before").iterdir()
    sound = path.stat().st_size + into_the_last_step
    log_epochs(metric, 1)
    folder, content = shutil.copytree(path.parent, tmp_path / "after"), path.read_bytes()
    (folder / path.name).write_bytes(content[:sound].ljust(len(content), b"\0"))
    assert steps_of(read(folder)) == [0, 1]
    log_epochs(gpu_map.MApMetric(tensorboard_path=folder), 2)
    assert steps_of(read(folder)) == [0, 1, 2, 3]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_folder_that_is_named_like_a_log_is_passed_over(tmp_path):
    (tmp_path / "old_tfevents").mkdir()
    log_epochs(gpu_map.MApMetric(tensorboard_path=tmp_path), 2)
    assert gpu_map.MApMetric(tensorboard_path=tmp_path).step == 2
    (path,) = tmp_path.glob("events.*")
    assert steps_of(read(path)) == [0, 1]


@pytest.mark.parametrize("seconds_ahead", [0, 3600])
def test_a_live_reader_keeps_up_after_another_writer_opens_a_newer_file(tmp_path, seconds_ahead):
    from tensorboardX import SummaryWriter

    metric = gpu_map.MApMetric(tensorboard_path=tmp_path / "log")
    log_epochs(metric, 1)
    live = read(tmp_path / "log")
    for turn in range(1, 4):
        with SummaryWriter(str(tmp_path / "other")) as writer:
            writer.add_scalar("loss", 0.5, turn)
        (path,) = (tmp_path / "other").iterdir()
        path.rename(tmp_path / "log" / f"events.out.tfevents.{int(time.time()) + seconds_ahead}.zz{turn}")
        assert live.Reload().Scalars("loss")[-1].step == turn
        log_epochs(metric, 2)
        assert steps_of(live) == list(range(2 * turn + 1))
    assert len(list((tmp_path / "log").iterdir())) == 7


def test_a_history_that_was_cut_back_decides_the_step(tmp_path):
    folders = {"history": tmp_path / "history", "tensorboard_path": tmp_path / "log"}
    log_epochs(gpu_map.MApMetric(**folders), 4)
    for step in (2, 0):
        gpu_map.History(folders["history"]).resume_at(step)
        assert gpu_map.MApMetric(**folders).step == step


def test_an_overridden_ap_is_logged(tmp_path):
    half = type("Half", (gpu_map.MApMetric,), {"_average_precision": lambda self, rec, prec: 0.5})
    log_epochs(half(tensorboard_path=tmp_path), 1)
    assert [read(tmp_path).Scalars(tag)[0].value for tag in ("mAP", "AP/0")] == [0.5, 0.5]


def test_names_that_clean_alike_keep_tags_of_their_own(tmp_path):
    names = ["a b", "a_b", "a$b", "", "_", "猫", "犬", "/x", "x", "mAP", "\ud800"]
    metric = gpu_map.MApMetric(class_names=names, tensorboard_path=tmp_path)
    result = scored(metric, *scene(len(names)))
    metric.get()
    events, stems = read(tmp_path), tag_stems(tuple(names))
    assert len(events.Tags()["tensors"]) == len(names)
    for name, ap in result.ap.items():
        assert [event.value for event in events.Scalars(f"AP/{stems[name]}")] == [np.float32(ap)]


def test_an_id_gives_way_to_a_name():
    stems = tag_stems(("1", 1))
    assert stems["1"] == "1"
    assert summary.scalar(stems[1], 0).value[0].tag == stems[1] != "1"


def test_probabilities_are_cut_at_tensorboards_own_thresholds(tmp_path):
    scores, hits = np.array([1, 0.8, 0.57, 0.57, 0.2, 0]), np.array([1, 0, 1, 0, 1, 0], bool)
    curve = logged(tmp_path, *ranked_hits(scores, hits, objects=5))
    assert curve.shape == (6, 101)
    for percent, column in enumerate(curve.T):
        kept = hits[scores >= percent / 100]
        found = kept.sum()
        np.testing.assert_allclose(
            column, [found, len(kept) - found, 0, 5 - found, kept.mean(), found / 5], 1e-6
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "scores", [[9, 7, 5, 3, 2], [-1, -2, -3, -4, -5], [np.inf, 1e300, 0.5, -np.inf, np.nan]], ids=str
)
def test_any_real_scores_give_the_true_curve(tmp_path, scores):
    true, false, _, missed, _, _ = logged(tmp_path, *ranked_hits(scores, [1, 0, 1, 0, 1], objects=4))
    assert list(dict.fromkeys(zip(true, false))) == [(3, 2), (2, 2), (2, 1), (1, 1), (1, 0)]
    np.testing.assert_array_equal(missed, 4 - true)


def test_a_class_without_detections_has_a_curve_of_misses(tmp_path):
    labels, preds = scene(1, images=2)
    curve = logged(tmp_path, labels, preds[:, :0])
    assert (curve.T == [0, 0, 0, 12, 0, 0]).all()
