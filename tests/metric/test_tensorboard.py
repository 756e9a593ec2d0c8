import copy
import threading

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
