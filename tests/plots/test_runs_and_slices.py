"""Plots of a run, of groups and of crops, and several results on one Axes."""

import numpy as np
import pytest

import gpu_map

from .samples import BARE_KINDS, awkward, bare, sample, scored
from .test_plots import assert_readable, legend_of, words

pytestmark = [pytest.mark.usefixtures("pyplot"), pytest.mark.filterwarnings("error::UserWarning")]


def history_of(folder, classes, steps=3):
    history = gpu_map.History(folder)
    for step in range(steps):
        history.add(sample(classes, seed=step % 3), 10 * step)
    return history


def test_a_run_over_its_steps(tmp_path):
    history = history_of(tmp_path, 20)
    ax = history.plot(["class 3", 4])
    drawn = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    assert drawn["class 4"] == [[step, history[step].ap["class 4"]] for step in (0, 10, 20)]
    assert f"mAP, best {history.best().value:.3f} at {history.best().step}" in drawn
    assert len(legend_of(history.plot())) == 1
    assert_readable(legend_of(history.plot(range(20))))


def test_one_class_through_the_steps(tmp_path):
    history = history_of(tmp_path, 2, steps=12)
    ax = history.plot_curves(classes="class 1", iou_threshold=0.5)
    assert ax.get_title() == "class 1, at 8 of 12 steps"
    assert words(legend_of(ax))[-1] == f"step 110  {history[110].ap['class 1']:.3f}"
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), history[0].plot(1).lines[0].get_xydata())
    assert words(gpu_map.History(tmp_path / "none").plot().texts) == ["No steps to show"]


def test_a_class_keeps_its_colour(tmp_path):
    def colour(ax):
        return next(line.get_color() for line in ax.lines if line.get_label().startswith("class 3"))

    result = sample(20)
    axes = (
        result.plot(),
        result.plot(3),
        sample(20, seed=1).plot([5, 3]),
        history_of(tmp_path, 20).plot([0, 3]),
    )
    assert {colour(ax) for ax in axes} == {result.plot_grid([3]).axes[0].lines[0].get_color()}


@pytest.mark.parametrize(
    "plot",
    [
        lambda result, **options: result.plot(0, **options),
        lambda result, **options: result.plot(**options),
        lambda result, **options: result.plot_thresholds(**options),
        lambda result, **options: result.calibration().plot(**options),
        lambda result, **options: result.plot_ap(**options),
        lambda result, **options: result.errors().plot(**options),
        lambda result, **options: result.by(lambda id_: id_ % 2, draws=5).plot(**options),
    ],
)
def test_two_results_on_one_axes_differ_in_colour(plot):
    ax = plot(sample(12, seed=1), ax=plot(sample(12), label="_old"), label="$new$")
    colours = {"_old": set(), "$new$": set()}
    for line in ax.lines:
        colours.get(line.get_label().partition(":")[0], set()).add(line.get_color())
    for label, bars in zip(colours, ax.containers):
        colours[label].update(bar.get_facecolor() for bar in bars)
    assert all(colours.values()) and not colours["_old"] & colours["$new$"]
    assert {text.partition(":")[0] for text in words(legend_of(ax))} - {"Precision", "Recall", "F1"} == set(
        colours
    )


def test_bars_at_one_iou_and_size():
    result = sample(3, "COCOMApMetric")
    ax, expected = (
        result.plot_ap(iou_threshold=0.75, area="small"),
        result.coco_arrays()[0][5, :, :, 1, -1].mean(axis=0),
    )
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(sorted(expected, reverse=True), abs=1e-12)
    assert "at IoU 0.75, area small" in ax.get_title()


@pytest.fixture
def marked(tmp_path):
    """A 400 x 200 picture that is white where a false positive lies, and a result in 100 x 100."""
    picture = np.zeros((200, 400, 3), np.uint8)
    picture[20:60, 200:280] = 255
    pytest.importorskip("PIL.Image").fromarray(picture).save(tmp_path / "COCO_val2014_000000000042.PNG")
    metric = gpu_map.MApMetric(class_names=["cat"], diagnostics=True)
    return scored(metric, [[[0, 5, 60, 20, 90]]], [[[0, 0.75, 50, 10, 70, 30]]], [42]), picture


def test_a_gallery_cuts_each_box_out_at_the_size_it_refers_to(marked, tmp_path):
    result, picture = marked
    for images, size in ((tmp_path, (100, 100)), ({42: picture}.get, lambda id_: (100, 100))):
        (ax,) = result.gallery("cat", images, size=size).axes
        assert ax.get_title() == "42\n0.75, background"
        assert ax.patches[0].get_bbox().extents.tolist() == [200, 20, 280, 60]
        assert ax.images[0].get_array().sum() == 40 * 80 * 3
    (ax,) = result.gallery("cat", tmp_path, kind="misses", size=(100, 100)).axes
    assert ax.patches[0].get_bbox().extents.tolist() == [20, 120, 80, 180]
    assert list(result.draw(42, picture, size=(100, 100)).images[0].get_extent()) == [0, 100, 100, 0]


def test_a_bad_gallery_is_refused_before_a_figure_opens(marked, tmp_path, pyplot):
    (tmp_path / "empty").mkdir()
    for images, options, message in [
        (tmp_path / "empty", {}, "no one picture is named for image 42"),
        (tmp_path, {"size": 100}, r"positive \(width, height\)"),
        (tmp_path, {"kind": "hits"}, "kind must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            marked[0].gallery("cat", images, **options)
    assert not pyplot.get_fignums()


def test_names_and_ids_stay_text(tmp_path):
    result, history = awkward(), gpu_map.History(tmp_path)
    history.add(result)
    name = result.class_names[3]
    figures = [
        result.gallery(name, lambda id_: np.zeros((600, 600))),
        result.by(lambda id_: name, draws=2).plot().figure,
    ]
    for figure in (*figures, history.plot().figure, history.plot_curves(name).figure):
        figure.draw_without_rendering()
    assert name in figures[0].texts[0].get_text()


@pytest.mark.parametrize("kind", BARE_KINDS)
def test_results_with_little_to_show(kind, tmp_path):
    result, history = bare(kind), gpu_map.History(tmp_path)
    history.add(result)
    for ax in (history.plot(), result.calibration().plot(), result.by(str, draws=2).plot()):
        ax.figure.draw_without_rendering()
    assert len(history.regressions()) == 0 and len(result.operating_points().by_class) == len(result.ap)
