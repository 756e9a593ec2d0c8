import numpy as np
import pytest

import gpu_map
from gpu_map.analysis.mistakes import Mistakes
from gpu_map.pages.thinning import Points, effects_of_matches
from gpu_map.scoring.setting import Setting

from ..plots.samples import sample, scored
from ..scenes import random_scene


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("budget", [10**7, 2])
@pytest.mark.parametrize("seed", range(4))
def test_the_counts_add_up_to_the_figures_at_each_threshold(seed, budget):
    labels, preds = random_scene(seed)
    preds[..., 1] = preds[..., 1] * 1.2345 - 0.2
    preds[::3, :3, 1] = np.nan, np.inf, -np.inf
    card = scored((gpu_map.COCOMApMetric if seed % 2 else gpu_map.MApMetric)(), labels, preds)._card
    points, scores = Points.within(card, budget), card.records.detections.scores.astype(float)
    assert (points.digits is None) == (budget > 2)
    for area, iou in np.ndindex(card.records.matches.outcomes.shape[1:]):
        setting = Setting(card, area, iou)
        hits, kept = (
            np.bincount(points.of_matches, e, len(points.scores)) for e in effects_of_matches(setting)
        )
        kept = kept + points.in_range(area)
        for place, (start, stop) in enumerate(zip(points.class_starts, points.class_starts[1:])):
            rows, thresholds = setting.counted_rows(place), points.scores[start:stop]
            passing, scored_ = scores[rows] >= thresholds[:, None], ~np.isnan(thresholds)
            assert np.array_equal(np.cumsum(kept[start:stop])[scored_], passing.sum(1)[scored_])
            found = (passing & setting.true_positives[rows]).sum(1)
            assert np.array_equal(np.cumsum(hits[start:stop])[scored_], found[scored_])


def test_all_classes_mistakes_are_those_of_each_on_its_own():
    result = sample(8, "COCOMApMetric")
    mistakes = Mistakes.of(Setting.select(result._card), pooled=False)
    worst = mistakes.worst_images(5)
    for place, name in enumerate(result.ap):
        table = result.worst_images(result.operating_point(name).threshold, classes=name, limit=5)
        assert worst[worst[:, 1] == place, 2].tolist() == [row.image_id for row in table]
        hits, false, misses, _ = mistakes.totals()[place]
        assert (hits / (hits + false), hits / (hits + misses)) == result.operating_point(name)[1:3]
