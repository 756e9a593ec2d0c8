"""Warnings stand under the verdict, and repairs in the summary."""

import pytest

import gpu_map

from ..analysis.evaluations import cluttered, evaluated, with_findings

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x> " + "long" * 60


@pytest.fixture(scope="module")
def plain():
    return evaluated(*cluttered(0))


def warnings_on(page):
    return page.locator("#warnings p").all_inner_texts()


def test_a_result(plain, show):
    assert not show(plain).locator("#warnings").is_visible()
    page = show(with_findings(plain, [MARKUP], ["Padding was left out."]))
    assert warnings_on(page) == [f"Warning: {MARKUP}"]
    assert "Repaired: Padding was left out." in page.inner_text("#summary")
    page.set_viewport_size({"width": 430, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 430")


def test_a_comparison_has_those_of_the_results_that_are_shown(plain, show):
    old, new = with_findings(plain, ["Both.", "Old."]), with_findings(plain, ["Both."])
    page = show(new, {"new": new, "old": old}, draws=3)
    assert warnings_on(page) == ["Warning for new and old: Both.", "Warning for old: Old."]
    page.select_option("#baseline", "-1")
    assert warnings_on(page) == ["Warning for new: Both."]


def test_a_run_has_those_of_its_best_and_its_last_step(plain, show, tmp_path):
    history = gpu_map.History(tmp_path / "run")
    for step, result in enumerate([plain, *[evaluated(cluttered(0)[0], cluttered(1)[1])] * 2]):
        history.add(with_findings(result, [f"At {step}."]))
    assert warnings_on(show(history)) == ["Warning for step 0: At 0.", "Warning for step 2: At 2."]
