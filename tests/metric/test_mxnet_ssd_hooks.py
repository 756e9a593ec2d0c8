"""What code written for mxnet-ssd reads and overrides."""

import numpy as np
import pytest

from gpu_map import COCOMApMetric, MApMetric, VOC07MApMetric, gluoncv

from ..scenes import NAMES, SmallDataset, feed, random_scene

LABELS = np.array(
    [[[0, 0, 0, 10, 10, 0], [0, 20, 20, 30, 30, 0], [0, 40, 40, 50, 50, 1], [2, 0, 0, 9, 9, 0]]]
)
PREDS = np.array([[[0, 0.5, 0, 0, 10, 10], [0, 0.75, 70, 70, 80, 80], [0, 0.9, 40, 40, 50, 50]]])
READ_A_DATASET = ("COCODetectionMetric", "COCOInstanceMetric")


def test_attributes(ctx):
    metric = feed(MApMetric(class_names=NAMES), LABELS, PREDS, ctx)
    assert metric.counts == {0: 2, 2: 1}
    assert {key: rows.tolist() for key, rows in metric.records.items()} == {0: [[0.75, 2], [0.5, 1]], 2: []}
    assert (metric.sum_metric, metric.num_inst) == ([0.25, 0, 0, 0.125], [1, 0, 1, 1])
    assert (MApMetric().sum_metric, MApMetric().num_inst, MApMetric().records) == (0, 0, {})


def test_an_override_gets_the_whole_curve_and_leaves_result_alone(ctx):
    curves = []

    class BestPrecision(MApMetric):
        def _average_precision(self, rec, prec):
            curves.append((rec.tolist(), prec.tolist()))
            return prec.max(initial=0)

    metric = feed(BestPrecision(class_names=NAMES), LABELS, PREDS, ctx)
    np.testing.assert_array_equal(metric.get()[1], [0.5, np.nan, 0, 0.25])
    assert curves == [([0, 0.5], [0, 0.5]), ([], [])]
    assert metric.result().mean_ap == 0.125


@pytest.mark.parametrize("kind", [MApMetric, VOC07MApMetric])
def test_an_override_can_call_the_original(kind, ctx):
    class Percent(kind):
        def _average_precision(self, rec, prec):
            return 100 * super()._average_precision(rec, prec)

    metric = feed(Percent(), *random_scene(0), ctx)
    assert metric.get()[1] == pytest.approx(100 * metric.result().mean_ap, abs=1e-10)


@pytest.mark.parametrize("kind", [MApMetric, gluoncv.VOCMApMetric])
def test_an_override_is_refused_beside_outputs_that_would_ignore_it(kind, tmp_path):
    half = type("Half", (kind,), {"_average_precision": lambda self, rec, prec: 0.5})
    for options in ({"history": tmp_path}, {"outputs": [print]}):
        with pytest.raises(TypeError, match="Half overrides _average_precision"):
            half(**options)


@pytest.mark.parametrize(
    ("kind", "hook"),
    [
        *(
            (kind, hook)
            for kind in (MApMetric, gluoncv.VOC07MApMetric)
            for hook in ("_recall_prec", "_update")
        ),
        (MApMetric, "_insert"),
        (COCOMApMetric, "_average_precision"),
        (gluoncv.COCODetectionMetric, "_update"),
        *(
            (gluoncv.COCOInstanceMetric, hook)
            for hook in ("_update", "_dump_json", "_get_ap", "_encode_mask")
        ),
    ],
)
def test_a_hook_that_is_never_called_is_refused_by_name(kind, hook):
    dataset = SmallDataset(random_scene(0)[0])
    for annotation in dataset.coco.dataset["annotations"]:
        annotation["segmentation"] = [[0, 0, 9, 0, 9, 9]]
    arguments = {"dataset": dataset, "save_prefix": "", "cleanup": True, "check_inputs": False}
    with pytest.raises(TypeError, match=f"Own overrides {hook},"):
        type("Own", (kind,), {hook: lambda self: None})(
            **(arguments if kind.__name__ in READ_A_DATASET else {})
        )


def test_a_hook_that_is_assigned_later_is_refused_too(ctx):
    metric = feed(MApMetric(), LABELS, PREDS, ctx)
    metric._recall_prec = lambda record, count: (np.zeros(1), np.zeros(1))
    for read in (metric.get, metric.result):
        with pytest.raises(TypeError, match="overrides _recall_prec"):
            read()


def test_a_late_change_of_the_rules_is_refused_not_ignored():
    metric = MApMetric(0.5)
    metric.ovp_thresh = 0.5
    with pytest.raises(AttributeError, match="ovp_thresh cannot change"):
        metric.ovp_thresh = 0.7


def test_a_get_written_for_mxnet_ssd(ctx):
    class MeanOnly(MApMetric):
        def __init__(self, names):
            super().__init__(class_names=tuple(names))
            self.class_names = names

        def get(self):
            self._update()
            return "mAP", self.sum_metric[self.num - 1] / self.num_inst[self.num - 1]

    assert feed(MeanOnly(NAMES), LABELS, PREDS, ctx).get() == ("mAP", 0.125)


@pytest.mark.parametrize("attribute", ["num_inst", "mine"])
def test_a_reset_that_would_forget_nothing_is_refused(attribute):
    class Forgetful(MApMetric):
        def reset(self):
            setattr(self, attribute, 0)

    with pytest.raises((AttributeError, TypeError), match=r"super\(\).reset\(\)"):
        Forgetful()
