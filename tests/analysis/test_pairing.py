"""Two models on one ground truth, however each numbers its classes and whatever else it detects."""

import json
import pickle

import numpy as np
import pytest

import gpu_map
from gpu_map.cli import main

from .evaluations import box, cluttered, evaluated

pytestmark = pytest.mark.filterwarnings("ignore::gpu_map.InputWarning")

NAMES = ["ant", "bee", "cat", "dog"]
LABELS, OLD = cluttered(0)
NEW = np.where(OLD[..., 1:2] > 0.3, OLD, -1)


def renumbered(preds, names, protocol="voc", **options):
    """With a detection in each image of the classes in ``names`` that the ground truth lacks."""
    ids = np.array([*(names.index(name) if name in names else -1 for name in NAMES), -1])
    labels, preds = (np.dstack([ids[side[..., 0].astype(int)], side[..., 1:]]) for side in (LABELS, preds))
    strays = [(class_id, 0.99, *box(3)) for class_id, name in enumerate(names) if name not in NAMES]
    preds = np.hstack([preds, np.tile(np.reshape(strays, (-1, 6)), (len(preds), 1, 1))])
    return evaluated(labels, preds, protocol, class_names=names, diagnostics=True, **options)


@pytest.fixture(scope="module")
def expected():
    return gpu_map.compare(renumbered(OLD, NAMES), renumbered(NEW, NAMES), draws=100)


@pytest.mark.parametrize(
    ("names_a", "names_b"),
    [
        (NAMES, [*NAMES, "lamp"]),
        ([*NAMES, "lamp"], NAMES),
        ([*NAMES, "lamp"], [*NAMES, "sofa"]),
        (["lamp", *NAMES], ["dog", "sofa", "cat", "lamp", "bee", "ant"]),
    ],
)
def test_stray_classes_change_nothing_else(names_a, names_b, expected):
    comparison = gpu_map.compare(renumbered(OLD, names_a), renumbered(NEW, names_b), draws=100)
    for one in (comparison, pickle.loads(pickle.dumps(comparison))):
        assert (one.delta, one.low, one.high) == pytest.approx((expected.delta, expected.low, expected.high))
        assert [row.class_ for row in one.by_class] == list(dict.fromkeys(names_a + names_b))
        assert [row for row in one.by_class if row.class_ in NAMES] == list(expected.by_class)
        assert one.gate(max_class_drop=0).failures == expected.gate(max_class_drop=0).failures
        assert str(one.objects(0.0)) == str(expected.objects(0.0)) and one.objects(0.0)
        assert one.by(lambda id_: id_ % 2).by_group[0].delta == pytest.approx(
            expected.by(lambda id_: id_ % 2).by_group[0].delta
        )


def test_a_stray_class_can_be_asked_about():
    comparison = gpu_map.compare(renumbered(OLD, NAMES), renumbered(NEW, ["lamp", *NAMES]), draws=2)
    changed = comparison.images(dict.fromkeys([*NAMES, "lamp"], 0.5), classes="lamp", limit=None)
    assert "for lamp" in changed.title and [row.net for row in changed] == [-1] * len(LABELS)


def test_one_class_of_many_against_a_model_of_that_class():
    pair = renumbered(OLD, NAMES).select(classes="dog"), renumbered(OLD, ["dog"])
    for a, b in (pair, pair[::-1]):
        comparison = gpu_map.compare(a, b, draws=5)
        assert list(comparison.by_class) == [("dog", a.mean_ap, a.mean_ap, 0, 0, 0)]
        assert not comparison.objects()


def test_a_result_without_names_takes_the_others(expected):
    assert list(gpu_map.compare(evaluated(LABELS, OLD), renumbered(NEW, NAMES), draws=100).by_class) == list(
        expected.by_class
    )


def test_lvis_frequencies_follow_the_numbering():
    def lvis(names, frequencies):
        metric, cat = gpu_map.LVISMetric(class_names=names, frequencies=frequencies), names.index("cat")
        labels, preds = np.array([[(cat, *box(0))]]), np.array([[(cat, 0.9, *box(0))]])
        metric.update(labels, preds, negative=[[]], not_exhaustive=[[]])
        return metric.result()

    assert gpu_map.compare(lvis(["cat", "dog"], "rf"), lvis(["dog", "cat"], "fr"), draws=2).delta == 0


def test_objects_that_only_one_has_are_refused_by_name():
    with pytest.raises(ValueError, match=r"their ground truth: in image \d+, the count of class 'dog' is"):
        gpu_map.compare(renumbered(OLD, NAMES), renumbered(OLD, NAMES[:3]))


@pytest.mark.slow
def test_weaker_copies_of_a_real_detector_as_files(voc2007, tmp_path, capsys):
    """On a few images, the ground truth lacks classes, and each copy detects other ones of those."""
    data = voc2007("e260")
    names, labels, preds = data["class_names"], data["labels"][:12], data["preds"][:12]

    def written(name, header, array):
        lines = [
            ",".join(map(str, [image, names[int(row[0])], *row[1 : header.count(",")]]))
            for image, rows in enumerate(array)
            for row in rows[rows[:, 0] >= 0]
        ]
        (tmp_path / name).write_text("\n".join([header, *lines]))
        return tmp_path / name

    truth = written("truth.csv", "image,class,x1,y1,x2,y2", labels)
    results = []
    for least in (0, 0.01, 0.02, 0.05, 0.2, 0.6):
        kept = np.where(preds[..., 1:2] >= least, preds, -1)
        results.append(gpu_map.evaluate(truth, written("found.csv", "image,class,score,x1,y1,x2,y2", kept)))
        results[-1].save(tmp_path / f"{len(results)}.npz")
        assert (
            main(["compare", str(tmp_path / "1.npz"), str(tmp_path / f"{len(results)}.npz"), "--json"]) == 0
        )
        delta = json.loads(capsys.readouterr().out)["delta"]
        assert delta == pytest.approx(results[-1].mean_ap - results[0].mean_ap)
    assert len({result.class_names for result in results}) > 3
