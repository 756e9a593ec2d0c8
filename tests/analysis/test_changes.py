"""What changed between two results: objects, images and groups."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import gpu_map

from .evaluations import box, cluttered, evaluated

NAMES = ("old", "new")
LABELS = [[(0, *box(0)), (1, *box(1)), (0, *box(2))], [(1, *box(0))], [(0, *box(0))]]
OLD = [[(0, 0.9, *box(0)), (1, 0.8, *box(1)), (0, 0.7, *box(5))], [], [(0, 0.9, *box(0))]]
NEW = [[(0, 0.2, *box(0)), (0, 0.6, *box(2))], [(1, 0.95, *box(0))], [(0, 0.9, *box(0))]]


def scored(preds, labels=LABELS, **options):
    options = {"class_names": ["cat", "dog"], "diagnostics": True, **options}
    return evaluated(labels, preds, image_ids=["x", "y", "z"], **options)


@pytest.fixture(scope="module")
def comparison():
    return gpu_map.compare(scored(OLD), scored(NEW), names=NAMES, draws=5)


def test_objects_lost_and_gained(comparison):
    table = comparison.objects(0.5)
    np.testing.assert_equal(
        [tuple(row) for row in table],
        [
            ("x", 0, "cat", "lost", 0.9, 0.2, *box(0)),
            ("x", 1, "dog", "lost", 0.8, np.nan, *box(1)),
            ("y", 0, "dog", "gained", np.nan, 0.95, *box(0)),
            ("x", 2, "cat", "gained", np.nan, 0.6, *box(2)),
        ],
    )
    assert table.notes[0] == "Lost: 2, of which new finds 1 below its threshold"
    assert [row.change for row in comparison.objects(0.5, limit=1)] == ["lost", "gained"]
    assert [row.class_ for row in comparison.objects(0.5, classes="dog")] == ["dog", "dog"]


def test_images_from_worse_to_better(comparison):
    assert list(map(tuple, comparison.images(0.5))) == [("x", 2, 1, 1, 0, 0), ("y", 0, 1, 0, 0, 1)]
    assert list(map(tuple, comparison.images(0.5, classes=1))) == [
        ("x", 1, 0, 0, 0, -1),
        ("y", 0, 1, 0, 0, 1),
    ]
    assert len(comparison.images(0.5, limit=0)) == 0


def test_each_result_has_its_own_threshold(comparison):
    assert comparison.images() == comparison.images((0.8, 0.2)) != comparison.images((0.2, 0.8))
    with pytest.raises(ValueError, match="one for both results, or a pair; got 3"):
        comparison.images((0.1, 0.2, 0.3))


def test_objects_pair_by_box_and_classes_by_name(comparison):
    def swapped(images):
        return [[(1 - row[0], *row[1:]) for row in reversed(rows)] for rows in images]

    other = scored(swapped(NEW), swapped(LABELS), class_names=["dog", "cat"])
    assert str(gpu_map.compare(scored(OLD), other, names=NAMES, draws=5).objects(0.5)) == str(
        comparison.objects(0.5)
    )


@pytest.mark.parametrize(
    ("protocol", "at"), [("voc", {}), ("coco", {"iou_threshold": 0.75, "area": "large"})]
)
def test_the_changes_add_up_to_each_results_mistakes(protocol, at):
    labels, preds = cluttered(0, flagged=0.1)
    rescored = preds.copy()
    rescored[..., 1] = np.random.default_rng(0).random(preds.shape[:2])
    a, b = evaluated(labels, preds, protocol), evaluated(labels, rescored, protocol, diagnostics=True)
    comparison = gpu_map.compare(a, b, draws=2, **at)
    expected = np.zeros(len(labels), int)
    for sign, result in ((1, a), (-1, b)):
        for row in result.worst_images(0.4, limit=None, **at):
            expected[row.image_id] += sign * (row.false_positives + row.misses)
    images, objects = comparison.images(0.4, limit=None), comparison.objects(0.4, limit=None)
    assert {row.image_id: row.net for row in images if row.net} == {
        id_: net for id_, net in enumerate(expected) if net
    }
    assert len(objects) == sum(row.lost + row.gained for row in images) > 0
    assert all(list(row[-4:]) == labels[row.image_id, row.object, 1:5].tolist() for row in objects)


def test_names_are_in_the_verdict_and_the_outcome_is_a_value():
    good = evaluated([[(0, *box(0))]] * 40, [[(0, 0.9, *box(0))]] * 40)
    comparison = gpu_map.compare(good, good.select(min_score=1), names=["{deployed}", "candidate"], draws=5)
    assert comparison.verdict.startswith("candidate is worse than {deployed}: candidate - {deployed} is -1.0")
    assert (comparison.outcome, comparison.by_class[0].a) == ("worse", 1)
    for names, error in (("ab", TypeError), (("a", 1), TypeError), (("a", "a"), ValueError)):
        with pytest.raises(error, match="names must"):
            gpu_map.compare(good, good, names=names)


def test_groups_say_where_the_candidate_is_worse():
    labels, preds = cluttered(0, images=120)
    blind = preds.copy()
    blind[:40, :, 0] = -1
    a, b = evaluated(labels, preds), evaluated(labels, blind)
    groups = {id_: ["night", "day", "dusk"][id_ // 40] for id_ in range(90)}
    answer = gpu_map.compare(a, b, 0.9, 3, names=NAMES, draws=50).by(groups)
    outcomes = [(row.group, row.outcome) for row in answer.by_group]
    assert outcomes == [("day", "unclear"), ("dusk", "too few images"), ("night", "worse")]
    night = gpu_map.compare(a.select(range(40)), b.select(range(40)), 0.9, 3, draws=50)
    assert answer.by_group[2][4:7] == (night.delta, night.low, night.high)
    assert "clearly worse than old (a) in: night" in str(answer) and "30 of 120 images" in str(answer)


def test_a_pickled_comparison_still_answers(comparison):
    for again in (pickle.loads(pickle.dumps(comparison)), copy.deepcopy(comparison)):
        assert (again.names, again.images()) == (NAMES, comparison.images())
    released = pickle.loads((Path(__file__).parents[1] / "released/format1/answers.pickle").read_bytes())
    with pytest.raises(ValueError, match="Compare them again"):
        released["comparison"].images()
