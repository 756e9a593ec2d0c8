"""Tables, plots and pages call an overlap what its kind calls it."""

import pytest

import gpu_map

from ..kinds.scenes import NAMES, SIGMAS, feed, point_scene


@pytest.fixture(scope="module")
def poses():
    metric = gpu_map.COCOKeypointMetric(class_names=NAMES, sigmas=SIGMAS, diagnostics=True)
    feed(metric, point_scene(0), None)
    return metric.result()


def test_tables_of_poses_say_oks(poses):
    for answer in (
        poses,
        poses.errors(),
        poses.confusion(),
        poses.calibration(),
        poses.operating_points(),
        poses.worst_images(),
        poses.false_positives(0),
        poses.misses(0),
        poses.interval(draws=3, iou_threshold=0.5),
    ):
        assert "OKS 0.5" in str(answer) and "IoU" not in str(answer)


def test_plots_of_poses_say_oks(poses):
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    for plot in (poses.plot, poses.plot_ap, poses.plot_thresholds):
        assert "OKS 0.75" in plot(ax=Figure().add_subplot(), iou_threshold=0.75).get_title()


@pytest.mark.slow
def test_the_page_of_poses_says_oks_and_pose(poses, show):
    text = show(poses, poses.select(min_score=0.3), poses.select(min_score=0.6), draws=3).inner_text("body")
    assert "mAP, OKS 0.50:0.95" in text and "right class, poor pose" in text
    assert "IoU" not in text
