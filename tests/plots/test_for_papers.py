"""Figures for a paper: colours by result, the user's font sizes, and a column's width."""

import pytest

from .test_plots import assert_readable, legend_of, sample

pyplot = pytest.importorskip("matplotlib.pyplot")
to_hex = pytest.importorskip("matplotlib.colors").to_hex

PLOTS = {
    "one curve": lambda result, **options: result.plot(0, **options),
    "three curves": lambda result, **options: result.plot([0, 1, 2], **options),
    "all curves": lambda result, **options: result.plot(**options),
    "thresholds": lambda result, **options: result.plot_thresholds(**options),
    "calibration": lambda result, **options: result.calibration().plot(**options),
    "miss rate": lambda result, **options: result.miss_rate().plot(**options),
    "bars": lambda result, **options: result.plot_ap([0, 1, 2], **options),
    "errors": lambda result, **options: result.errors().plot(**options),
    "groups": lambda result, **options: result.by(lambda id_: id_ % 2, draws=5).plot(**options),
}
each_plot = pytest.mark.parametrize("plot", PLOTS.values(), ids=PLOTS)


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def colours_by_result(ax):
    found = {}
    for handle, text in zip(ax.get_legend().legend_handles, legend_of(ax)):
        colour = handle.get_facecolor() if hasattr(handle, "get_facecolor") else handle.get_color()
        found.setdefault(text.get_text().partition(":")[0], set()).add(to_hex(colour))
    return [found[label] for label in "abc"]


@each_plot
def test_three_results_in_a_column(plot):
    with pyplot.style.context(["default", {"font.size": 8}]):
        _, ax = pyplot.subplots(figsize=(3.3, 3.6), layout="constrained")
        for seed, (label, color) in enumerate(zip("abc", (None, None, "black"))):
            plot(sample(12, seed=seed), ax=ax, label=label, color=color)
        assert_readable([ax.title, ax.xaxis.label, *legend_of(ax)])
    assert colours_by_result(ax) == [{"#2563c9"}, {"#e8850c"}, {"#000000"}]
    assert not ax.get_legend().get_window_extent().overlaps(ax.bbox)
    assert {text.get_fontsize() for text in (*legend_of(ax), *ax.get_xticklabels())} == {8}


@each_plot
def test_a_bad_colour_is_named(plot):
    with pytest.raises(ValueError, match="color must be one matplotlib colour"):
        plot(sample(3), color="blau")


def test_a_title_counts_the_classes_of_its_mean():
    result = sample(3).select(image_ids=[])
    assert result.plot().get_title() == "Mean AP n/a over 0 of 3 classes"
