"""A small group is held against random slices of its size."""

import itertools

import numpy as np
import pytest

from .evaluations import cluttered, evaluated, ranked


def test_the_baseline_is_that_of_all_slices_over_the_groups_classes():
    result = evaluated(*cluttered(3, images=6))
    (row,) = result.by({0: "x", 1: "x"}, level=0.999, draws=3000).by_group
    classes = [key for key, ap in result.select([0, 1]).ap.items() if not np.isnan(ap)]
    maps = [result.select(ids, classes).mean_ap for ids in itertools.combinations(range(6), 2)]
    assert (row.baseline_low, row.baseline_high) == pytest.approx((np.nanmin(maps), np.nanmax(maps)))
    assert row.baseline == pytest.approx(np.nanmean(maps), abs=0.01)


def test_only_a_group_outside_its_baseline_is_flagged():
    labels, preds = cluttered(0, images=200)
    preds[:20, :, 0] = -1
    result = evaluated(labels, preds)
    groups = result.by(lambda id_: "blind" if id_ < 20 else "random" if id_ < 40 else None, draws=200)
    assert [(row.group, row.flag) for row in groups.by_group] == [("blind", "worse"), ("random", "")]
    assert result.by(lambda id_: "all", draws=5).by_group[0].flag == ""


def test_about_95_percent_of_random_groups_lie_inside():
    groups = evaluated(*cluttered(1, images=3000)).by(lambda id_: id_ // 20, draws=300).by_group
    assert 0.89 <= np.mean([not row.flag for row in groups]) <= 0.99


def test_an_interval_says_when_its_set_is_small():
    small, large = (ranked("TF" * count, np.linspace(1, 0, 2 * count)).interval() for count in (20, 400))
    assert "only 20 objects" in str(small) and "objects" not in str(large)
    needed = 40 * ((small.high - small.low) / 2 / 0.05) ** 2
    assert f"±0.05 would take about {round(needed, -1):.0f} images" in str(small)
