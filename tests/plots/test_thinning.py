import numpy as np
import pytest

import gpu_map
from gpu_map.analysis.thresholds import sweep
from gpu_map.pages.thinning import FEWEST_POINTS, thinned_curves

from ..scenes import random_scene
from .samples import sample, scored


def curves_and_sweeps(result, budget):
    """Each curve's points as (threshold, hits, kept), beside the full sweep of the same classes."""
    for lane, points in thinned_curves(result._card, budget):
        rows = np.column_stack([points.thresholds, points.hits, points.kept])
        groups = [None, *([place] for place in range(len(result.ap)))]
        assert len(points.lengths) == len(groups)
        for places, objects, curve in zip(groups, points.objects, np.split(rows, np.cumsum(points.lengths))):
            full = sweep(lane, places)
            assert objects == full.objects
            yield curve, np.column_stack([full.thresholds, full.hits, full.counted]), full


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(6))
def test_with_room_every_threshold_that_gains_recall_is_drawn(seed):
    labels, preds = random_scene(seed)
    preds[::3, :3, 1] = np.nan, np.inf, -np.inf
    metric = (gpu_map.COCOMApMetric if seed % 2 else gpu_map.MApMetric)(class_names=list("abcd"))
    for curve, everything, full in curves_and_sweeps(scored(metric, labels, preds), 10**7):
        wanted = np.diff(full.hits, prepend=0) > 0
        wanted[-1:] = True
        np.testing.assert_array_equal(curve, everything[wanted])


@pytest.mark.parametrize("budget", [0, 2000])
def test_thinning_keeps_real_points_the_end_and_the_best_f1_within_the_budget(budget):
    curves = list(curves_and_sweeps(sample(3, "COCOMApMetric"), budget))
    assert budget / 2 < sum(len(curve) for curve, _, _ in curves) <= max(budget, FEWEST_POINTS * len(curves))
    for curve, everything, full in curves:
        drawn = set(map(tuple, curve))
        assert {tuple(everything[-1]), tuple(everything[full.f1.argmax()])} <= drawn or not full.hits.any()
        assert drawn <= set(map(tuple, everything))
