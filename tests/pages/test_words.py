"""Tables, plots and pages call an overlap what its kind calls it."""

import pytest

import gpu_map
from gpu_map.cli import main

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


def all_words(page):
    """Also those of the charts, the tooltips and the labels for screen readers, in each gallery."""
    words = ""
    for tab in page.locator("#galleries button").all():
        tab.click()
        for opener in page.locator(".opener").all()[:1]:
            opener.click()
        words += page.inner_html("main")
    return words


@pytest.mark.slow
def test_the_page_of_poses_says_oks_and_pose(poses, show):
    words = all_words(show(poses, poses.select(min_score=0.3), poses.select(min_score=0.6), draws=3))
    assert "mAP, OKS 0.50:0.95" in words and "right class, poor pose" in words
    assert "IoU" not in words and "poor box" not in words


@pytest.mark.slow
def test_the_command_says_oks_and_mask(show, shared_data, tmp_path, capsys):
    html, saved = str(tmp_path / "page.html"), str(tmp_path / "result.npz")
    for kind, files, overlap, noun in (
        ("keypoints", ("keypoints/gt.json", "keypoints/dt.json"), "OKS", "pose"),
        ("segm", ("coco100/gt.json", "coco100/dt_masks.json"), "mask IoU", "mask"),
    ):
        paths = [str(shared_data / name) for name in files]
        assert main(["evaluate", *paths, "--iou-type", kind, "--diagnostics", "--save", saved]) == 0
        gpu_map.History(tmp_path / kind).add(gpu_map.load(saved))
        for command in (["show", saved], ["compare", saved, saved], ["show", str(tmp_path / kind)]):
            assert main([*command, "--html", html]) == 0
            output, words = capsys.readouterr().out, all_words(show(None))
            assert f"poor {noun}" in words and "poor box" not in words
            for text in (output, words):
                assert overlap in text and "IoU" not in text.replace(overlap, "")
