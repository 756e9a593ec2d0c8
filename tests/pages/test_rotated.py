"""The page's thumbnails draw rotated boxes by their corners."""

import numpy as np

from ..plots.test_rotated import LARGE_MISS, SMALL_MISS, TP, picture_of, rotated_result


def test_thumbnails(show):
    page = show(rotated_result().select(min_score=0.85), images=picture_of)
    drawn = page.locator(".scene polygon").evaluate_all(
        "all => all.map(one => [one.getAttribute('points'), getComputedStyle(one).fill])"
    )
    expected = [" ".join(map(str, np.ravel(corners))) for corners in (TP, LARGE_MISS, SMALL_MISS)]
    assert sorted(drawn) == sorted([points, "none"] for points in expected)
